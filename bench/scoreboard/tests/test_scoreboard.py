"""The scoreboard's plumbing, at sizes whose times mean nothing."""

import subprocess
import sys

import pytest
import torch

import quern
from bench.scoreboard import __main__ as command_line
from bench.scoreboard import attention_peers, publish, timing
from bench.scoreboard.__main__ import main
from bench.scoreboard.attention_rule import Band
from bench.scoreboard.cases import listed_cases, unlisted_case
from bench.scoreboard.chart import save_chart
from bench.scoreboard.families import families_of, headline_of
from bench.scoreboard.results import Outcome, Run
from bench.scoreboard.table import table_of
from bench.scoreboard.workloads import workload_of

CASES = {
    "matmul f64 m5 n6 k7 LayoutLeft": {"quern", "eager"},
    "attention f32 b3 h4/2 q100 k100 d8 causal": {"quern", "flash", "unfused"},
    "softmax bf16 3x50x70 dim=1 mask=50x70 dropout=0.25": {"quern", "eager", "compile"},
    "rms_norm f32 5x33 residual": {"quern", "eager", "compile"},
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
    "wrong",
    [lambda a, b, c, **_: c, lambda a, b, c, **_: a @ b * 1.0003],
    ids=["unwritten", "as in TF32"],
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
        "axpby f32 5x3 x=5x1 LayoutLeft",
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


SDPA = {"quern", "flash", "unfused"}
BOTH_WAYS = {"quern", "flash", "flash/folded", "unfused/folded"}
OPTIONS = {
    "matmul f32 m5 n6 k7 bias relu": {"quern", "eager", "eager/epilogue"},
    "matmul f64 m5 n6 k7 gelu major=crc": {"quern", "eager", "eager/epilogue"},
    "matmul bf16 m5 n6 k7 bias LayoutLeft": {"quern", "eager"},
    "matmul f32 b3 m5 n6 k7 tf32": {"quern", "eager"},
    "matmul f32 b3 m5 n6 k7 silu bias": {"quern", "eager", "compile"},
    "attention f32 b3 h4/2 q100 k120 d8 window=9,4 order=blhd": SDPA,
    "attention f32 b3 h4/2 q100 k120 d8 window=9 causal": BOTH_WAYS,
    "attention f32 b3 h2/2 q100 k120 d8 bias=2x100x120 LayoutLeft": SDPA,
    "attention bf16 b3 h2/2 q100 k120 d8 causal mask=3x1x1x120 bias=120": BOTH_WAYS,
    "attention f32 b3 h2/2 q100 k120 d8 LayoutLeft peer=contiguous": {"quern", "contiguous"},
    "attention f32 b3 h2/2 q100 k120 d12/8 peer=unfused": {"quern", "unfused"},
    "attention_varlen f32 b5 h4/2 d8 lengths=1..120": SDPA,
    "attention_varlen f32 b5 h4/2 d8 lengths=15..60 bias": SDPA,
    "attention_varlen f64 b5 h2/2 d8 lengths=90..120 causal": SDPA,
    "attention_varlen f32 b5 h2/2 d8 lengths=1..120 window=3,3": SDPA,
    "attention_cached f32 b5 h4/2 q2 k40 d8 page=3 long=2x70": {"quern", "contiguous", "even"},
    "attention_cached bf16 b5 h4/2 q1 k40 d8 page=16 peer=contiguous": {"quern", "contiguous"},
}


@pytest.mark.parametrize("case", OPTIONS)
def test_all_contenders_agree_on_the_options(tmp_path, no_compiler, case):
    _, run = run_on_host(tmp_path, f"--case={case}")
    assert run.outcomes[0].excluded == {}
    assert set(run.outcomes[0].microseconds) == OPTIONS[case]


def calls_of(monkeypatch, operation):
    """Gets the tensors and the options of each call."""
    right, calls = getattr(quern, operation), []

    def recorded(*tensors, **options):
        calls.append((tensors, options))
        return right(*tensors, **options)

    monkeypatch.setattr(quern, operation, recorded)
    return calls


@pytest.mark.parametrize(
    ("option", "strides"), [("order=blhd", (120, 8, 24, 1)), ("LayoutLeft", (1, 2, 6, 30))]
)
def test_a_memory_order_is_set_against_the_contiguous_one(tmp_path, monkeypatch, option, strides):
    calls = calls_of(monkeypatch, "attention")
    run_on_host(tmp_path, f"--case=attention f32 b2 h3/3 q5 k5 d8 {option} peer=contiguous")
    seen = [{t.stride() for t in [*tensors, options["out"]]} for tensors, options in calls]
    assert seen == [{strides}, {(120, 40, 8, 1)}] * (2 + timing.ROUNDS)


def test_pages_are_shuffled_and_set_against_a_contiguous_cache(tmp_path, monkeypatch):
    paged, dense = calls_of(monkeypatch, "attention_paged"), calls_of(monkeypatch, "attention")
    run_on_host(tmp_path, "--case=attention_cached f32 b3 h4/2 q1 k64 d8 page=16 peer=contiguous")
    _, pages, _, table, lengths = paged[-1][0]
    numbers = table.flatten().tolist()
    assert pages.shape == (12, 2, 16, 8) and lengths.tolist() == [64] * 3
    assert numbers != sorted(numbers) == list(range(12))
    assert dense[-1][0][1].shape == (3, 2, 64, 8)


def test_unequal_lengths_are_set_against_even_ones_of_the_same_total(tmp_path, monkeypatch):
    calls = calls_of(monkeypatch, "attention")
    run_on_host(tmp_path, "--case=attention_cached f32 b16 h1/1 q1 k64 d8 long=2x400 peer=even")
    (_, unequal), (even, options) = calls[:2]
    *short, first, second = sorted(unequal["kv_lengths"].tolist())
    assert max(short) < 100 and 388 <= first <= second <= 400
    assert sum(short) + first + second == 16 * 64
    assert even[1].shape == (16, 1, 64, 8) and options["kv_lengths"] is None


def test_a_matmul_case_gets_its_strides_and_options(tmp_path, monkeypatch):
    calls = calls_of(monkeypatch, "matmul")
    run_on_host(tmp_path, "--case=matmul f32 b2 m5 n6 k7 major=crc tf32 gelu_tanh")
    tensors, options = calls[-1]
    assert [t.stride() for t in tensors] == [(35, 1, 5), (42, 6, 1), (30, 1, 5)]
    assert options == {"bias": None, "activation": "gelu_tanh", "precision": "tf32"}


@pytest.mark.parametrize("option", ["", "tf32"])
def test_a_peer_may_use_tf32_only_where_quern_may(monkeypatch, option):
    settings = torch.backends.cuda.matmul
    monkeypatch.setattr(torch, "matmul", lambda a, b, out: settings.allow_tf32)
    work = workload_of(unlisted_case(f"matmul f32 m1 n1 k1 {option}"), "cpu")
    assert work.contenders["eager"](None, None, None) == (option == "tf32")
    assert not settings.allow_tf32


def test_a_schedule_is_forced_for_the_call_alone():
    """Two schedules sum in different orders, which shows in the last bits."""
    x = torch.randn(3000, 200, generator=torch.Generator().manual_seed(0))
    chosen = quern.softmax(x, 0)
    work = workload_of(unlisted_case("softmax f32 3000x200 dim=0 schedule=split"), "cpu")
    assert not torch.equal(work.contenders["quern"](x, torch.empty_like(x)), chosen)
    assert torch.equal(quern.softmax(x, 0), chosen)


@pytest.mark.parametrize(
    ("p", "gain", "reason"),
    [(0.2, 1, None), (0, 1, "variance"), (0.5, 1, "variance"), (0.2, 0.8, "mean")],
    ids=["right", "no dropout", "another rate", "not rescaled"],
)
def test_wrong_attention_dropout_is_caught(tmp_path, monkeypatch, p, gain, reason):
    right = quern.attention

    def changed(*tensors, dropout, **options):
        return right(*tensors, dropout=quern.Dropout(p, 0), **options) * gain

    monkeypatch.setattr(quern, "attention", changed)
    case = "attention f32 b2 h128/128 q1 k64 d16 dropout=0.2"
    (outcome,) = run_on_host(tmp_path, f"--case={case}")[1].outcomes
    assert "unfused" in outcome.microseconds
    assert outcome.excluded.get("quern") == (reason and f"wrong: not the {reason} of this dropout")


@pytest.mark.parametrize(("gain", "verdict"), [(1, "yes"), (1.01, "no, for its error")])
def test_16_bit_attention_is_held_to_pytorchs_error(tmp_path, monkeypatch, gain, verdict):
    right = quern.attention
    monkeypatch.setattr(quern, "attention", lambda *t, **options: right(*t, **options) * gain)
    _, run = run_on_host(tmp_path, "--case=attention bf16 b2 h4/4 q9 k70 d16 peer=contiguous")
    (outcome,) = run.outcomes
    assert set(outcome.errors) == {"quern", "flash"}
    assert set(outcome.microseconds) == {"quern", "contiguous"}
    outcome.required_speedup = 0
    ratio = outcome.errors["quern"] / outcome.errors["flash"]
    assert table_of(run).endswith(f"| 0.00 | {ratio:.2f} | {verdict} |")


def test_the_error_is_held_against_the_most_accurate_peer():
    errors = {"quern": 3, "flash": 6, "cudnn": 2}
    assert Outcome("case", "group", 1, {}, {}, errors=errors).error_ratio == 1.5


def test_the_gpu_kernels_are_called_as_pytorch_declares_them():
    """On the meta device, which checks the arguments and gives the result's shape."""
    band, dense = Band(False, 3), torch.ones(2, 4, 9, 8, dtype=torch.half, device="meta")
    assert attention_peers.windowed_flash(band, 0.1)(*[dense] * 4).shape == dense.shape
    packed, offsets = dense[0].transpose(0, 1), torch.ones(3, dtype=torch.int32, device="meta")
    peers = attention_peers.packed_peers(Band(True), offsets, 5)
    for name in ("flash/packed", "efficient/packed"):  # cuDNN's has no kernel for this device
        assert peers[name](*[packed] * 4).shape == packed.shape


def test_an_unwritten_sum_is_caught(tmp_path, monkeypatch, no_compiler):
    right = quern.rms_norm
    monkeypatch.setattr(quern, "rms_norm", lambda *tensors, sum, **rest: right(*tensors, **rest))
    _, run = run_on_host(tmp_path, "--case=rms_norm f32 5x33 residual")
    assert run.outcomes[0].excluded["quern"].startswith("wrong")


def test_the_run_outlasts_a_failing_case_and_a_failing_contender(tmp_path, monkeypatch):
    def broken(*tensors, **options):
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


def test_an_update_times_only_the_chosen_cases(tmp_path):
    kept, renewed, new = (f"matmul f32 m{rows} n3 k4" for rows in (2, 3, 4))
    _, run = run_on_host(tmp_path, f"--case={kept}", f"--case={renewed}")
    for outcome in run.outcomes:
        outcome.microseconds["quern"] = -1
    run.save(tmp_path / "run.json")
    _, run = run_on_host(tmp_path, "--update", f"--case={renewed}", f"--case={new}")
    timed = [(outcome.case, outcome.microseconds["quern"] > 0) for outcome in run.outcomes]
    assert timed == [(kept, False), (renewed, True), (new, True)]


def test_a_filter_selects_cases(tmp_path, no_compiler):
    _, run = run_on_host(tmp_path, "--filter=f32 1024x1024|^layer_norm")
    names = [outcome.case for outcome in run.outcomes]
    assert names == ["softmax f32 1024x1024 dim=-1", "layer_norm f32 4096x768"]


@pytest.mark.parametrize(
    "argument",
    [
        "--filter=nothing",
        "--filter=(",
        "--random=0",
        "--case=softmax f32",
        "--case=matmul f32 m5 n6 k7 causal",
        "--case=matmul f32 m5 n6 k7 relu silu",
        "--case=matmul f32 m5 n6 k7bias",
    ],
)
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
    ("copy", "excluded", "ending"),
    [
        (6.1, {}, "91% | yes, by bandwidth |"),
        (5.9, {}, "89% | no |"),
        (6.1, {"copy/other": "failed"}, "1.50 | no |"),
    ],
)
def test_a_case_near_a_copys_bandwidth_passes(copy, excluded, ending):
    times, copies = {"quern": 10, "compile": 11}, {"copy/torch": 9, "copy/triton": copy}
    outcome = Outcome("axpby", "group", 1.5, times, excluded, "compile", copies, traffic=1.5)
    table = table_of(Run("", "", [outcome]))
    assert "| axpby | 10.0 | compile | 11.0 | 1.10 |" in table
    assert table.endswith(ending)
    assert f"{int('yes' in ending)} of 1 cases" in table


@pytest.mark.parametrize(
    ("peer", "copy", "ending"),
    [(10, 8.6, "86% | yes |"), (10, 8.4, "84% | no, for its bandwidth |"), (9, 9.9, "99% | no |")],
)
def test_a_required_bandwidth_comes_on_top_of_the_speedup(peer, copy, ending):
    outcome = Outcome("sum", "group", 0.97, {"quern": 10, "compile": peer}, {})
    outcome.copy_microseconds, outcome.required_copy_share = {"copy/torch": copy}, 0.85
    assert table_of(Run("", "", [outcome])).endswith(f"| 0.97 and 85% | {ending}")


def test_every_listed_case_follows_the_notation():
    for case in listed_cases("cuda") + listed_cases("cpu"):
        assert unlisted_case(case.name).numbers


def run_with(speedups, group="group"):
    outcomes = [
        Outcome(case, group, 0.8, {"quern": 10, "eager": 10 * speedup}, {})
        for case, speedup in speedups.items()
    ]
    return Run("GPU", "", outcomes)


def test_a_folded_group_shows_its_slowest_case_and_its_failures():
    run = run_with({"axpby f32 1": 2, "axpby f32 2": 0.5, "transpose f32 2x2": 1}, "many")
    run.outcomes.append(Outcome("axpby f32 3", "many", 0.8, {"eager": 1}, {"quern": "wrong"}))
    assert table_of(run, folded=["many"]).splitlines()[4:] == [
        "| axpby f32 2, the slowest of 2 | 10.0 | eager | 5.0 | 0.50 to 2.00 | 0.80 | 1 of 2 |",
        "| transpose f32 2x2 | 10.0 | eager | 10.0 | 1.00 | 0.80 | yes |",
        "| axpby f32 3 | wrong | eager | 1.0 |  | 0.80 | no |",
    ]


def test_a_mark_names_the_groups_to_fold():
    page = publish.with_figures("<!-- scoreboard: gpu.json fold fused decode -->\n<!-- end -->")
    assert "the slowest of" in page and publish.with_figures(page) == page


def test_the_headline_spans_the_open_cases():
    run = run_with(
        {
            "layer_norm f32 4x4": 0.5,
            "rms_norm bf16 4x4": 3,
            "rms_norm bf16 4x4 peer=eager": 9,
            "attention bf16 b1 h32/8 q1 k99 d8": 1,
            "attention bf16 b1 h1/1 q99 k99 d8": 2,
        }
    )
    assert headline_of([run, run_with({"rms_norm f32 4x4": 4})]).splitlines()[2:] == [
        "| norms | 0.50 to 3.00 | 4.00 |",
        "| decode attention | 1.00 |  |",
        "| 16-bit attention | 2.00 |  |",
    ]
    assert families_of(run)[0].slowest == "layer_norm f32 4x4"


def test_the_docs_show_the_kept_runs():
    assert {path.name for path in publish.DOCS.glob("scoreboard/*.json")} == set(publish.RUNS)
    performance, readme = (path.read_text() for path in publish.PAGES)
    assert performance.count("<!-- scoreboard:") == len(publish.RUNS)
    assert "<!-- scoreboard: headline -->" in readme
    assert publish.with_figures(performance) == performance
    assert publish.with_figures(readme) == readme


def test_the_docs_stay_short():
    assert len(publish.PAGES[0].read_text().splitlines()) <= 250
    png = (publish.DOCS / "scoreboard" / "speedup.png").read_bytes()
    height = int.from_bytes(png[20:24], "big")
    assert height <= 720
