"""The speedup over the fastest peer in every open case, wins and losses alike."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.scoreboard.cases import Case
from bench.scoreboard.results import Run, peer_of
from bench.scoreboard.table import speedup_text

_FASTER, _SLOWER = "#1f6fb4", "#d9822b"
_LOWEST = 1 / 4
"""A longer bar is cut off here. Its label still gives the figure."""


def _draw(axes: Axes, run: Run) -> None:
    timed = [(o, o.speedup) for o in run.outcomes if o.speedup is not None and Case(o.case).is_open]
    for row, (outcome, speedup) in enumerate(timed):
        color = _FASTER if speedup >= 1 else _SLOWER
        axes.barh(row, max(speedup, _LOWEST) - 1, left=1, height=0.72, color=color)
        label = f" {speedup_text(speedup)} {peer_of(outcome.fastest_peer or '')}"
        axes.text(max(speedup, 1), row, label, va="center", fontsize=8)
    axes.set_yticks(range(len(timed)), [outcome.case for outcome, _ in timed], fontsize=8)
    axes.set_ylim(len(timed) - 0.4, -0.6)
    axes.set_xscale("log", base=2)
    axes.set_xlim(_LOWEST, 2.5 * max(2, *(speedup for _, speedup in timed)))
    axes.set_xticks([1 / 4, 1 / 2, 1, 2, 4, 8], ["1/4", "1/2", "1", "2", "4", "8"])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_title(run.hardware, loc="right", fontsize=10, fontweight="bold")


def save_chart(runs: Sequence[Run], path: Path) -> None:
    rows = [len(run.outcomes) for run in runs]
    figure = Figure(figsize=(8.5, 0.17 * sum(rows) + 0.7 * len(runs) + 0.4), layout="constrained")
    panels = figure.subplots(len(runs), squeeze=False, sharex=True, height_ratios=rows)[:, 0]
    for axes, run in zip(panels, runs, strict=True):
        _draw(axes, run)
        axes.tick_params(labelbottom=True)
    figure.suptitle("quern's speedup over the fastest peer: right of 1 is faster, left is slower")
    figure.savefig(path, dpi=120, metadata={"Software": None})
