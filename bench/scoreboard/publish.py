"""Rewrites the docs' tables, the README's headline and the chart from the runs in docs/scoreboard/.

A page gets its text between one of these marks and the next `<!-- end -->`:

    <!-- scoreboard: headline -->
    <!-- scoreboard: gpu.json -->                    that run's table
    <!-- scoreboard: gpu.json fold decode fused -->  with one row for each operation of those groups
"""

import re
from pathlib import Path

from bench.scoreboard.families import headline_of
from bench.scoreboard.results import Run
from bench.scoreboard.table import table_of

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGES = (DOCS / "performance.md", DOCS.parent / "README.md")
RUNS = ("gpu.json", "host.json")

_MARKED = re.compile(
    r"(?P<mark><!-- scoreboard: (?P<name>\S+)( fold (?P<groups>[^>]+))? -->\n).*?<!-- end -->",
    re.DOTALL,
)


def _kept_runs() -> dict[str, Run]:
    return {name: Run.load(DOCS / "scoreboard" / name) for name in RUNS}


def with_figures(page: str) -> str:
    """The page with new text after each mark."""
    runs = _kept_runs()

    def filled(found: re.Match[str]) -> str:
        if found["name"] == "headline":
            text = headline_of(list(runs.values()))
        else:
            text = table_of(runs[found["name"]], folded=(found["groups"] or "").split())
        return f"{found['mark']}{text}\n<!-- end -->"

    return _MARKED.sub(filled, page)


def publish() -> None:
    from bench.scoreboard.chart import save_chart  # only this needs matplotlib

    pages = {path: with_figures(path.read_text()) for path in PAGES}
    save_chart(list(_kept_runs().values()), DOCS / "scoreboard" / "speedup.png")
    for path, page in pages.items():
        path.write_text(page)
