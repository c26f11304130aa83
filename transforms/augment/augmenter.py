"""Varies training texts. A row's draws depend on the seed, the pass and the text, and on nothing else."""

import random

from transforms.augment import thesaurus, typos
from transforms.encodings.encoding_settings import AugmentationSettings
from transforms.ingest.text_hashes import hashes


class Augmenter:
    def __init__(self, settings: AugmentationSettings, thesaurus_contents: bytes | None = None) -> None:
        self.settings = settings
        self.thesaurus = None
        if "thesaurus" in settings.augment:
            self.thesaurus = thesaurus.Thesaurus(
                settings.thesaurus or thesaurus.locate(None), thesaurus_contents
            )

    def __call__(self, texts: list[str], pass_number: int) -> list[str]:
        if not self.settings.varies:
            return texts
        seeds = hashes(f"{self.settings.seed} {pass_number} {text}".encode() for text in texts)
        if self.thesaurus:
            texts = list(map(self.thesaurus.vary, texts, map(random.Random, seeds.tolist()), strict=True))
        if "typos" in self.settings.augment:  # Half of the texts stay clean.
            texts = typos.misspell_all(texts, seeds, rates=seeds % 2 * self.settings.typo_rate)
        return texts
