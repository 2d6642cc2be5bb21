"""A run as a Markdown table."""

from bench.scoreboard.results import PASSING_COPY_SHARE, Outcome, Run, peer_of


def speedup_text(speedup: float) -> str:
    return f"{speedup:.2f}" if speedup >= 0.1 else f"{speedup:.2g}"


def _verdict(run: Run, outcome: Outcome) -> str:
    if run.passes_by_bandwidth(outcome):
        return "yes, by bandwidth"
    if not outcome.is_accurate:
        return "no, for its error"
    if outcome.lacks_expected_peer:
        return f"unknown: {outcome.expected_peer} was not timed"
    return "yes" if outcome.meets_target else "no"


def _row(run: Run, outcome: Outcome) -> list[str]:
    peer, ours = outcome.fastest_peer, outcome.microseconds.get("quern")
    return [
        outcome.case,
        outcome.excluded["quern"] if ours is None else f"{ours:.1f}",
        "none" if peer is None else peer_of(peer),
        "" if peer is None else f"{outcome.microseconds[peer]:.1f}",
        "" if outcome.speedup is None else speedup_text(outcome.speedup),
        f"{outcome.required_speedup:.2f}",
        "" if outcome.copy_share is None else f"{outcome.copy_share:.0%}",
        "" if outcome.error_ratio is None else f"{outcome.error_ratio:.2f}",
        _verdict(run, outcome),
    ]


def table_of(run: Run) -> str:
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
    rows = [titles, rule, *(_row(run, outcome) for outcome in run.outcomes)]
    for column in map(titles.index, ["Error ratio", "Of a copy's"]):
        if not any(row[column] for row in rows[2:]):
            rows = [[*row[:column], *row[column + 1 :]] for row in rows]
    by_bandwidth = sum(map(run.passes_by_bandwidth, run.outcomes))
    met = by_bandwidth + sum(outcome.meets_target for outcome in run.outcomes)
    summary = (
        f"{run.hardware}; {run.software}. {met} of {len(run.outcomes)} cases meet their target."
    )
    if by_bandwidth:
        summary += (
            f" That counts {by_bandwidth} below the speedup but at {PASSING_COPY_SHARE:.0%} or more"
            " of a copy's bandwidth."
        )
    return "\n".join([summary, "", *(f"| {' | '.join(row)} |" for row in rows)])
