import gzip
import json

import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import save_file

from tests.transforms.encodings.test_encodings import transform
from transforms.common.errors import UserError
from transforms.encodings import vectors
from transforms.encodings.encoding import read_fitted

TABLE = {"Red": [1.0, 2.0], "green": [3.0, 4.0], "red": [5.0, 6.0]}
LINES = "".join(f"{word} {first} {second}\n" for word, (first, second) in TABLE.items()).encode()
BINARY = b"".join(word.encode() + b" " + np.float32(row).tobytes() + b"\n" for word, row in TABLE.items())
FILES = {
    "glove.txt": LINES,
    "blank_lines.txt": b"\n" + LINES + b"\n \n",
    "windows.vec": b"\xef\xbb\xbf3 2\r\n" + LINES.replace(b"\n", b" \r\n"),
    "tabs.txt.gz": gzip.compress(LINES.replace(b" ", b"\t")),
    "space_as_a_token.vec": b"4 2\n  7 8\n" + LINES,
    "text.bin": b"3 2\n" + LINES,
    "word2vec.bin": b"3 2\n" + BINARY,
    "no_line_ends.bin.gz": gzip.compress(b"3 2\n" + BINARY.replace(b"\n", b"")),
}
ROWS = [("red blue once", "x"), ("blue", "y"), ("one", "x"), ("two", "y")]


def write_model(folder, pieces):
    """A Hugging Face folder, in which piece n has the vector [n + 1, 1]."""
    folder.mkdir()
    model = {"continuing_subword_prefix": "##", "vocab": {piece: place for place, piece in enumerate(pieces)}}
    (folder / "tokenizer.json").write_text(json.dumps({"model": model, "normalizer": {"lowercase": True}}))
    table = np.float32([[place + 1, 1] for place in range(len(pieces))])
    save_file({"embeddings.word_embeddings.weight": table}, folder / "model.safetensors")
    return str(folder)


def looked_up(tmp_path, pretrained, text, rows=ROWS, **settings):
    encoding, stored = transform(tmp_path, rows, "words:WordEncoding", pretrained=pretrained, **settings)
    return read_fitted(stored.folder)["vectors"][encoding.encode(tf.constant([text]))["ids"].values].tolist()


@pytest.mark.parametrize("name", FILES)
def test_each_file_format(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    found = vectors.read(str(tmp_path / name))
    assert dict(zip(found.tokens, found.table.tolist(), strict=True)) == TABLE


def test_tokens_may_hold_spaces(tmp_path):
    (tmp_path / "glove.txt").write_bytes(b". . . 7 8\n" + LINES + b"route 66 9 10\n")
    found = vectors.read(str(tmp_path / "glove.txt"))
    assert found.tokens == [". . .", *TABLE, "route 66"]
    assert found.table.tolist() == [[7, 8], *TABLE.values(), [9, 10]]


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("table.txt", b"text,label\nhello there,greeting\n", "not a whole word2vec"),
        ("few_rows.vec", b"9 2\n" + LINES, "not a whole word2vec"),
        ("short_row.txt", LINES + b"blue 1", "not a whole word2vec"),
        ("empty.txt", b"", "not a whole word2vec"),
        ("cut.bin", b"3 2\n" + BINARY[:-6], "not a whole word2vec"),
        ("cut.txt.gz", gzip.compress(LINES)[:-9], "cut short or damaged"),
        ("fasttext.bin", np.int32([793712314, 12, 100, 5]).tobytes(), "Give the .vec file"),
        ("diverged.txt", LINES + b"blue nan 1", "NaN"),
    ],
)
def test_other_files_are_refused(tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(UserError, match=message):
        vectors.read(str(tmp_path / name))


def test_a_damaged_model_is_refused(tmp_path):
    folder = write_model(tmp_path / "model", ["[UNK]"])
    (tmp_path / "model/model.safetensors").write_text("version https://git-lfs")
    with pytest.raises(UserError, match="damaged"):
        vectors.read(folder)


def test_capitalised_words_are_found_in_an_uncased_file(tmp_path):
    (tmp_path / "glove.txt").write_text("<UNK> 1 1\nred 2 2\na 3 3\nb 4 4\nc 5 5\nécole 6 6\n", "utf-8")
    settings = {
        "rows": [("École", "x"), ("Red", "y"), *ROWS[2:]],
        "case_sensitive": True,
        "vocabulary_size": 4,
    }
    assert looked_up(tmp_path, str(tmp_path / "glove.txt"), "ReD ÉCOLE", **settings) == [[2, 2], [6, 6]]


def test_words_get_their_vectors_and_the_coverage_is_told(tmp_path, capsys):
    (tmp_path / "glove.txt").write_bytes(LINES)
    assert looked_up(tmp_path, str(tmp_path / "glove.txt"), "RED green blue") == [[1, 2], [3, 4], [0, 0]]
    assert "covers 25.0%" in capsys.readouterr().out


@pytest.mark.parametrize("case_sensitive", [False, True])
def test_word_pieces(tmp_path, case_sensitive):
    folder = write_model(tmp_path / "model", ["[PAD]", "[UNK]", "red", "##der", "cafe"])
    found = looked_up(tmp_path, folder, "Redder zebra CAFÉ", case_sensitive=case_sensitive)
    assert found == [[3, 1], [4, 1], [0, 0], [5, 1]]
