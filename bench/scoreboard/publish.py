"""Rewrites the docs' tables and chart from the runs kept in docs/scoreboard/."""

import re
from pathlib import Path

from bench.scoreboard.results import Run
from bench.scoreboard.table import table_of

DOCS = Path(__file__).resolve().parents[2] / "docs"

_MARKED = re.compile(r"(<!-- scoreboard: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _run_named(name: str) -> Run:
    return Run.load(DOCS / "scoreboard" / name)


def with_tables(page: str) -> str:
    """The page with the table of the named run after each `<!-- scoreboard: NAME -->`."""
    return _MARKED.sub(lambda mark: f"{mark[1]}{table_of(_run_named(mark[2]))}\n{mark[3]}", page)


def publish() -> None:
    from bench.scoreboard.chart import save_chart  # only this needs matplotlib

    path = DOCS / "performance.md"
    page = with_tables(path.read_text())
    runs = [_run_named(mark[2]) for mark in _MARKED.finditer(page)]
    save_chart(runs, DOCS / "scoreboard" / "speedup.png")
    path.write_text(page)
