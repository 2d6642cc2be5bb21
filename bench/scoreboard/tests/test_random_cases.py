"""The mode that draws its cases."""

import pytest
import torch

from bench.scoreboard import random_cases as module
from bench.scoreboard.__main__ import main
from bench.scoreboard.cases import unlisted_case
from bench.scoreboard.random_cases import random_cases
from bench.scoreboard.results import Outcome, Run
from bench.scoreboard.table import worst_of


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_the_cases_follow_the_notation_and_the_seed(device):
    cases = random_cases(400, 3, device)
    assert len({unlisted_case(case.name).name for case in cases}) == 400
    assert cases[:50] == random_cases(50, 3, device) != random_cases(50, 4, device)
    assert len({case.operation for case in cases}) == 8
    assert len({(case.type, case.layout_left) for case in cases}) == 8


def test_every_drawn_case_is_timed_beside_a_peer(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    monkeypatch.setitem(module._LIMITS, "cpu", module._Limits(1, 1 << 13, 1 << 17))
    assert main(["--device=cpu", f"--json={tmp_path / 'run.json'}", "--random=60"]) == 0
    assert "60 of 60 cases were timed" in capsys.readouterr().out


def test_the_worst_come_first():
    times = {"a": 20, "b": 5, "c": 8, "d": 80}
    outcomes = [Outcome(name, "", 0.9, {"quern": 10, "eager": times[name]}, {}) for name in times]
    outcomes.append(Outcome("e", "", 0.9, {"eager": 1}, {"quern": "wrong"}))
    summary, _, _, _, *rows = worst_of(Run("GPU", "quern", outcomes), 3).splitlines()
    assert summary.endswith(
        "4 of 5 cases were timed. Their geometric mean is 1.59; 2 are under 0.9, and 1 under 0.7."
    )
    assert [row[2] for row in rows] == ["e", "b", "c"]
