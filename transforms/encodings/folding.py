"""Unicode normalisation from tables in the graph, because stock TF Serving 2.20 lacks ICU's data for it.

The result is NFKC without invisible characters, and perhaps case-folded. Each code point is first replaced
alone. Marks are then put in order and composed, but only in a batch where that can change something.
"""

import functools
import itertools
import unicodedata
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from transforms.encodings import flat
from transforms.encodings.keys import Vocabulary

Points = tuple[tf.Tensor, tf.Tensor]  # These are the texts' code points, and the row splits between texts.

# These are the ranges of Unicode's property Default_Ignorable_Code_Point, which Python does not expose.
_INVISIBLE = (
    *((0xAD, 0xAD), (0x34F, 0x34F), (0x61C, 0x61C), (0x115F, 0x1160), (0x17B4, 0x17B5), (0x180B, 0x180F)),
    *((0x200B, 0x200F), (0x202A, 0x202E), (0x2060, 0x206F), (0x3164, 0x3164), (0xFE00, 0xFE0F)),
    *((0xFEFF, 0xFEFF), (0xFFA0, 0xFFA0), (0xFFF0, 0xFFF8), (0x1BCA0, 0x1BCA3), (0x1D173, 0x1D17A)),
    (0xE0000, 0xE0FFF),
)
_HANGUL_SYLLABLES = "".join(map(chr, range(0xAC00, 0xD7A4)))
_CODE_POINTS = 0x110000
_COMBINING_CLASSES = 256
_MOST_COMPOSITIONS = 3  # No character decomposes into more than a letter and three marks.


class Normalizer(tf.Module):
    """Turns any bytes into valid, normalised UTF-8. A text that is not ASCII gains a leading space."""

    def __init__(self, *, keeps_case: bool) -> None:
        super().__init__()
        self._keeps_case = keeps_case
        self._replace, self._composer = Replacer(replacements(keeps_case)), Composer()

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        # The space keeps a mark at the start of a text from joining the text before it.
        folded = _beyond_ascii(texts, lambda points: self._composer(self._replace(points)), prefix=" ")
        return folded if self._keeps_case else tf.strings.lower(folded)


class AccentStripper(tf.Module):
    """Decomposes texts and drops their nonspacing marks, as BERT's uncased tokenizers do."""

    def __init__(self) -> None:
        super().__init__()
        self._replace = Replacer(accent_replacements())

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        return _beyond_ascii(texts, self._replace)


class Replacer(tf.Module):
    """Replaces some characters, each with any number of others."""

    def __init__(self, table: dict[str, str]) -> None:
        super().__init__()
        self._entries = Vocabulary(_points("".join(table)))
        self._pool = _points("".join(table.values())).astype(np.int32)
        self._lengths = np.array([1, *map(len, table.values())], np.int32)  # Entry 0 keeps its character.
        self._starts = np.cumsum(self._lengths, dtype=np.int32) - self._lengths - 1

    def __call__(self, texts: Points) -> Points:
        points, splits = texts
        entries = self._entries(tf.cast(points, tf.int64))
        # A character that stays is read from the batch itself, which follows the pool.
        own = tf.range(len(self._pool), len(self._pool) + tf.size(points))
        starts = tf.where(entries > 0, tf.gather(self._starts, entries), own)
        places, ends = flat.ranges(starts, starts + tf.gather(self._lengths, entries))
        return tf.gather(tf.concat([self._pool, points], axis=0), places), tf.gather(ends, splits)


class Composer(tf.Module):
    """Applies NFC to texts whose characters are each in NFC already, and whose first is no mark."""

    def __init__(self) -> None:
        super().__init__()
        pairs = _compositions()
        seconds = {pair[1] for pair in pairs}
        followers = sorted(seconds.union(filter(unicodedata.combining, _special())))
        self._decompose = Replacer(_decompositions())
        self._followers = Vocabulary(_points("".join(followers)))
        self._classes = np.array([0, *map(unicodedata.combining, followers)], np.int32)
        self._composes = np.array([False, *(each in seconds for each in followers)])
        self._pairs = Vocabulary(_points("".join(pairs)).reshape(-1, 2) @ [_CODE_POINTS, 1])
        self._composites = _points("\0" + "".join(pairs.values())).astype(np.int32)

    def __call__(self, texts: Points) -> Points:
        places, entries, classes, previous = self._find_followers(texts[0])
        # A follower of class 0, such as a common Bengali or Tamil vowel, can join only its neighbour.
        joins = self._find_pairs(texts[0], places - 1, places) > 0
        unsettled = tf.where(classes == 0, joins, tf.gather(self._composes, entries) | (previous > classes))

        def recompose() -> Points:
            points, splits = self._decompose(texts)
            return tuple(
                tf.while_loop(
                    lambda *state: state[2],
                    self._compose_once,
                    (self._order_marks(points), splits, True),
                    shape_invariants=(tf.TensorShape([None]), splits.shape, tf.TensorShape([])),
                    maximum_iterations=_MOST_COMPOSITIONS,
                )[:2]
            )

        return tf.cond(tf.reduce_any(unsettled), recompose, lambda: texts)

    def _find_followers(self, points: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Finds marks and what else can join a letter: places, entries, classes and the classes before."""
        entries = self._followers(tf.cast(points, tf.int64))
        places = flat.places_of(entries > 0)
        own, previous = tf.gather(entries, places), tf.gather(entries, places - 1)
        return places, own, tf.gather(self._classes, own), tf.gather(self._classes, previous)

    def _find_pairs(self, points: tf.Tensor, letters: tf.Tensor, followers: tf.Tensor) -> tf.Tensor:
        """Numbers the composite of the characters at each two places, or gives 0 if they have none."""
        first, second = (tf.cast(tf.gather(points, each), tf.int64) for each in (letters, followers))
        return self._pairs(first * _CODE_POINTS + second)

    def _order_marks(self, points: tf.Tensor) -> tf.Tensor:
        places, _, classes, previous = self._find_followers(points)
        runs = tf.cumsum(tf.cast((classes == 0) | (previous == 0), tf.int64))
        ranks = runs * _COMBINING_CLASSES + tf.cast(classes, tf.int64)
        order = tf.math.top_k(-ranks, tf.size(ranks)).indices  # Equal ranks keep their order.
        return tf.tensor_scatter_nd_update(
            points, places[:, None], tf.gather(points, tf.gather(places, order))
        )

    def _compose_once(self, points: tf.Tensor, splits: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Joins each letter with the first follower that can join it. Also says whether any did."""
        places, _, classes, previous = self._find_followers(points)
        is_adjacent = previous == 0
        runs = tf.cumsum(tf.cast(is_adjacent, tf.int32)) - 1
        letters = tf.gather(flat.keep(places, is_adjacent) - 1, runs)
        pairs = self._find_pairs(points, letters, places)
        joins = (pairs > 0) & (is_adjacent | (previous < classes))  # A mark blocks others of its class.
        earliest = tf.math.unsorted_segment_min(tf.where(joins, places, 2**62), runs, tf.size(runs))
        joins = places == tf.gather(earliest, runs)
        # In a few scripts, such as Kirat Rai, a letter may itself be joining the one before. It goes first.
        is_joining = tf.tensor_scatter_nd_update(points < 0, places[:, None], joins)
        joins &= ~tf.gather(is_joining, letters)
        composites = tf.gather(self._composites, flat.keep(pairs, joins))
        points = tf.tensor_scatter_nd_update(points, flat.keep(letters, joins)[:, None], composites)
        gone = flat.keep(places, joins)
        stays = tf.tensor_scatter_nd_update(points >= 0, gone[:, None], gone < 0)
        return (
            flat.keep(points, stays),
            splits - tf.searchsorted(gone, splits, out_type=tf.int64),
            tf.size(gone) > 0,
        )


@functools.cache
def shared_normalizer(keeps_case: bool) -> Normalizer:
    """An encoding can hold other encodings, and its export should still hold these tables once."""
    return Normalizer(keeps_case=keeps_case)


@functools.cache
def replacements(keeps_case: bool) -> dict[str, str]:
    """Maps each character that folding changes to what it becomes."""
    invisible = dict.fromkeys(point for first, last in _INVISIBLE for point in range(first, last + 1))
    # A composite whose first part could join the letter before it is left in parts, for `Composer` to settle.
    seconds = {pair[1] for pair in _compositions()}
    unsettled = {ord(each): parts for each, parts in _decompositions().items() if parts[0] in seconds}

    def fold(text: str) -> str:
        text = unicodedata.normalize("NFKD", text).translate(invisible)
        return unicodedata.normalize("NFKC", text if keeps_case else text.casefold()).translate(unsettled)

    folded = {each: fold(each) for each in itertools.chain(_special(), map(chr, invisible))}
    return {each: result for each, result in folded.items() if result != each}


def accent_replacements() -> dict[str, str]:
    marks = (each for each in _assigned() if unicodedata.category(each) == "Mn")
    changed = itertools.chain(_decompositions(), _HANGUL_SYLLABLES, marks)
    return {each: _without_accents(each) for each in changed}


def _beyond_ascii(texts: tf.Tensor, change: Callable[[Points], Points], prefix: str = "") -> tf.Tensor:
    """Changes the code points of texts that are not ASCII. Decoding is slow, so the rest are spared it."""
    is_ascii = tf.strings.regex_full_match(texts, r"[\x00-\x7f]*")

    def changed() -> tf.Tensor:
        others = tf.where(is_ascii, "", prefix + texts)
        splits, points = tf.raw_ops.UnicodeDecode(input=others, input_encoding="UTF-8", errors="replace")
        points, splits = change((points, splits))
        others = tf.raw_ops.UnicodeEncode(input_values=points, input_splits=splits, output_encoding="UTF-8")
        return tf.where(is_ascii, texts, others)

    return tf.cond(tf.reduce_all(is_ascii), lambda: texts, changed)


def _points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<u4").astype(np.int64)


def _assigned() -> map:
    """Leaves out the planes and blocks that hold nothing but plain ideographs, syllables or private codes."""
    return map(
        chr,
        itertools.chain(
            range(0x3400), range(0xA000, 0xAC00), range(0xF900, 0x20000), range(0x2F800, 0x2FA20)
        ),
    )


@functools.cache
def _special() -> list[str]:
    """Lists the characters that decompose, combine or have another case."""
    return [
        each
        for each in _assigned()
        if unicodedata.decomposition(each) or unicodedata.combining(each) or each.casefold() != each
    ]


@functools.cache
def _decompositions() -> dict[str, str]:
    """Hangul syllables stay whole, since nothing can come between their parts."""
    decomposed = {each: unicodedata.normalize("NFD", each) for each in _special()}
    return {each: parts for each, parts in decomposed.items() if parts != each and _is_composed(each)}


@functools.cache
def _compositions() -> dict[str, str]:
    """Maps each two characters that compose to their composite."""
    pairs = {}
    for composite in itertools.chain(_decompositions(), _HANGUL_SYLLABLES):
        parts = unicodedata.normalize("NFD", composite)
        pairs[unicodedata.normalize("NFC", parts[:-1]) + parts[-1]] = composite
    return pairs


def _is_composed(character: str) -> bool:
    return unicodedata.is_normalized("NFC", character)


def _without_accents(character: str) -> str:
    return "".join(
        each for each in unicodedata.normalize("NFD", character) if unicodedata.category(each) != "Mn"
    )
