"""A search for settings, on Optuna. It never looks at a test row.

The study lives in memory. A second run replays it: the same seed draws the same trials, and each one's
scores are a stage on disk. So a search resumes for free, and never builds on scores of other data.
"""

import gc
import itertools
import math
import os
import shlex
import shutil
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline import machines, search_spaces
from pipeline.config import Config, gather_family, resolve
from pipeline.folder import Places, claim, run_stage
from pipeline.preparation import (
    Prepared,
    fingerprint_inputs,
    fingerprint_side_inputs,
    open_family,
    prepare,
    write_config,
)
from pipeline.search_spaces import TuneSettings
from pipeline.terminal import advice_if_interrupted, printer
from trainer.models.table import Values
from transforms.errors import Diverged, UserError, import_extra
from transforms.files import read_json, write_json
from transforms.progress import Say


@dataclass(frozen=True, kw_only=True)
class Trial:
    number: int  # Trial 0 has the model's defaults.
    settings: Values  # What it changes in them.
    scores: list[float]  # On validation rows, one for each seed. None if it was pruned or diverged.
    curve: list[float]  # The first seed's score at each epoch.

    @property
    def score(self) -> float:
        return statistics.fmean(self.scores or [-1])


@dataclass(frozen=True, kw_only=True)
class Search:
    """The contents of search.json."""

    config: str  # The file that repeats the best trial.
    trials: list[Trial]  # Best first.


def tune_model(config: str | os.PathLike[str] | None = None, **settings: Any) -> Search:
    """`settings` are the flags of `python -m pipeline.tune`.

    search = pipeline.tune_model(input="tickets.csv", model="text_cnn")
    run = pipeline.train(search.config)
    """
    machines.refuse("A search")
    given, own = gather_family(config, settings, TuneSettings, "tune", refused=("stop_after",))
    first, places = resolve(given), Places(Path(given["output_dir"]))
    optuna, say, contents = (
        import_extra("optuna", extra="tune"),
        printer(first.quiet),
        fingerprint_inputs(first),
    )
    fingerprint_side_inputs(first)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with advice_if_interrupted(places.run), claim(places.run, "search"):
        for name in ("best.toml", "search.json"):
            (places.run / name).unlink(missing_ok=True)
        open_family(given, places.child("trials/0"), contents, say)
        searcher = _Searcher(optuna, given, own, places, contents, say)
        searcher.run()
        trials = sorted(searcher.trials, key=lambda trial: -trial.score)
        if not trials[0].scores:
            raise UserError("The loss diverged in every trial. Lower --learning_rate.")
        search = Search(config=str(places.run / "best.toml"), trials=trials)
        best = replace(searcher.configs[trials[0].number], output_dir=str(places.run / "best"))
        write_config(best, Path(search.config))
        write_json(places.run / "search.json", search)
        for folder in [*places.run.glob("trials/*"), *places.run.glob("tensorboard/*")]:
            if folder.name.isdecimal() and int(folder.name) >= len(trials):  # Of an earlier, longer search.
                shutil.rmtree(folder)
        places.drop_unused()
    say("")
    say(f"Best of {len(trials)}: {_describe(trials[0])}. The defaults: {_result(searcher.trials[0])}.")
    say("The best of many flatters itself. To train it, score it on the test rows and export it:")
    say(f"  python -m pipeline.run --config={shlex.quote(search.config)}")
    say(f"  tensorboard --logdir={shlex.quote(str(places.run / 'tensorboard'))}")
    return search


class _Searcher:
    def __init__(
        self, optuna: Any, given: Values, settings: TuneSettings, places: Places, contents: Any, say: Say
    ) -> None:
        self.optuna, self.given, self.settings = optuna, given, settings
        self.places, self.contents, self.say = places, contents, say
        self.trials: list[Trial] = []
        self.configs: list[Config] = []
        # Only the slowest quarter goes: a trial with more epochs or more dropout starts slowly.
        pruner = optuna.pruners.PercentilePruner(75, n_startup_trials=5)
        self.study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=resolve(given).seed, n_startup_trials=5),
            pruner=pruner if settings.prune else optuna.pruners.NopPruner(),
        )

    def run(self) -> None:
        remaining = self.settings.time_budget or math.inf
        for handle, values in itertools.islice(self._proposals(), self.settings.trials):
            if (remaining := remaining - self._run_trial(handle, values)) <= 0:
                break
            gc.collect()  # Graphs and weights are held in cycles.

    def _proposals(self) -> Iterator[tuple[Any, Values]]:
        yield self.study.ask(), {}
        defaults, fixed = self.configs[0], set(self.given)
        if defaults.model == "text_cnn":
            for values in search_spaces.staged(self._ranked, fixed):
                yield self.study.ask(), values
            return
        for _ in range((self.settings.trials or search_spaces.DEFAULT_TRIALS) - 1):
            if not (values := search_spaces.sample(handle := self.study.ask(), defaults, fixed)):
                return
            yield handle, values

    def _ranked(self) -> list[Config]:
        return [self.configs[trial.number] for trial in sorted(self.trials, key=lambda trial: -trial.score)]

    def _run_trial(self, handle: Any, values: Values) -> float:
        """Returns the seconds that it took when it ran."""
        places = self.places.child(f"trials/{handle.number}")
        with claim(places.run):
            given = self.given | values | {"output_dir": str(places.run)}
            prepared = prepare(given, places, self.contents, printer(quiet=True))

            def work(folder: Path, say: Say) -> None:
                write_json(folder / "trial.json", self._train(handle, values, prepared))

            # Whether it is pruned depends on the trials before it.
            inputs = prepared.learnt_from, prepared.side_inputs, prepared.config.model_values()
            rules = self.settings.seeds, self.settings.prune, [trial.curve for trial in self.trials]
            stage = run_stage(places.run / "scores", (inputs, rules), work, self.say)
            shutil.rmtree(places.run / "model", ignore_errors=True)
            shutil.rmtree(places.run / "checkpoints", ignore_errors=True)
        trial = replace(read_json(stage.folder / "trial.json", Trial), settings=values)
        self._report(handle, trial.curve)
        if trial.scores:
            self.study.tell(handle, trial.score)
        else:
            self.study.tell(handle, state=self.optuna.trial.TrialState.PRUNED)
        self.trials.append(trial)
        self.configs.append(prepared.config)
        self.say(f"Trial {trial.number}: {_describe(trial)}")
        return stage.seconds

    def _train(self, handle: Any, values: Values, prepared: Prepared) -> Trial:
        from pipeline.stages import Stages
        from trainer.board import Board
        from trainer.fit import Watcher

        config, curve, scores = prepared.config, list[float](), list[float]()

        def on_epoch(history: Any) -> None:
            curve[:] = [epoch["validation"][history.metric] for epoch in history.epochs]
            self._report(handle, curve)
            if len(curve) < config.epochs and handle.should_prune():
                raise self.optuna.TrialPruned

        try:
            # The data stage stands, so other seeds keep the splits. A last fit would not change the score.
            for seed in range(config.seed, config.seed + self.settings.seeds):
                reseeded = replace(prepared, config=replace(config, seed=seed % 2**31, refit=False))
                stages = Stages(
                    reseeded, printer(quiet=True), Watcher() if scores else Watcher(on_epoch=on_epoch)
                )
                history = stages.history
                if not scores:
                    curve[:] = [epoch["validation"][history.metric] for epoch in history.epochs]
                scores.append(history.validation[history.metric])
        except (self.optuna.TrialPruned, Diverged):
            scores = []
        trial = Trial(number=handle.number, settings=values, scores=scores, curve=curve)
        with Board(stages.board_folder) as board:
            shown = search_spaces.SEARCHED
            board.trial(str(trial.number), {name: _spelt(getattr(config, name)) for name in shown})
            board.scalars(
                "trial", {"score": trial.score if scores else max(curve, default=0), "pruned": not scores}, 0
            )
        return trial

    @staticmethod
    def _report(handle: Any, curve: list[float]) -> None:
        reported = handle.study.trials[handle.number].intermediate_values
        for epoch, score in enumerate(curve):
            if epoch not in reported:
                handle.report(score, epoch)


def _spelt(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, tuple) else value


def _result(trial: Trial) -> str:
    if not trial.scores:
        return "pruned" if trial.curve else "diverged"
    spread = f" ± {statistics.stdev(trial.scores):.1%}" if trial.scores[1:] else ""
    return f"{trial.score:.1%}{spread}"


def _describe(trial: Trial) -> str:
    flags = " ".join(f"--{name}={_spelt(value)}" for name, value in trial.settings.items())
    return f"{_result(trial)} with {flags or 'the defaults'}"
