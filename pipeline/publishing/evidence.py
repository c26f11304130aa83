"""The answers of two exports to the same labelled rows, over the older one's classes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from serving.classifier import Classifier, read_card
from serving.export.card import ModelCard
from trainer.decisions.answers import Answers, label_matrix
from trainer.decisions.metrics import Tally
from transforms.ingest.dataset import Dataset
from transforms.sources.cells import fold

MOST_ROWS = 5_000


@dataclass(frozen=True)
class Responses:
    predicted: np.ndarray  # [rows, classes]: the best guess, or with several labels a text, those accepted.
    is_answered: np.ndarray  # [rows]


@dataclass(frozen=True)
class Evidence:
    actual: np.ndarray  # [rows, classes]
    is_unseen: np.ndarray  # [rows]: whether neither model was trained or calibrated on the text.
    new: Responses
    old: Responses

    def tally(self, responses: Responses, rows: np.ndarray | slice = slice(None)) -> Tally:
        return Tally(self.actual.shape[1]).add(actual=self.actual[rows], predicted=responses.predicted[rows])

    def served(self, rows: np.ndarray) -> list[dict[str, float]]:
        """The new model's and the old one's scores on these rows, with their coverage and precision."""
        found = []
        for responses in (self.new, self.old):
            answered = self.tally(responses, rows[responses.is_answered[rows]])
            precision = answered.hits.sum() / max(int(answered.predicted.sum()), 1)
            served = {"coverage": answered.rows / len(rows), "accepted_precision": precision}
            found.append(self.tally(responses, rows).scores() | served)
        return found


def gather(new: Path, old: Path, dataset: Dataset, trained_keys: np.ndarray, fold_answers: Path) -> Evidence:
    """On a sample of the test rows. Without any, training rows can still show that labels are wrong.

    A model that was cross-validated has learnt every row, so its folds answer for it.
    """
    summary, classes = dataset.summary, list(map(fold, read_card(old).classes))
    # With no row held out, the training rows stand in.
    tables = dataset.scored_tables() if summary.scored_rows else dataset.tables("train")
    names = list(map(fold, summary.classes + summary.unseen_classes))
    columns, draws = [names.index(name) for name in classes], np.random.default_rng(0)
    texts, labels, keys, chosen = list[str](), [], [], []
    share = MOST_ROWS / (summary.scored_rows or summary.rows["train"])
    for table in tables:
        actual = label_matrix(table["labels"], len(names))[:, columns]
        usable = actual.any(axis=1) | summary.multi_label
        usable &= draws.random(len(table)) < share  # The file may be sorted.
        texts += table["text"].filter(usable).to_pylist()
        labels.append(actual[usable])
        chosen.append(usable)
        keys.append(table["key"].to_numpy()[usable])
    is_unseen = ~np.isin(np.concatenate(keys), trained_keys) & (summary.scored_rows > 0)
    if summary.scored_split == "train":
        with np.load(fold_answers) as stored:
            ours = {name: column[np.concatenate(chosen)] for name, column in stored.items()}
    else:
        ours = Classifier.load(new).tabulate(texts)
    theirs = Classifier.load(old).tabulate(texts)
    responses = _respond(read_card(new), ours, classes), _respond(read_card(old), theirs, classes)
    return Evidence(np.concatenate(labels), is_unseen, *responses)


def _respond(card: ModelCard, table: dict[str, np.ndarray], classes: list[str]) -> Responses:
    """A new class must not count against a model, so as a best guess it gives way to the next best."""
    names = list(map(fold, card.classes))
    columns = np.array([names.index(name) for name in classes])
    answers = Answers.of(table, card.reject_class)
    predicted = answers.predicted(card.multi_label)[:, columns]
    if not card.multi_label:
        ranks = answers.scores[:, columns] + predicted
        predicted = ranks.argmax(axis=1)[:, None] == np.arange(len(columns))
    # To refuse a text under --reject_label is to give the answer that a model without that flag would name.
    return Responses(predicted, (answers.reason == "") | (answers.guesses == card.reject_class))
