"""The scoreboard's plumbing, at sizes whose times mean nothing."""

import subprocess
import sys

import pytest
import torch

import quern
from bench.scoreboard import __main__ as command_line
from bench.scoreboard import publish
from bench.scoreboard.__main__ import main
from bench.scoreboard.cases import listed_cases, unlisted_case
from bench.scoreboard.chart import save_chart
from bench.scoreboard.results import Outcome, Run
from bench.scoreboard.table import table_of

CASES = {
    "matmul f64 m5 n6 k7 LayoutLeft": {"quern", "eager"},
    "attention f32 b3 h4/2 q100 k100 d8 causal": {"quern", "flash", "unfused"},
    "softmax bf16 3x50x70 dim=1 mask=50x70 dropout=0.25": {"quern", "eager", "compile"},
    "rms_norm f32 5x33 residual": {"quern", "eager", "compile"},
}


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)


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


@pytest.mark.parametrize(
    "case",
    [
        "softmax f16 4x9 dim=0 LayoutLeft",
        "softmax f32 40x90 dim=-1 dropout=0.5",
        "log_softmax f32 3x4x9 dim=-1",
        "log_softmax bf16 3x4x2 dim=-1 mask=3x1x2 LayoutLeft",
        "layer_norm bf16 2x5x33",
        "layer_norm f64 5x33 residual LayoutLeft",
        "rms_norm f16 5x33",
        "transpose f32 2x5x3",
        "permute bf16 2x3x4x5 order=0,2,3,1",
    ],
)
def test_all_contenders_agree(tmp_path, no_compiler, case):
    _, run = run_on_host(tmp_path, f"--case={case}")
    assert run.outcomes[0].excluded == {}
    assert len(run.outcomes[0].microseconds) == 3


@pytest.mark.parametrize(
    ("p", "gain", "obeys_mask", "reason"),
    [
        (0, 1 / 0.9, True, "drops 0 "),
        (0.15, 0.85 / 0.9, True, "drops 0.1"),
        (0.1, 0.9, True, "relative error"),
        (0.1, 1, False, "relative error"),
    ],
    ids=["no dropout", "another rate", "not rescaled", "no mask"],
)
def test_wrong_dropout_is_caught(tmp_path, monkeypatch, no_compiler, p, gain, obeys_mask, reason):
    def wrong(x, dim, y, mask, dropout):
        scores = x.masked_fill(~mask, -torch.inf) if obeys_mask else x
        return torch.nn.functional.dropout(scores.softmax(dim), p) * gain

    monkeypatch.setattr(quern, "softmax", wrong)
    _, run = run_on_host(tmp_path, "--case=softmax f32 400x500 dim=-1 mask=500 dropout=0.1")
    assert list(run.outcomes[0].excluded) == ["quern"]
    assert reason in run.outcomes[0].excluded["quern"]


def test_an_unwritten_sum_is_caught(tmp_path, monkeypatch, no_compiler):
    right = quern.rms_norm
    monkeypatch.setattr(quern, "rms_norm", lambda *tensors, sum, **rest: right(*tensors, **rest))
    _, run = run_on_host(tmp_path, "--case=rms_norm f32 5x33 residual")
    assert run.outcomes[0].excluded["quern"].startswith("wrong")


def test_the_run_outlasts_a_failing_case_and_a_failing_contender(tmp_path, monkeypatch):
    def broken(*_):
        raise KeyError

    monkeypatch.setattr(quern, "matmul", broken)
    cases = ["softmax f32 4x4 dim=5", "matmul f32 m5 n6 k7"]
    status, run = run_on_host(tmp_path, *(f"--case={case}" for case in cases))
    assert status == 1
    assert [list(outcome.microseconds) for outcome in run.outcomes] == [[], ["eager"]]
    assert table_of(run).count("cannot run") == 2


def test_a_new_process_goes_on_after_the_device_is_lost(tmp_path):
    script = (
        f"import {command_line.__name__} as command_line\n"
        "command_line._is_usable = lambda device: False\n"
        "command_line.main()"
    )
    cases, path = ["matmul f32 m5 n6 k7", "matmul f32 m2 n3 k4"], tmp_path / "run.json"
    arguments = ["--device=cpu", f"--json={path}", *(f"--case={case}" for case in cases)]
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=publish.DOCS.parent, check=True)
    assert [outcome.case for outcome in Run.load(path).outcomes] == cases


def test_a_filter_selects_cases(tmp_path, no_compiler):
    _, run = run_on_host(tmp_path, "--filter=f32 1024x1024|layer_norm")
    names = [outcome.case for outcome in run.outcomes]
    assert names == ["softmax f32 1024x1024 dim=-1", "layer_norm f32 4096x768"]


@pytest.mark.parametrize("argument", ["--filter=nothing", "--filter=(", "--case=softmax f32"])
def test_bad_arguments_write_nothing(tmp_path, argument):
    with pytest.raises(SystemExit):
        run_on_host(tmp_path, argument)
    assert not list(tmp_path.iterdir())


def test_the_speedup_is_over_the_fastest_peer():
    outcome = Outcome("case", "group", 0.8, {"quern": 4, "eager": 9, "triton/2 warps": 3}, {})
    assert "| case | 4.0 | triton | 3.0 | 0.75 | 0.80 | no |" in table_of(Run("", "", [outcome]))


def test_a_win_without_the_peer_to_beat_does_not_count():
    outcome = Outcome(
        "case", "group", 1, {"quern": 4, "eager": 9}, {"compile": "failed"}, "compile"
    )
    assert not outcome.meets_target
    assert "unknown: compile was not timed" in table_of(Run("", "", [outcome]))


@pytest.mark.parametrize(
    ("hardware", "group", "copy", "excluded", "ending"),
    [
        ("NVIDIA H100 80GB HBM3", "bandwidth", 6, {}, "90% | yes, by bandwidth |"),
        ("NVIDIA H100 80GB HBM3", "bandwidth", 5.6, {}, "84% | no |"),
        ("NVIDIA H100 80GB HBM3", "bandwidth", 6, {"copy/other": "failed"}, "1.50 | no |"),
        ("NVIDIA H100 80GB HBM3", "fused", 6, {}, "90% | no |"),
        ("NVIDIA H200", "bandwidth", 6, {}, "90% | no |"),
    ],
)
def test_only_on_an_h100_does_bandwidth_pass(hardware, group, copy, excluded, ending):
    times, copies = {"quern": 10, "compile": 11}, {"copy/torch": 9, "copy/triton": copy}
    outcome = Outcome("axpby", group, 1.5, times, excluded, "compile", copies, traffic=1.5)
    table = table_of(Run(hardware, "", [outcome]))
    assert "| axpby | 10.0 | compile | 11.0 | 1.10 |" in table
    assert table.endswith(ending)
    assert f"{int('yes' in ending)} of 1 cases" in table


def test_every_listed_case_follows_the_notation():
    for case in listed_cases("cuda") + listed_cases("cpu"):
        assert unlisted_case(case.name).numbers


def test_the_docs_show_the_kept_runs():
    page = (publish.DOCS / "performance.md").read_text()
    assert page.count("<!-- scoreboard:") == 2
    assert publish.with_tables(page) == page
