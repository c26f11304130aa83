"""A text as a sequence of words or word pieces, with their vectors where there are any."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_text as tf_text

from transforms.encodings import keys, vectors, word2vec
from transforms.encodings.cleaning import Cleaner
from transforms.encodings.encoding import Encoding, Features, FitContext, Fitted, Limit
from transforms.encodings.encoding_settings import EncodingSettings
from transforms.encodings.folding import AccentStripper, shared_normalizer
from transforms.ingest.dataset import Dataset

_UNKNOWN_PIECE = "[UNK]"


class WordEncoding(Encoding):
    """Fits `words` (keys) or `pieces`, and perhaps `vectors`, whose row is zero for a word that has none."""

    def __init__(self, settings: EncodingSettings) -> None:
        super().__init__(settings)
        self._fold_case = shared_normalizer(False) if settings.pretrained and settings.keeps_case else None

    def limits(self) -> dict[str, Limit]:
        # A rare word is worth knowing if a pretrained vector says what it means.
        min_texts = 1 if self.settings.pretrained else self.settings.min_texts
        return {"words": Limit(self.settings.vocabulary_size, min_texts)}

    def keys(self, texts: tf.Tensor) -> Features:
        return self.word_keys(self.cleaner.words(texts))

    def word_keys(self, words: tf.RaggedTensor) -> Features:
        if self._fold_case:  # The vectors are not read yet, and may turn out to be uncased.
            words = tf.concat([words, words.with_values(self._in_lower_case(words.values))], axis=1)
        return {"words": keys.of_strings(words)}

    def fit(self, context: FitContext) -> Fitted:
        settings = self.settings
        if settings.pretrained:
            found = vectors.read(settings.pretrained)
            fitted = {**self._with_vectors(context, found), "uncased": np.array(found.uncased)}
            if found.uncased and settings.keeps_case:
                context.say(f"{settings.pretrained} is uncased, so words are looked up in it in lower case.")
            share = self._coverage(fitted, context.dataset)
            context.say(f"{settings.pretrained} covers {share:.1%} of the training text's tokens.")
            return fitted
        if settings.learn_vectors:
            context.say("No --pretrained vectors were given, so word2vec is learnt on the training split.")
            sentences = _Sentences(context.dataset, self.cleaner)
            learnt = word2vec.learn(
                sentences,
                width=settings.embedding_size,
                min_count=settings.min_texts,
                most_words=settings.vocabulary_size,
                seed=context.seed,
            )
            return self._with_vectors(context, learnt)
        return {"words": context.counts["words"].keys}

    def load(self, fitted: Fitted) -> None:
        self._pieces = None
        if not fitted.get("uncased"):
            self._fold_case = None
        if "pieces" in fitted:
            pieces = fitted["pieces"].tolist()
            self._pieces = tf_text.FastWordpieceTokenizer(
                pieces, token_out_type=tf.int32, unknown_token=_UNKNOWN_PIECE, no_pretokenization=True
            )
            self._strip_accents = AccentStripper() if fitted["strips_accents"] else None
            self.size = len(pieces)
        else:
            self._vocabulary = keys.Vocabulary(fitted["words"])
            self.size = self._vocabulary.size

    def encode(self, texts: tf.Tensor) -> Features:
        return {"ids": self.look_up(self.cleaner.words(texts))}

    def inputs(self, features: Features, *, gap: int, multiple: int) -> dict[str, Any]:
        """Adds the batch's `distinct` ids, and each position's place among them, counted from 1."""
        packed = super().inputs(features, gap=gap, multiple=multiple)
        distinct, places = tf.unique(packed["ids"])
        return packed | {"distinct": distinct, "places": places + 1}

    def look_up(self, words: tf.RaggedTensor) -> tf.RaggedTensor:
        if self._fold_case:
            words = words.with_values(self._in_lower_case(words.values))
        if self._pieces is None:
            return self._vocabulary(keys.of_strings(words))
        strings = self._strip_accents(words.values) if self._strip_accents else words.values
        return words.with_values(self._pieces.tokenize(strings)).merge_dims(1, 2)

    def _in_lower_case(self, strings: tf.Tensor) -> tf.Tensor:
        assert self._fold_case
        return tf.strings.strip(self._fold_case(strings))

    def _with_vectors(self, context: FitContext, found: vectors.Vectors) -> Fitted:
        table = np.vstack([np.zeros_like(found.table[:1]), found.table])
        if found.pieces:
            order = [place for place, token in enumerate(found.tokens, 1) if token != _UNKNOWN_PIECE]
            pieces = np.array([_UNKNOWN_PIECE, *found.tokens])[[0, *order]]
            return {
                "pieces": pieces,
                "vectors": table[[0, *order]],
                "strips_accents": np.array(found.strips_accents),
            }

        found_keys = keys.of_strings(self.cleaner(tf.constant(found.tokens))).numpy()
        # Of words that are one after case folding, the first and so the commonest is taken.
        distinct, first = np.unique(found_keys, return_index=True)
        counts = context.counts["words"]
        words = counts.keys[(counts.texts >= self.settings.min_texts) | np.isin(counts.keys, distinct)]
        if self.settings.pretrained:  # Common words that training lacks will still come up in use.
            words = np.append(words, np.setdiff1d(found_keys[: self.settings.vocabulary_size], words))
        places = np.minimum(np.searchsorted(distinct, words), len(distinct) - 1)
        rows = np.where(distinct[places] == words, first[places] + 1, 0)
        return {"words": words, "vectors": table[np.append(0, rows)]}

    def _coverage(self, fitted: Fitted, dataset: Dataset) -> float:
        """Measured on the first shard, which is a random sample."""
        probe = WordEncoding(self.settings)
        probe.load(fitted)
        ids = probe.encode(tf.constant(next(dataset.tables("train"))["text"].to_pylist()))["ids"]
        return float(np.take(fitted["vectors"].any(axis=1), ids.values.numpy()).mean())


class _Sentences:
    """The training texts as lists of words, read afresh for each pass."""

    def __init__(self, dataset: Dataset, cleaner: Cleaner) -> None:
        self.dataset, self.cleaner = dataset, cleaner

    def __iter__(self) -> Iterator[list[str]]:
        for table in self.dataset.tables("train"):
            words = self.cleaner.words(tf.constant(table["text"].to_pylist()))
            for line in tf.strings.reduce_join(words, axis=1, separator=" ").numpy():
                yield line.decode(errors="replace").split(" ")
