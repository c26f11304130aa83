"""The paper's augmentation: a few words or phrases give way to synonyms from a mythes file."""

import random
import re
from pathlib import Path

from transforms.common.errors import UserError
from transforms.sources import remote

_SYSTEM_FILES = (
    "usr/share/mythes/th_en_US_v2.dat",
    "usr/share/myspell/th_en_US_v2.dat",
    "usr/share/myspell/dicts/th_en_US_v2.dat",
    "usr/local/share/mythes/th_en_US_v2.dat",
    "opt/libreoffice*/share/extensions/dict-en/th_en_US_v2.dat",
    "Applications/LibreOffice.app/Contents/Resources/extensions/dict-en/th_en_US_v2.dat",
)
_WORD = re.compile(r"\w+(?:['-]\w+)*")
_SHORTEST_HEADWORD = 3  # Shorter ones have odd senses: "a" is the angstrom, "in" the inch.
_LONGEST_PHRASE = 3
_KEPT_TAG = " (similar term)"  # Antonyms, and generic and related terms, change the meaning.
P = Q = 0.5


def locate(given: str | None) -> Path:
    if given:
        if not (path := remote.locate(given)).is_file():
            raise UserError(f"--thesaurus: there is no file {given}.")
        return path
    found = [path for pattern in _SYSTEM_FILES for path in Path("/").glob(pattern)]
    if not found:
        raise UserError(
            "No thesaurus was found. Install one (Debian: mythes-en-us) or give --thesaurus=FILE."
        )
    return found[0]


class Thesaurus:
    def __init__(self, path: Path | str, contents: bytes | None = None) -> None:
        """`contents` stand in for the file on a machine that lacks it."""
        first_line, _, body = (Path(path).read_bytes() if contents is None else contents).partition(b"\n")
        self.synonyms: dict[str, list[str]] = {}
        try:
            lines = iter(body.decode(first_line.decode("utf-8-sig").strip()).splitlines())
            for line in filter(None, lines):
                headword, senses = line.lower().rsplit("|", 1)
                terms = [term for _ in range(int(senses)) for term in next(lines).split("|")[1:]]
                self._add(headword, terms)
        except LookupError, ValueError, StopIteration:
            raise UserError(
                f"--thesaurus: {path} is not a whole mythes .dat file, which starts with its encoding's name."
            ) from None

    def _add(self, headword: str, terms: list[str]) -> None:
        plain = dict.fromkeys(term.removesuffix(_KEPT_TAG) for term in terms)
        kept = [term for term in plain if term and not term.endswith(")") and term.lower() != headword]
        if kept and len(headword) >= _SHORTEST_HEADWORD:
            self.synonyms[headword] = kept

    def vary(self, text: str, draws: random.Random) -> str:
        """Replaces r places, with P(r) ~ p^r, each by its synonym number s, with P(s) ~ q^s."""
        count = _geometric(draws, P)
        if not count:
            return text
        places = self._replaceable(text)
        for start, end in sorted(draws.sample(places, min(count, len(places))), reverse=True):
            synonyms = self.synonyms[text[start:end].lower()]
            # Wrapping a geometric draw round keeps the odds in proportion.
            synonym = synonyms[_geometric(draws, Q) % len(synonyms)]
            if text[start].isupper():
                synonym = synonym[0].upper() + synonym[1:]
            text = text[:start] + synonym + text[end:]
        return text

    def _replaceable(self, text: str) -> list[tuple[int, int]]:
        """Spans that do not overlap; a phrase goes before its first word."""
        words = [match.span() for match in _WORD.finditer(text)]
        places = [(0, 0)]
        for index, (start, _) in enumerate(words):
            if start >= places[-1][1]:
                ends = [end for _, end in words[index : index + _LONGEST_PHRASE]]
                places += [(start, end) for end in ends if text[start:end].lower() in self.synonyms][-1:]
        return places[1:]


def _geometric(draws: random.Random, ratio: float) -> int:
    count = 0
    while draws.random() < ratio:
        count += 1
    return count
