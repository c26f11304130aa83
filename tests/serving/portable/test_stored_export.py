"""The stored export is that of `pipeline.train(input=labelled(300), maps=8, embedding_size=8)`."""

import tarfile
from pathlib import Path

from serving import Classifier
from serving.inference.agreement import AWKWARD_TEXTS, Disagreement
from serving.inference.table_index import INDEX_PATH, read_tables
from serving.portable.numpy_classifier import NumpyClassifier
from tests.examples import labelled


def test_numpy_reads_the_tables_of_an_earlier_export_as_they_were_meant(tmp_path):
    with tarfile.open(Path(__file__).with_name("stored_export.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    export, texts = tmp_path / "export", [text.encode() for text, _ in labelled(60)] + AWKWARD_TEXTS
    tables = read_tables(export)
    assert tables, "FORMAT_VERSION has risen, so store a new export."
    found = NumpyClassifier(*tables).run(texts)
    (export / INDEX_PATH).unlink()  # The classifier then runs the SavedModel.
    expected = Classifier.load(export).run(texts)
    assert Disagreement.between(found, expected).is_rounding, "Raise FORMAT_VERSION."
