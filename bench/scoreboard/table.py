"""A run as a Markdown table."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import geometric_mean

from bench.scoreboard.cases import Case
from bench.scoreboard.results import PASSING_COPY_SHARE, Outcome, Run, peer_of


def speedup_text(speedup: float) -> str:
    return f"{speedup:.2f}" if speedup >= 0.1 else f"{speedup:.2g}"


def range_text(speedups: Sequence[float]) -> str:
    low, high = speedup_text(min(speedups)), speedup_text(max(speedups))
    return low if low == high else f"{low} to {high}"


def _verdict(outcome: Outcome) -> str:
    if outcome.passes_by_bandwidth:
        return "yes, by bandwidth"
    if not outcome.is_accurate:
        return "no, for its error"
    if outcome.lacks_expected_peer:
        return f"unknown: {outcome.expected_peer} was not timed"
    if outcome.lacks_bandwidth and (outcome.speedup or 0) >= outcome.required_speedup:
        return "no, for its bandwidth"
    return "yes" if outcome.meets_target else "no"


def _target(outcome: Outcome) -> str:
    share = outcome.required_copy_share
    return f"{outcome.required_speedup:.2f}" + ("" if share is None else f" and {share:.0%}")


def _row(outcome: Outcome) -> list[str]:
    peer, ours = outcome.fastest_peer, outcome.microseconds.get("quern")
    return [
        outcome.case,
        outcome.excluded["quern"] if ours is None else f"{ours:.1f}",
        "none" if peer is None else peer_of(peer),
        "" if peer is None else f"{outcome.microseconds[peer]:.1f}",
        "" if outcome.speedup is None else speedup_text(outcome.speedup),
        _target(outcome),
        "" if outcome.copy_share is None else f"{outcome.copy_share:.0%}",
        "" if outcome.error_ratio is None else f"{outcome.error_ratio:.2f}",
        _verdict(outcome),
    ]


def _folded_row(outcomes: Sequence[Outcome]) -> list[str]:
    """The slowest case's row, with the range of all the speedups and a count of the targets met."""
    slowest = min(outcomes, key=lambda outcome: outcome.speedup or 0)
    case, ours, peer, theirs, _, *rest, _ = _row(slowest)
    span = range_text([outcome.speedup or 0 for outcome in outcomes])
    met = f"{sum(outcome.passes for outcome in outcomes)} of {len(outcomes)}"
    return [f"{case}, the slowest of {len(outcomes)}", ours, peer, theirs, span, *rest, met]


def _rows(run: Run, folded: Collection[str]) -> list[list[str]]:
    """A case without a speedup keeps its own row, which says why."""
    sets: dict[int | tuple[str, str], list[Outcome]] = {}
    for number, outcome in enumerate(run.outcomes):
        folds = outcome.group in folded and outcome.speedup is not None
        key = (outcome.group, Case(outcome.case).operation) if folds else number
        sets.setdefault(key, []).append(outcome)
    return [_folded_row(s) if len(s) > 1 else _row(s[0]) for s in sets.values()]


def table_of(run: Run, folded: Collection[str] = ()) -> str:
    """A row for each case, but in the `folded` groups one for each operation."""
    titles = [
        "Case",
        "quern, us",
        "Fastest peer",
        "Peer, us",
        "Speedup",
        "Target",
        "Of a copy's",
        "Error ratio",
        "Met",
    ]
    rule = ["---", "--:", "---", "--:", "--:", "--:", "--:", "--:", "---"]
    rows = [titles, rule, *_rows(run, folded)]
    for column in map(titles.index, ["Error ratio", "Of a copy's"]):
        if not any(row[column] for row in rows[2:]):
            rows = [[*row[:column], *row[column + 1 :]] for row in rows]
    by_bandwidth = sum(outcome.passes_by_bandwidth for outcome in run.outcomes)
    met = sum(outcome.passes for outcome in run.outcomes)
    summary = (
        f"{run.hardware}; {run.software}. {met} of {len(run.outcomes)} cases meet their target."
    )
    if by_bandwidth:
        summary += (
            f" That counts {by_bandwidth} below the speedup but at {PASSING_COPY_SHARE:.0%} or more"
            " of a copy's bandwidth."
        )
    return "\n".join([summary, "", *(f"| {' | '.join(row)} |" for row in rows)])


def worst_of(run: Run, count: int = 25) -> str:
    """How the speedups are spread, and a table of the lowest. A case that has none comes first."""
    outcomes = sorted(run.outcomes, key=lambda outcome: outcome.speedup or 0)
    speedups = [outcome.speedup for outcome in outcomes if outcome.speedup]
    table = table_of(replace(run, outcomes=outcomes[:count])).partition("\n")[2]
    summary = (
        f"{run.hardware}; {run.software}. {len(speedups)} of {len(outcomes)} cases were timed."
    )
    if speedups:
        under = [sum(speedup < bound for speedup in speedups) for bound in (0.9, 0.7)]
        summary += (
            f" Their geometric mean is {speedup_text(geometric_mean(speedups))};"
            f" {under[0]} are under 0.9, and {under[1]} under 0.7."
        )
    return f"{summary}\n{table}"
