"""The speedup over the fastest peer: a row for each family, and a dot for each open case."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.scoreboard.families import Family, families_of
from bench.scoreboard.results import Run

_FASTER, _SLOWER, _SLOWER_TEXT = "#1f6fb4", "#d9822b", "#a85a0c"


def _is_loss(speedup: float) -> bool:
    """As the tables round it, so that a printed 1.00 is no loss."""
    return round(speedup, 2) < 1


def _draw_family(axes: Axes, row: int, family: Family) -> None:
    speedups = sorted(family.speedups.values())
    heights = [row + (0, -0.2, 0.2)[i % 3] for i in range(len(speedups))]  # so that ties show
    colors = [_SLOWER if _is_loss(speedup) else _FASTER for speedup in speedups]
    axes.hlines(row, speedups[0], speedups[-1], color="0.8", linewidth=1)
    axes.scatter(speedups, heights, s=26, c=colors, edgecolors="white", linewidths=0.4, zorder=3)
    write = partial(
        axes.annotate,
        xy=(1, row),
        xycoords=axes.get_yaxis_transform(),
        textcoords="offset points",
        va="center",
    )
    write(family.span, xytext=(6, 0), fontsize=9)
    if _is_loss(speedups[0]):
        write(family.slowest, xytext=(72, 0), fontsize=8, color=_SLOWER_TEXT)


def _draw_run(axes: Axes, hardware: str, families: Sequence[Family]) -> None:
    for row, family in enumerate(families):
        _draw_family(axes, row, family)
    axes.set_yticks(range(len(families)), [family.name for family in families], fontsize=9)
    axes.set_ylim(len(families) - 0.4, -0.6)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", labelbottom=True, labelsize=9)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_title(hardware, loc="left", fontsize=10, fontweight="bold")


def _scale(axes: Axes, speedups: Sequence[float]) -> None:
    """Logarithmic, and wide enough that no case is cut off."""
    low, high = min([0.5, *speedups]), max([2, *speedups])
    ticks = [2.0**n for n in range(math.ceil(math.log2(low)), math.floor(math.log2(high)) + 1)]
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_xlim(low / 1.1, high * 1.1)


def save_chart(runs: Sequence[Run], path: Path) -> None:
    families = [families_of(run) for run in runs]
    rows = [len(of_run) + 0.2 for of_run in families]
    figure = Figure(figsize=(10, 0.21 * sum(rows) + 0.55 * len(runs) + 0.5), layout="constrained")
    panels = figure.subplots(len(runs), squeeze=False, sharex=True, height_ratios=rows)[:, 0]
    for axes, run, of_run in zip(panels, runs, families, strict=True):
        _draw_run(axes, run.hardware, of_run)
    _scale(panels[0], [s for of_run in families for f in of_run for s in f.speedups.values()])
    figure.suptitle(
        "quern's speedup over the fastest peer, a dot for each case."
        " Losses are orange, and each row's worst is named.",
        fontsize=11,
    )
    figure.savefig(path, dpi=100, metadata={"Software": None})
