"""The scoreboard's plumbing, at sizes whose times mean nothing."""

import pytest

import quern
from bench.scoreboard import publish
from bench.scoreboard.__main__ import main
from bench.scoreboard.cases import listed_cases, unlisted_case
from bench.scoreboard.chart import save_chart
from bench.scoreboard.results import Outcome, Run
from bench.scoreboard.table import table_of

CASES = {
    "matmul f64 m5 n6 k7 LayoutLeft": {"quern", "eager"},
    "attention f32 b3 h4/2 q100 k100 d8 causal": {"quern", "flash", "unfused"},
    "softmax bf16 3x5x7 dim=1": {"quern", "eager", "compile"},
}


def run_on_host(tmp_path, *arguments):
    path = tmp_path / "run.json"
    return main(["--device=cpu", f"--json={path}", *arguments]), Run.load(path)


def test_a_run_times_every_contender_and_draws(tmp_path):
    status, run = run_on_host(tmp_path, *(f"--case={case}" for case in CASES))
    assert status == 0
    assert {outcome.case: set(outcome.microseconds) for outcome in run.outcomes} == CASES
    save_chart([run], tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "wrong", [lambda a, b, c: c, lambda a, b, c: a @ b * 1.0003], ids=["unwritten", "as in TF32"]
)
def test_a_wrong_result_is_not_timed_and_fails_the_run(tmp_path, monkeypatch, wrong):
    monkeypatch.setattr(quern, "matmul", wrong)
    status, run = run_on_host(tmp_path, "--case=matmul f32 m5 n6 k7")
    assert status == 1
    assert list(run.outcomes[0].microseconds) == ["eager"]
    assert "wrong" in table_of(run)


def test_a_filter_selects_cases(tmp_path):
    _, run = run_on_host(tmp_path, "--filter=m1 n11008|layer_norm")
    assert [outcome.case for outcome in run.outcomes] == ["matmul f32 m1 n11008 k4096"]
    assert run.missing == ["layer_norm f32 4096x768"]


@pytest.mark.parametrize("argument", ["--filter=nothing", "--filter=(", "--case=softmax f32"])
def test_bad_arguments_write_nothing(tmp_path, argument):
    with pytest.raises(SystemExit):
        run_on_host(tmp_path, argument)
    assert not list(tmp_path.iterdir())


def test_the_speedup_is_over_the_fastest_peer():
    outcome = Outcome("case", "group", 0.8, {"quern": 4, "eager": 9, "triton/2 warps": 3}, {})
    assert "| case | 4.0 | triton | 3.0 | 0.75 | 0.80 | no |" in table_of(
        Run("", "", [outcome], [])
    )


def test_a_win_without_the_peer_to_beat_does_not_count():
    outcome = Outcome(
        "case", "group", 1, {"quern": 4, "eager": 9}, {"compile": "failed"}, "compile"
    )
    assert not outcome.meets_target
    assert "unknown: compile was not timed" in table_of(Run("", "", [outcome], []))


def test_every_listed_case_follows_the_notation():
    for case in listed_cases("cuda") + listed_cases("cpu"):
        assert case.exists == hasattr(quern, case.operation)
        assert not case.exists or unlisted_case(case.name).numbers


def test_the_docs_show_the_kept_runs():
    page = (publish.DOCS / "performance.md").read_text()
    assert page.count("<!-- scoreboard:") == 2
    assert publish.with_tables(page) == page
