"""ICU, through the TF-Text ops that exports may not use, is the reference."""

import functools
import unicodedata

import pytest
import tensorflow as tf
import tensorflow_text as tf_text
from hypothesis import given
from hypothesis import strategies as st

from transforms.encodings import folding

# Letters and marks that compose, block each other or change places, in Latin, Greek, Hangul, kana and Indic.
TRICKY = "aEoâÅơậ \u0301\u0302\u0316\u031b\u0323\u0328\u0344αΩ\u0313\u1100\u1161\u11a8가かｶ\u3099ﾞ\u200d"
TRICKY += "\u09c7\u09be\u0dd9\u0dcf\u0dca\u0928\u093c\u094d\u0958\u0e38\u0e48\u0f73\u0627\u0653\u064e\u0651ﬁ"


@functools.cache
def traced(keeps_case):
    normalizer = folding.shared_normalizer(keeps_case)
    return tf.function(
        normalizer.__call__, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False
    )


def stripped(texts):
    return tf.strings.strip(texts).numpy().tolist()


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_every_character_folds_as_in_icu(form):
    # Characters that are newer than either library's Unicode have no agreed form.
    known = [chr(point) for point in range(0x30000) if unicodedata.ucd_3_2_0.category(chr(point))[0] != "C"]
    texts = tf.constant([unicodedata.normalize(form, each) for each in known])
    assert stripped(traced(False)(texts)) == stripped(tf_text.case_fold_utf8(texts))
    kept = [each for each in known if folding.replacements(True).get(each) != ""]
    texts = tf.constant([unicodedata.normalize(form, each) for each in kept])
    assert stripped(traced(True)(texts)) == stripped(tf_text.normalize_utf8(texts, "NFKC"))


@given(st.lists(st.lists(st.text(TRICKY, max_size=5), max_size=30).map("".join), min_size=1, max_size=5))
def test_marks_are_ordered_and_composed_as_in_icu(texts):
    assert stripped(traced(False)(tf.constant(texts))) == stripped(tf_text.case_fold_utf8(texts))


@given(st.text(TRICKY, max_size=3))
def test_no_text_is_taken_for_settled_too_soon(text):
    assert stripped(traced(False)(tf.constant([text]))) == stripped(tf_text.case_fold_utf8([text]))


@pytest.mark.parametrize(
    "vowels", [range(0x1611E, 0x1612A), range(0x16D63, 0x16D6B), range(0x113C2, 0x113CA)]
)
def test_vowels_that_are_made_of_vowels_are_composed(vowels):
    texts = ["a" + chr(first) + chr(second) for first in vowels for second in vowels]
    expected = [unicodedata.normalize("NFKC", text) for text in texts]
    assert stripped(traced(True)(tf.constant(texts))) == stripped(tf.constant(expected))
    assert [stripped(traced(True)(tf.constant([text])))[0] for text in texts] == stripped(
        tf.constant(expected)
    )


def test_accents_are_stripped_as_bert_does():
    texts = ["Việt", "plain", "한글", "が", "e\u0301", ""]
    expected = tf.strings.regex_replace(tf_text.normalize_utf8(texts, "NFD"), r"\p{Mn}", "")
    assert stripped(folding.AccentStripper()(tf.constant(texts))) == stripped(expected)
