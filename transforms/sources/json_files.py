"""JSON Lines and JSON. The first reading finds the columns and their types, which any row may add to."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from transforms.common.errors import UserError
from transforms.sources.cells import arrow_type, kind_of, typed_array
from transforms.sources.many_files import join_splits, split_named
from transforms.sources.memory import open_objects
from transforms.sources.streams import decode, format_suffix, open_bytes, read_lines
from transforms.sources.table import Chunk, Table, Unusable

MAX_DOCUMENT_BYTES = 512 << 20
MAX_COLUMNS = 20_000

Records = tuple[dict[int, dict[str, Any]], list[Unusable]]  # The objects by line, and the other lines.


def open_json(path: Path, encoding: str) -> Table:
    """Both forms go by both suffixes, so the contents decide."""
    with open_bytes(path) as stream:
        start = stream.read(1 << 20).decode(encoding, "ignore").lstrip("\ufeff \t\r\n")
    first_line, _, rest = start.partition("\n")
    has_whole_first_line = start.startswith("{") and first_line.rstrip(", \t\r").endswith("}")
    if format_suffix(path) == ".json":
        is_document = not (has_whole_first_line and rest.strip())
    else:
        is_document = start.startswith("[")
    if is_document:
        return _open_document(_read_document(path, encoding), str(path))
    return _open_lines(path, encoding)


def _open_document(document: Any, name: str) -> Table:
    parts = document.items() if isinstance(document, dict) else ()
    splits: dict[str, list[Table]] = {}
    for key, part in parts:
        if (split := split_named(key)) and isinstance(part, list | dict) and part:
            splits.setdefault(split, []).append(open_objects(_rows_of(part), f"{name} ({key})"))
    return join_splits(name, splits) if {"train"} < {*splits} else open_objects(_rows_of(document), name)


def _read_document(path: Path, encoding: str) -> Any:
    with open_bytes(path) as stream:
        data = stream.read(MAX_DOCUMENT_BYTES + 1)
    if len(data) > MAX_DOCUMENT_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MB. Save it as JSON Lines.")
    try:
        text = decode(data, path) if encoding == "utf-8" else data.decode(encoding)
        document = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is cut short or is not JSON: {error}.") from None
    if not isinstance(document, list | dict):
        raise UserError(f"{path} holds a single value. Give a list of objects, one for each text.")
    return document


def _rows_of(document: Any) -> Any:
    """Unwraps `{"data": [{...}]}` and the two layouts of pandas that are no list of objects."""
    if not isinstance(document, dict):
        return document
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    if values and all(isinstance(value, dict) and all(map(str.isdecimal, value)) for value in values):
        return {name: [column.get(row) for row in values[0]] for name, column in document.items()}
    lists = [value for value in values if value and isinstance(value, list) and isinstance(value[0], dict)]
    if len(lists) == 1:
        return lists[0]
    return document if all(isinstance(value, list) for value in values) else [document]


def _read_records(path: Path, encoding: str) -> Iterator[Records]:
    last_line_is_broken = False
    for first, lines in read_lines(path, encoding):
        records, malformed = {}, []
        for number, line in enumerate(lines, first):
            if not line.strip():
                continue
            try:
                record = json.loads(line.rstrip(", \t"))
            except ValueError, RecursionError:
                record = None
            last_line_is_broken = record is None and line.startswith("{")
            if isinstance(record, dict):
                records[number] = record
            else:
                malformed.append(Unusable(str(path), number, "not a JSON object", line))
        yield records, malformed
    if last_line_is_broken:
        raise UserError(
            f"{path} seems cut short or mistyped: its last line is not a whole, valid JSON object."
        )


def _open_lines(path: Path, encoding: str) -> Table:
    kinds: dict[str, set[type]] = defaultdict(set)
    for records, _ in _read_records(path, encoding):
        for record in records.values():
            for name, value in record.items():
                kinds[name].add(kind_of(value))
        if len(kinds) > MAX_COLUMNS:
            raise UserError(f"{path} has more than {MAX_COLUMNS:,} different keys, the limit.")
    if not kinds:
        raise UserError(f'{path} has no line with a JSON object such as {{"text": "...", "label": "..."}}.')
    schema = pa.schema([(name, arrow_type(found)) for name, found in kinds.items()])

    def chunks() -> Iterator[Chunk]:
        for records, malformed in _read_records(path, encoding):
            rows = records.values()
            columns = [typed_array([row.get(field.name) for row in rows], field.type) for field in schema]
            yield Chunk(
                pa.RecordBatch.from_arrays(columns, schema=schema), str(path), list(records), malformed
            )

    return Table(name=str(path), schema=schema, chunks=chunks)
