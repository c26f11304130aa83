"""Files as whole lines of UTF-8, whatever their compression and encoding."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from pathlib import Path
from typing import IO, Any

import chardet

from transforms.common.errors import UserError

BLOCK_BYTES = 1 << 20
MAX_ROW_BYTES = 32 << 20
DELIMITED_SUFFIXES = (".csv", ".tsv")

_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
# What Windows and spreadsheets save. On a few accents, rarer code pages would win by chance.
_LIKELY_ENCODINGS = [
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "big5hkscs", "cp932", "euc_jp", "cp949", "cp874"),
    *(f"cp{page}" for page in range(1250, 1259)),
]


def format_suffix(path: Path) -> str:
    """The suffix under any compression: ".csv" for "Train.CSV.gz"."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
            yield stream
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zstd.ZstdError) as error:
        raise UserError(f"{path} is cut short or damaged ({error}). Copy or export it again.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror or error}.") from None


def find_encoding(path: Path, given: str | None) -> str:
    """Python's name for the encoding, judged where the file first holds more than ASCII."""
    if given:
        return checked_encoding(given)
    with open_bytes(path) as stream:
        while (block := stream.read(BLOCK_BYTES)) and block.isascii():
            pass
        sample = block + stream.readline(BLOCK_BYTES)
    if _is_mostly_utf8(sample):
        return "utf-8"
    # Plain ASCII around them would drown the lines that tell encodings apart.
    lines = b"\n".join(line for line in sample.splitlines() if not line.isascii())
    detected = chardet.detect(lines, prefer_superset=True, include_encodings=_LIKELY_ENCODINGS)["encoding"]
    if detected is None:
        raise UserError(f"{path} is not text. Save it as CSV, JSON Lines, Parquet or an Excel workbook.")
    return checked_encoding(detected)


def _is_mostly_utf8(sample: bytes) -> bool:
    """A few stray bytes in UTF-8 are errors to point at. A detector would turn the rest into garbage."""
    text = sample.decode(errors="ignore")
    stray_bytes = len(sample) - len(text.encode())
    return len(text) - len(text.encode("ascii", "ignore")) >= stray_bytes


def checked_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, UnicodeError:
        raise UserError(f"--encoding={name} is not known. Examples: utf-8, utf-16, cp1252, gbk.") from None
    return codecs.lookup(name).name


def encoding_notes(path: Path, encoding: str) -> list[str]:
    is_certain = encoding.startswith("utf")
    return [] if is_certain else [f"Read {path} as {encoding}; --encoding overrules that."]


def read_blocks(path: Path, encoding: str) -> Iterator[bytes]:
    """About a megabyte of lines at a time. Bytes that should be UTF-8 already are left to `decode`."""
    with open_bytes(path) as stream:
        yield from whole_lines(iter(lambda: stream.read(BLOCK_BYTES), b""), encoding, path)


def whole_lines(pieces: Iterator[bytes], encoding: str, file: Path | str) -> Iterator[bytes]:
    """Blocks whose lines end in a line feed. A bare carriage return that is left is part of a text."""
    if encoding != "utf-8":
        pieces = (text.encode() for text in codecs.iterdecode(pieces, encoding))
    rest, ends_in_returns = b"", None
    try:
        for piece in pieces:
            if ends_in_returns is None and (first_end := re.search(rb"\r*\n|\r(?=.)", rest + piece)):
                ends_in_returns = first_end[0] == b"\r" and 4 * piece.count(b"\r") > piece.count(b"\n")
                ends_in_returns &= piece.count(b"\r") > 2 * piece.count(b"\r\n")
            if ends_in_returns:
                piece = re.sub(rb"\r\n?", b"\n", piece)
            if end := piece.rfind(b"\n") + 1:
                yield _without_marks(rest + memoryview(piece)[:end])
                rest = b""
            rest += piece[end:]
            if len(rest) > MAX_ROW_BYTES:
                raise UserError(f"{file} has a line of more than {MAX_ROW_BYTES >> 20} MB, the limit.")
    except UnicodeError:
        raise UserError(f"{file} is cut short or is not {encoding} text. Set --encoding.") from None
    if rest := _without_marks(rest):
        yield rest


def _without_marks(block: bytes) -> bytes:
    """Files that were joined with `cat` have a byte-order mark where each of them starts."""
    if codecs.BOM_UTF8[:1] not in block:
        return block
    return block.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")


def decode(block: bytes, file: Path | str, first_line: int = 1) -> str:
    try:
        return block.decode()
    except UnicodeDecodeError as error:
        line = first_line + block.count(b"\n", 0, error.start)
        raise UserError(
            f"{file}, line {line}: byte {block[error.start]:#x} is not UTF-8. "
            "Repair the line, or set --encoding if the whole file is in another encoding."
        ) from None


def split_lines(block: bytes, file: Path | str, first_line: int, *, keep_ends: bool = False) -> list[str]:
    """Lines end at line feeds alone, not at the other characters that `str.splitlines` knows."""
    lines = io.StringIO(decode(block, file, first_line), newline="\n")
    return list(lines) if keep_ends else [line.rstrip("\r\n") for line in lines]


def read_lines(path: Path, encoding: str, *, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
    for first, lines in numbered_lines(read_blocks(path, encoding), path):
        yield (first, lines) if first > 1 else (first + skip, lines[skip:])


def numbered_lines(blocks: Iterable[bytes], file: Path | str) -> Iterator[tuple[int, list[str]]]:
    """Runs of lines, each with the number of its first."""
    number = 1
    for block in blocks:
        lines = split_lines(block, file, number)
        yield number, lines
        number += len(lines)
