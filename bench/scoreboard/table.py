"""A run as a Markdown table."""

from bench.scoreboard.results import Outcome, Run


def speedup_text(speedup: float) -> str:
    return f"{speedup:.2f}" if speedup >= 0.1 else f"{speedup:.2g}"


def peer_text(peer: str) -> str:
    return peer.partition("/")[0]


def _row(outcome: Outcome) -> list[str]:
    peer, ours = outcome.fastest_peer, outcome.microseconds.get("quern")
    verdict = "yes" if outcome.meets_target else "no"
    if outcome.lacks_expected_peer:
        verdict = f"unknown: {outcome.expected_peer} was not timed"
    return [
        outcome.case,
        outcome.excluded["quern"] if ours is None else f"{ours:.1f}",
        "none" if peer is None else peer_text(peer),
        "" if peer is None else f"{outcome.microseconds[peer]:.1f}",
        "" if outcome.speedup is None else speedup_text(outcome.speedup),
        f"{outcome.required_speedup:.2f}",
        verdict,
    ]


def table_of(run: Run) -> str:
    titles = ["Case", "quern, us", "Fastest peer", "Peer, us", "Speedup", "Target", "Met"]
    rule = ["---", "--:", "---", "--:", "--:", "--:", "---"]
    rows = [titles, rule, *map(_row, run.outcomes)]
    met = sum(outcome.meets_target for outcome in run.outcomes)
    summary = (
        f"{run.hardware}; {run.software}. {met} of {len(run.outcomes)} cases meet their target."
    )
    if run.missing:
        operations = sorted({case.split()[0] for case in run.missing})
        summary += f" Not timed, as quern lacks them: {', '.join(operations)}."
    return "\n".join([summary, "", *(f"| {' | '.join(row)} |" for row in rows)])
