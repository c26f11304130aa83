"""The charts, as inline SVG. Margins are fixed, since a layout engine takes longer than the drawing.

No chart holds users' text: labels and slices stand in HTML tables, where the browser wraps and shapes them.
"""

import functools
import io
import re
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from pipeline.studies.standings import Standing

BLUE, ORANGE, GREY, INK, _GRID = "#2563c9", "#d9690f", "#8a93a0", "#3c4654", "#e7eaef"
# These give way to the colours of the page, which has a dark theme. The other series suit both themes.
_THEMED = {BLUE: "rgb(var(--blue))", ORANGE: "rgb(var(--orange))", INK: "var(--ink)", _GRID: "var(--line)"}
_SERIES = (BLUE, ORANGE, "#1a9679", "#a06bd6", "#d9587b", "#7d8696", "#1793b8", "#9c861a")
_STYLE: Any = {
    "svg.fonttype": "none",  # Text stays text.
    "svg.hashsalt": "charwise",  # The same figures give the same file.
    "text.usetex": False,
    "text.parse_math": False,
    "font.size": 9.5,
    "lines.markersize": 4,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "grid.color": _GRID,
    "savefig.transparent": True,
    "legend.frameon": False,
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 0),
    **dict.fromkeys(("xtick.major.pad", "ytick.major.pad"), 6),
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}
_WIDTH, _BOTTOM, _TOP, _LETTER, _LINE = 5.0, 0.5, 0.12, 0.072, 0.165  # In inches

Arguments = ParamSpec("Arguments")


def _chart[**Arguments](draw: Callable[Arguments, Axes]) -> Callable[Arguments, Markup]:
    @functools.wraps(draw)
    def svg(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Markup:
        with matplotlib.rc_context(_STYLE), io.StringIO() as file:
            figure: Any = draw(*arguments, **keywords).figure
            figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
            drawn = "<svg" + file.getvalue().partition("<svg")[2]
        return Markup(re.sub("|".join(_THEMED), lambda colour: _THEMED[colour[0]], drawn))

    return svg


@_chart
def losses(epochs: list[dict[str, Any]]) -> Axes:
    axes, numbers = _epoch_axes("Loss"), [epoch["epoch"] for epoch in epochs]
    axes.plot(numbers, [epoch["train_loss"] for epoch in epochs], "o-", color=GREY, label="Training")
    if epochs[0]["validation"]:
        values = [epoch["validation"]["loss"] for epoch in epochs]
        axes.plot(numbers, values, "o-", color=BLUE, label="Validation")
    axes.set_ylim(bottom=0)
    axes.legend()
    return axes


@_chart
def validation_scores(epochs: list[dict[str, Any]], metric: str, name: str) -> Axes:
    axes, scores = _epoch_axes(f"Validation {name}"), [epoch["validation"][metric] for epoch in epochs]
    axes.plot([epoch["epoch"] for epoch in epochs], scores, "o-", color=BLUE, clip_on=False)
    _scores_up(axes, scores)
    return axes


@_chart
def calibration(bins: list[dict[str, float]]) -> Axes:
    axes = _axes("Stated confidence", "Right answers")
    rows, confidence, accuracy = _columns(bins, "rows", "confidence", "accuracy")
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
    axes.scatter(confidence, accuracy, 10 + 190 * rows / rows.max(), BLUE, alpha=0.8, lw=0, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    _percents(axes.xaxis, axes.yaxis)
    return axes


@_chart
def precision_by_coverage(points: list[dict[str, float]]) -> Axes:
    axes = _axes("Coverage", "Precision")
    coverage, precision = _columns(points, "coverage", "precision")
    axes.plot(coverage, precision, "o-", color=BLUE, clip_on=False)
    axes.set_xlim(0, 1)
    _percents(axes.xaxis)
    _scores_up(axes, precision.tolist())
    return axes


@_chart
def typos(errors: dict[str, float], name: str) -> Axes:
    axes, rates = _axes("Letters misspelt", name), list(map(float, errors))
    scores = [1 - error for error in errors.values()]
    axes.plot(rates, scores, "o-", color=BLUE, clip_on=False)
    for rate, score in zip(rates, scores, strict=True):
        axes.annotate(f"{score:.1%}", (rate, score), (0, 7), textcoords="offset points", ha="center")
    axes.set_ylim(0, 1.09)
    axes.margins(x=0.08)
    _percents(axes.xaxis, axes.yaxis)
    axes.set_xticks(rates)
    return axes


@_chart
def extra_errors(shares: dict[str, float]) -> Axes:
    height = max(0.9 + 0.24 * len(shares), 1.6)
    axes, values = _axes("Difference", "", left=_room(list(shares)), height=height), list(shares.values())
    bars = axes.barh(list(shares), values, 0.62, color=[ORANGE if value > 0 else BLUE for value in values])
    words = [
        f"{abs(value):.0%} {'more' if value > 0 else 'fewer'}" if value else "as many" for value in values
    ]
    axes.bar_label(bars, words, padding=3)
    axes.axvline(0, color=INK, linewidth=0.8)
    low, high = min(0, *values), max(0.01, *values)
    room = (high - low) * 0.7  # For the words at the ends of the bars.
    axes.set(xlim=(low - room * (low < 0), high + room), ylim=(len(values) - 0.4, -0.6))
    axes.grid(False, axis="y")
    axes.spines["left"].set_visible(False)
    _percents(axes.xaxis)
    return axes


@_chart
def accuracy_by_speed(standings: list[Standing], name: str) -> Axes:
    names, speeds = [each.name for each in standings], [each.texts_per_second for each in standings]
    scores, colours = [1 - each.error for each in standings], np.resize(_SERIES, len(standings)).tolist()
    axes = _named_axes("Texts a second", name, names, speeds)
    axes.scatter(speeds, scores, 36, colours, zorder=3, clip_on=False)
    _scores_up(axes, scores)
    _name_points(axes, names, speeds, scores, colours)
    return axes


@_chart
def error_by_size(curves: dict[str, list[Standing]]) -> Axes:
    sizes = [point.train_rows for points in curves.values() for point in points]
    axes = _named_axes("Training rows", "Test error", list(curves), sizes)
    colours, ends = np.resize(_SERIES, len(curves)).tolist(), [points[-1] for points in curves.values()]
    for points, colour in zip(curves.values(), colours, strict=True):
        axes.plot([each.train_rows for each in points], [each.error for each in points], "o-", color=colour)
    axes.set_ylim(bottom=0)
    _percents(axes.yaxis)
    _name_points(axes, list(curves), [end.train_rows for end in ends], [end.error for end in ends], colours)
    return axes


@_chart
def histograms(before: list[int], now: list[int], across: str) -> Axes:
    """The bins are of equal width, from 0 to 1."""
    axes, width = _axes(across, "Texts"), 1 / len(before)
    middles = (np.arange(len(before)) + 0.5) * width
    for counts, side, colour, name in ((before, -1, GREY, "At training"), (now, 1, BLUE, "Now")):
        axes.bar(
            middles + 0.2 * width * side,
            np.divide(counts, sum(counts)),
            0.4 * width,
            color=colour,
            label=name,
        )
    axes.set_xlim(0, 1)
    axes.grid(False, axis="x")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.95), ncols=2)
    _percents(axes.xaxis, axes.yaxis)
    return axes


def _axes(across: str, up: str, *, left: float = 0.72, right: float = 0.25, height: float = 2.9) -> Axes:
    box = left / _WIDTH, _BOTTOM / height, 1 - (left + right) / _WIDTH, 1 - (_BOTTOM + _TOP) / height
    return Figure(figsize=(_WIDTH, height)).add_axes(box, xlabel=across, ylabel=up)


def _epoch_axes(up: str) -> Axes:
    axes = _axes("Epoch", up)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    return axes


def _named_axes(across: str, up: str, names: list[str], counts: Sequence[float]) -> Axes:
    """Logarithmic across, with room on the right for `_name_points`."""
    axes = _axes(across, up, right=_room(names), height=max(2.9, 0.8 + _LINE * len(names)))
    low, high = min(counts) / 1.6, max(counts) * 1.6
    axes.set(xscale="log", xlim=(low, high))
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 3)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:,.0f}")
    return axes


def _name_points(
    axes: Axes, names: list[str], across: Sequence[float], up: list[float], colours: list[str]
) -> None:
    """Names stand in the margin, level with their points but pushed apart, so that none covers another."""
    (low, high), order = axes.get_ylim(), np.argsort(up)
    steps = np.arange(len(names)) * _LINE * axes.figure.dpi / axes.bbox.height
    levels = np.minimum(np.maximum.accumulate((np.sort(up) - low) / (high - low) - steps), 1 - steps[-1])
    for at, level in zip(order, levels + steps, strict=True):
        line = [across[at], axes.get_xlim()[1]], [up[at], low + level * (high - low)]
        axes.plot(*line, ":", color=colours[at], linewidth=0.8, scalex=False, scaley=False, clip_on=False)
        axes.text(1.02, level, names[at], color=colours[at], va="center", transform=axes.transAxes)


def _room(names: list[str]) -> float:
    return min(0.2 + _LETTER * max(map(len, names)), _WIDTH / 2)


def _scores_up(axes: Axes, scores: list[float]) -> None:
    margin = max((max(scores) - min(scores)) / 10, 0.005)
    axes.set_ylim(max(min(scores) - margin, 0), min(max(scores) + margin, 1))
    _percents(axes.yaxis)


def _percents(*scales: Any) -> None:
    for scale in scales:
        scale.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        scale.set_major_formatter(FuncFormatter(lambda value, place: f"{round(100 * value, 2) + 0:g}%"))


def _columns(records: list[dict[str, float]], *names: str) -> list[np.ndarray]:
    return [np.array([record[name] for record in records]) for name in names]
