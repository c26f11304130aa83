import csv
import gzip
import io
import json
import sys
from compression import zstd

import openpyxl
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from transforms.common.errors import UserError
from transforms.common.settings import Paths
from transforms.ingest.data_settings import ReadSettings
from transforms.sources import find_text_columns, fingerprint, join_text, open_table, streams, workbook

ROWS = [
    ["Café closed, again; sadly", "007"],
    ['She said "no" twice', "NA"],
    ["two\nlines", "null"],
    ["it’s €5 too much", "true"],
    ["one more text", "007"],
]
TABLE = [["text", "label"], *ROWS]


def as_csv(rows, **options):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n", **options}).writerows(rows)
    return stream.getvalue()


def read(source, **settings):
    table = open_table(source, ReadSettings(**settings))
    return [list(row.values()) for batch in table.batches() for row in batch.to_pylist()]


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


CLEAN = as_csv(TABLE)
OBJECTS = [{"text": text, "label": label} for text, label in ROWS]
SAVED_AS = {
    "clean.csv": CLEAN,
    "semicolons.csv": as_csv(TABLE, delimiter=";"),
    "tabs.csv": as_csv(TABLE, delimiter="\t"),
    "tabs.tsv": as_csv(TABLE, delimiter="\t"),
    "crlf.csv": as_csv(TABLE, lineterminator="\r\n"),
    "cr.csv": as_csv(TABLE, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "no_last_newline.csv": CLEAN.rstrip(),
    "mark.csv": CLEAN.encode("utf-8-sig"),
    "unicode_text.txt": as_csv(TABLE, delimiter="\t").encode("utf-16"),
    "windows.csv": CLEAN.encode("cp1252"),
    "blank_lines.csv": "\n" + as_csv([*TABLE[:3], [], *TABLE[3:], []]),
    "title.csv": "Export of May, all shops\n\n" + CLEAN,
    "padded_title.csv": "Reviews,\n,\n" + CLEAN,
    "excel_hint.csv": "sep=;\n" + as_csv(TABLE, delimiter=";"),
    "other_names.csv": as_csv([["Beschwerde", "Thema"], *ROWS], delimiter=";"),
    "no_header.csv": as_csv(ROWS),
    "trailing_commas.csv": "text,label\n" + as_csv([[*row, ""] for row in ROWS]),
    "packed.CSV.gz": gzip.compress(CLEAN.encode()),
    "packed.csv.zst": zstd.compress(CLEAN.encode()),
    "two_returns.csv": CLEAN.replace("7\n", "7\r\r\n"),
    "mixed_ends.csv": CLEAN.replace("true\n", "true\r"),
    "spark.csv": as_csv(TABLE).replace('""', '\\"'),
    "spark.tsv": as_csv(TABLE, delimiter="\t").replace('""', '\\"'),
    "escaped_and_unquoted.csv": as_csv(TABLE, doublequote=False, escapechar="\\"),
    "single_quotes.csv": as_csv(TABLE, quotechar="'"),
    "all_single_quotes.tsv": as_csv(TABLE, quotechar="'", delimiter="\t", quoting=csv.QUOTE_ALL),
    "joined.jsonl": "".join(f"\ufeff{json.dumps(row)}\n" for row in OBJECTS),
    "lines.jsonl": "".join(json.dumps(row) + "\n\n" for row in OBJECTS),
    "lines.json": "".join(json.dumps(row) + "\n" for row in OBJECTS),
    "list.json": json.dumps(OBJECTS, indent=1),
    "list.jsonl": json.dumps(OBJECTS),
    "wrapped.json": json.dumps({"version": 1, "data": OBJECTS}),
    "pandas.json": pandas.DataFrame(OBJECTS).to_json(),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(save, name):
    assert read(save(name, SAVED_AS[name])) == ROWS


@pytest.mark.parametrize("name", ["clean.csv", "crlf.csv", "title.csv", "unicode_text.txt", "lines.jsonl"])
@pytest.mark.parametrize("block_bytes", [40, 47, 64])
def test_rows_may_straddle_blocks(save, monkeypatch, name, block_bytes):
    table = open_table(save(name, SAVED_AS[name]), ReadSettings())
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    assert [row for batch in table.batches() for row in batch.to_pylist()] == OBJECTS


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("我的订单还没有到，请帮我查一下", "gbk"),
        ("Где мой заказ, он опаздывает", "cp1251"),
        ("Größe für Müller", "cp1252"),
    ],
)
def test_legacy_encodings_are_found_even_after_much_ascii(save, text, encoding):
    rows = [["plain text " * 100, "a"]] * 1000 + [[text, "b"]] * 5
    assert read(save("a.csv", as_csv([TABLE[0], *rows]).encode(encoding))) == rows


def test_flags_overrule_detection(save):
    path = save("a.csv", "ž:y\nä:b\n".encode("mac_latin2"))
    assert read(path, encoding="mac_latin2", delimiter=":", header=False) == [["ž", "y"], ["ä", "b"]]


def test_stray_quotes_in_a_tab_separated_file_are_text(save):
    rows = [['"Wait, he said', "a"], ["plain", "b"], ['a disk of 5"', "a"], ['"Quoted"', "b"]]
    assert read(save("a.tsv", "".join("\t".join(row) + "\n" for row in [TABLE[0], *rows]))) == rows


def test_a_stray_quote_costs_its_own_line_only(save):
    path = save("a.csv", 'text,label\n"two\nlines",a\n"open,b\nnext,a\n"fine",b\nx,y,z\n')
    (chunk,) = open_table(path, ReadSettings()).chunks()
    assert chunk.batch["text"].to_pylist() == ["two\nlines", "next", "fine"]
    assert list(chunk.lines) == [2, 5, 6]
    assert [(row.line, row.content) for row in chunk.malformed] == [(4, '"open,b'), (7, "x,y,z")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'text,label\na,b\nc,"cut', "line 3: a quote opens"),
        ("a.csv", "text,label\na,b\nc,d\ncut", "cut short: line 4"),
        ("a.csv", "text,label\na,b\nc,d,e\nf,g\n", "line 3: 3 cell"),
        ("a.csv", "text,label\néééé,b\n".encode() + b"\xe9,c\n", "line 3: byte 0xe9"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cut short"),
        ("a.csv.zst", CLEAN.encode(), "damaged"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "cut short"),
        ("a.json", '[{"text": "a"}, {"te', "cut short"),
        ("a.parquet", "PAR1 and no more", "cut short"),
        ("a.xlsx", "text,label\n", "as a workbook"),
        ("a.csv", bytes(range(256)) * 40, "not text"),
    ],
)
def test_damage_is_refused_with_its_cause(save, name, content, message):
    with pytest.raises(UserError, match=message):
        read(save(name, content))


def test_an_endless_line_is_refused(save, monkeypatch):
    monkeypatch.setattr(streams, "MAX_ROW_BYTES", 2 << 20)
    with pytest.raises(UserError, match="the limit"):
        read(save("a.csv.gz", gzip.compress(b"a" * (5 << 20))))


@pytest.mark.parametrize(("name", "header"), [("a.txt", ""), ("a.csv", "text\n")])
def test_one_column_keeps_every_line(save, name, header):
    texts = ["hello, you", "", '"open', "a\tb", "one", "two", "three"]
    assert read(save(name, header + "\n".join(texts) + "\n")) == [[text] for text in texts]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("é\r\n\nlast".encode())))
    assert read("-") == [["é"], [""], ["last"]]


def test_fasttext_lines(save):
    path = save("a.train", "__label__a __label__b both, here\n__label__b one\n")
    assert read(path) == [["both, here", ["a", "b"]], ["one", ["b"]]]


def test_workbooks(tmp_path, monkeypatch):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    for row in [["Survey"], [], ["Text", "Label"], ["good", 1.0], [42, True], ["bad", "#N/A"]]:
        book.active.append(row)
    book.create_sheet("Empty")
    book.save(path)
    assert read(path) == [["good", "1"], ["42", "true"], ["bad", ""]]
    assert list(next(open_table(path, ReadSettings()).chunks()).lines) == [4, 5, 6]
    for row in TABLE:
        book["Empty"].append(row)
    book.save(path)
    with pytest.raises(UserError, match="--sheet to one of: Sheet, Empty"):
        read(path)
    assert read(path, sheet="empty") == ROWS
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(UserError, match="unpacks to"):
        read(path)


def test_files_of_a_glob_are_matched_by_column_name(save, tmp_path):
    save("1.csv", "text,label\nfirst,7\n")
    pq.write_table(pa.table({"Label": [8], "TEXT": ["second"], "id": [5]}), tmp_path / "2.parquet")
    assert read(tmp_path / "*") == [["first", "7", None], ["second", "8", 5]]
    save("3.csv", "text,topic\nthird,9\n")
    with pytest.raises(UserError, match="3.csv has the columns text, topic"):
        read(tmp_path / "*")


def test_a_folder_or_a_file_per_class(save, tmp_path):
    for name in ("a/good/1.txt", "a/bad/2.txt", "a/README", "a/bad/.DS_Store", "b/mr.pos", "b/mr.neg"):
        save(name, "x\ny")
    assert read(tmp_path / "a") == [["bad/2.txt", "x\ny", "bad"], ["good/1.txt", "x\ny", "good"]]
    assert read(tmp_path / "b/mr.*") == [["x", "neg"], ["y", "neg"], ["x", "pos"], ["y", "pos"]]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_bare_carriage_return_is_part_of_its_text(save, monkeypatch, end):
    rows = [["cut\rhere", "a"], ["plain", "b"], ["a", "and\rhere"]]
    assert read(save("a.csv", end.join(map(",".join, [TABLE[0], *rows])))) == rows
    lines = end.join(["cut\rhere", "plain", "a", "b", "c", ""])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
    assert read(save("a.txt", lines))[:2] == read("-")[:2] == [["cut\rhere"], ["plain"]]


def test_backslashes_and_apostrophes_of_an_ordinary_file_stay(save):
    texts = [
        "C:\\new\\\\old",
        "a, b\\",
        'said \\"hi\\" twice',
        "'tis so",
        "'quoted'",
        "'90s music",
        "rockin'",
    ]
    rows = [[text, "a"] for text in texts]
    assert read(save("a.csv", as_csv([TABLE[0], *rows]))) == rows
    spark = save("b.csv", 'text,label\n"a \\"b\\" \\\\",a\nC:\\new,b\n')
    assert read(save("c.csv", 'text,label\n"a disk of 5\\"",a\n')) == [['a disk of 5"', "a"]]
    assert read(spark) == [['a "b" \\', "a"], ["C:\\new", "b"]]


@pytest.mark.parametrize(
    "ids",
    [
        ["T-9", "T-10", "T-11"],
        ["9f1c2ab7e0", "a71d03c4bb", "c0ffee1234"],
        ["ann@a.org", "bob@b.org", "eve@c.org"],
    ],
)
def test_a_row_of_ids_is_no_header(save, ids):
    rows = [list(row) for row in zip(ids, ["thanks", "where is my parcel", "refund me now"], strict=True)]
    assert (
        read(save("a.csv", as_csv(rows))) == read(save("b.csv", as_csv([["Nr", "Anliegen"], *rows]))) == rows
    )


def test_the_header_of_a_lone_column(save):
    texts = "where is my parcel\nrefund me right now\n"
    for name in ("feedback", "Customer comments", "user_input"):
        assert len(read(save("a.csv", f"{name}\n{texts}"))) == 2
    assert (
        len(read(save("a.csv", f"it came too late\n{texts}")))
        == len(read(save("a.txt", f"Hi\n{texts}")))
        == 3
    )
    path = save("a.csv", f"Anliegen\n{texts}")
    with pytest.raises(UserError, match="Set --header"):
        read(path)
    assert (len(read(path, header=True)), len(read(path, header=False))) == (2, 3)


def test_a_folder_is_read_to_any_depth_with_its_partitions(save, tmp_path):
    for name in ("jan", "feb", "done/dec"):
        save(f"months/{name}.csv", f"text\n{name}\n")
    save("months/README.md", "About these files")
    assert read(tmp_path / "months") == [["done/dec"], ["feb"], ["jan"]]
    table = pa.table({"text": ["one", "two"], "year": ["2023", "2024"], "label": ["a b", "c"]})
    pq.write_to_dataset(table, tmp_path / "parts", partition_cols=["year", "label"])
    assert read(tmp_path / "parts") == [["one", "2023", "a b"], ["two", "2024", "c"]]
    save("months/notes/1.txt", "a"), save("months/notes/2.txt", "b")
    with pytest.raises(UserError, match="both files.* and folders"):
        read(tmp_path / "months")
    assert read(tmp_path / "months/*") == [["feb"], ["jan"]]


def test_several_paths_are_all_read(save):
    paths = Paths(str(save(f"{text}.csv", f"text\n{text}\n")) for text in "ba")
    assert read(paths) == [["b"], ["a"]]
    before = fingerprint(paths)
    save("b.csv", "text\nchanged\n")
    assert fingerprint(paths) != before


def test_brackets_are_part_of_a_name_unless_they_hold_a_range(save, tmp_path):
    for name in ("export1.csv", "run1/a.csv", "run[2]/a[3].csv"):
        save(name, f"text\n{name}\n")
    for missing in ("export[1].csv", "run[1]/*.csv"):
        with pytest.raises(UserError, match="does not exist|No files"):
            read(tmp_path / missing)
    for name in ("run[2]", "run[2]/*.csv", "run[2]/a[3].csv", "*/a[3].csv"):
        assert read(tmp_path / name) == read(f"file://{tmp_path / name}") == [["run[2]/a[3].csv"]]
    assert read(tmp_path / "export[0-9].csv") == [["export1.csv"]]


def test_objects_from_python():
    texts, labels = map(list, zip(*ROWS, strict=True))
    frame = pandas.DataFrame(OBJECTS).astype({"label": "category"})
    for source in (ROWS, OBJECTS, (texts, labels), {"text": texts, "label": labels}, frame, pa.table(frame)):
        assert read(source) == ROWS
    (batch,) = open_table(pandas.Series(["a", 7, None, float("nan")]), ReadSettings()).batches()
    assert join_text(batch, ["text"]).to_pylist() == ["a", "7", "", ""]
    with pytest.raises(UserError, match="differ in length"):
        read((texts, labels[1:]))


def test_text_columns_are_found_only_beyond_doubt():
    prose = [f"a text of some length, number {index}" for index in range(9)]
    table = open_table({"Id": range(9), "Complaint": prose, "team": ["a"] * 9}, ReadSettings())
    assert find_text_columns(table, []) == ["Complaint"]
    assert find_text_columns(table, ["3", "complaint"]) == ["team", "Complaint"]
    with pytest.raises(UserError, match='no column "body". Set --text_column to one of: Id, Complaint, team'):
        find_text_columns(table, ["body"])
    with pytest.raises(UserError, match="--text_column to one of: title, body"):
        find_text_columns(open_table({"title": prose, "body": prose}, ReadSettings()), [])


def test_joining():
    batch = pa.record_batch({"title": [" Hi ", None, "x"], "body": [r"a\nb!", "c", ""]})
    assert join_text(batch, ["title", "body"]).to_pylist() == [r" Hi  a\nb!", "c", "x"]
    assert join_text(batch, ["title", "body"], paper_fields=True).to_pylist() == ["a\nb! Hi", "c ", " x"]


def test_the_fingerprint_follows_the_contents(save, tmp_path):
    first = fingerprint(save("a.csv", CLEAN))
    assert fingerprint(save("elsewhere/b.csv", CLEAN)) == first
    assert fingerprint(save("c.csv", CLEAN.replace("007", "008"))) != first
    save("classes.txt", "a\n")
    assert fingerprint(tmp_path / "a.csv") != first
    assert fingerprint(ROWS) == fingerprint(pandas.DataFrame(OBJECTS)) != fingerprint(ROWS[1:])
    with pytest.raises(UserError, match="does not exist"):
        fingerprint(tmp_path / "missing.csv")


def test_a_url_is_read_as_a_local_glob_is_and_its_fingerprint_follows_the_contents(save, tmp_path):
    for name, text in (("a.csv", "one"), ("b.csv", "two"), ("deep/er/c.csv", "six")):
        save(f"my data/{name}", f"text,label\n{text},x\n")
    url = f"file://{tmp_path}/my data"
    assert read(f"{url}/*.csv") == read(f"{url}/?.csv") == [["one", "x"], ["two", "x"]]
    assert len(read(f"{url}/**/*.csv")) == 3
    table = open_table(f"{url}/a.csv", ReadSettings())
    assert table.name == next(table.chunks()).file == f"{url}/a.csv"
    seen = [fingerprint(f"{url}/*.csv"), fingerprint(f"{url}/*.csv")]
    changed = save("my data/b.csv", "text,label\nten,x\n")
    seen.append(fingerprint(f"{url}/*.csv"))
    changed.unlink()
    assert seen[0] == seen[1] and len({*seen, fingerprint(f"{url}/*.csv")}) == 3


def test_every_kind_of_file_and_folder_can_be_at_a_url(save, tmp_path):
    pq.write_table(pa.table({"text": ["one"], "label": ["x"]}), tmp_path / "a.parquet")
    book = openpyxl.Workbook()
    for row in TABLE:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    save("a.csv.gz", gzip.compress(as_csv(TABLE).encode()))
    save("classes/good/1.txt", "fine"), save("classes/bad/1.txt", "awful")
    save("files/mr.pos", "fine\n"), save("files/mr.neg", "awful\n")
    for name in ("a.parquet", "a.xlsx", "a.csv.gz", "classes", "classes/", "files/mr.*"):
        local = f"{tmp_path}/{name}"
        assert (read(f"file://{local}"), fingerprint(f"file://{local}")) == (read(local), fingerprint(local))
    paper = save("paper/train.csv", '"2","Hi","a b"\n"1","Other","c d"\n"2","Third","e f"\n')
    save("paper/classes.txt", "World\nSports\n")
    assert open_table(f"file://{paper}", ReadSettings()).class_names == {
        "column_1": {"1": "World", "2": "Sports"}
    }


@pytest.mark.parametrize(
    "url, message",
    [
        ("file://{}/a.csv", "^file://{}/a.csv does not exist"),
        ("file://{}/*.json", "No files found at file://{}"),
        ("file://{}/cut.csv", "^file://{}/cut.csv, line 2: a quote opens"),
        ("file://{}/cut.parquet", "^file://{}/cut.parquet is cut short"),
        ("madeup://bucket/a.csv", "^madeup://bucket/a.csv cannot be copied"),
        ("file://{}/../b.csv", "plain URL"),
    ],
)
def test_a_url_that_cannot_be_read_is_named(save, tmp_path, url, message):
    save("cut.csv", 'text,label\na,"b'), save("cut.parquet", "PAR1")
    with pytest.raises(UserError, match=message.format(tmp_path)):
        read(url.format(tmp_path))
