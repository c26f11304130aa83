"""The cleaning and tokenizing that every encoding starts with, as TensorFlow ops."""

import numpy as np
import tensorflow as tf
import tensorflow_text as tf_text

from transforms.encoding_settings import UNSPACED, EncodingSettings
from transforms.errors import import_extra

_STANDS_ALONE = rf"[^\pL\pN\pM ]|[{UNSPACED}]"
_ODD_SPACING = r"[\x00-\x20\x{85}\x{2028}\x{2029}]{2,}|[\x00-\x1f\x{85}\x{2028}\x{2029}]"
_INVISIBLE = r"[\p{Cf}\x{34f}\x{fe00}-\x{fe0f}]"
# Normalising is the dear step, so huge texts are first cut to this many bytes for each character read.
_BYTES_PER_CHARACTER = 16


class Cleaner:
    """Raw strings, valid or not, to the part that a model reads."""

    def __init__(self, settings: EncodingSettings) -> None:
        self.settings = settings
        self._spellings = _pinyin_spellings() if settings.romanize else None

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        settings = self.settings
        texts = self._cut(tf.strings.strip(texts), settings.length * _BYTES_PER_CHARACTER, "BYTE")
        if settings.normalize or settings.romanize:
            texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="replace")
        if self._spellings is not None:
            texts = self._romanize(texts)
        if not settings.normalize:
            return self._cut(
                texts if settings.keeps_case else tf.strings.lower(texts), settings.length, "BYTE"
            )
        if settings.keeps_case:
            texts = tf_text.normalize_utf8(tf.strings.regex_replace(texts, _INVISIBLE, ""), "NFKC")
        else:
            texts = tf_text.case_fold_utf8(texts)  # Also applies NFKC and drops invisible characters.
        texts = tf.strings.strip(tf.strings.regex_replace(texts, _ODD_SPACING, " "))
        return self._cut(texts, settings.length, "UTF8_CHAR")

    def characters(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Code points of cleaned texts, or bytes where they are not normalised."""
        return tf.strings.unicode_decode(self(texts), "UTF-8" if self.settings.normalize else "ISO-8859-1")

    def words(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Runs of letters and digits. Punctuation, emoji and characters of unspaced scripts stand alone."""
        spaced = tf.strings.regex_replace(self(texts), _STANDS_ALONE, r" \0 ")
        return tf_text.WhitespaceTokenizer().tokenize(spaced)

    def _cut(self, texts: tf.Tensor, length: int, unit: str) -> tf.Tensor:
        if self.settings.keep == "start":
            return tf.strings.substr(texts, 0, length, unit=unit)
        lengths = tf.strings.length(texts, unit=unit)
        return tf.strings.substr(
            texts, tf.maximum(lengths - length, 0), tf.minimum(lengths, length), unit=unit
        )

    def _romanize(self, texts: tf.Tensor) -> tf.Tensor:
        assert self._spellings is not None
        characters = tf.strings.unicode_split(texts, "UTF-8")
        points = tf.strings.unicode_decode(texts, "UTF-8").values
        spelt = tf.gather(self._spellings, tf.minimum(points, len(self._spellings) - 1))
        spelt = tf.where(spelt == "", characters.values, spelt)
        joined = tf.strings.reduce_join(characters.with_values(spelt), axis=1)
        return tf.strings.strip(tf.strings.regex_replace(joined, "  +", " "))


def _pinyin_spellings() -> np.ndarray:
    """By code point: a character's commonest reading with its tone as a digit, or the empty string."""
    pypinyin = import_extra("pypinyin", extra="pinyin")
    points = [point for point in pypinyin.pinyin_dict.pinyin_dict if point < 0xFFFF]
    readings = pypinyin.lazy_pinyin([chr(point) for point in points], style=pypinyin.Style.TONE2)
    spellings = np.full(0x10000, b"", dtype=object)
    spellings[points] = [f" {reading} ".encode() for reading in readings]
    return spellings
