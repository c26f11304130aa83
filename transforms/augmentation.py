"""Varies training texts. A row's draws depend on the seed, the pass and the text, and on nothing else."""

import random

from transforms import thesaurus, typos
from transforms.encoding_settings import AugmentationSettings


class Augmenter:
    def __init__(self, settings: AugmentationSettings) -> None:
        self.settings = settings
        self.thesaurus = None
        if "thesaurus" in settings.augment:
            self.thesaurus = thesaurus.Thesaurus(thesaurus.locate(settings.thesaurus))

    def __call__(self, texts: list[str], pass_number: int) -> list[str]:
        return [self._vary(text, pass_number) for text in texts] if self.settings.varies else texts

    def _vary(self, text: str, pass_number: int) -> str:
        draws = random.Random(f"{self.settings.seed} {pass_number} {text}")
        if self.thesaurus:
            text = self.thesaurus.vary(text, draws)
        if "typos" in self.settings.augment and draws.random() < 0.5:  # Half of the texts stay clean.
            text = typos.misspell(text, draws, rate=self.settings.typo_rate)
        return text
