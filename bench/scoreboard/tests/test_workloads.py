"""The workloads of the elementwise operations, of indexing and of the reductions."""

import math

import pytest
import torch

import quern
from bench.scoreboard import contest
from bench.scoreboard.cases import listed_cases, unlisted_case
from bench.scoreboard.contest import run_case
from bench.scoreboard.elementwise import ACTIVATIONS
from bench.scoreboard.workload import DTYPES
from bench.scoreboard.workloads import workload_of

pytestmark = pytest.mark.usefixtures("no_compiler")

CASES = {
    "copy f32 5x33 to=bf16": None,
    "copy f16 5x33 to=f64 major=cr": None,
    **{f"activate f32 5x33 {name}": None for name in ACTIVATIONS},
    "gate bf16 5x33 silu halves LayoutLeft": None,
    "gate f64 5x33 gelu": None,
    "rope f64 b2 t999 h3 d8": None,
    "rope f32 b2 t9 h3 d8 interleaved heads=outer": "eager/complex",
    "rope bf16 b2 t9 h3 d8 interleaved LayoutLeft": None,
    "gather bf16 9x5 indices=20": None,
    "gather f32 9x5 indices=20 LayoutLeft": "eager/transposed",
    "scatter_add f32 9x5 indices=200 equal=0.9": None,
    "scatter_add bf16 9x5 indices=20 LayoutLeft": "eager/transposed",
    "sum bf16 5x33 dim=-1": None,
    "mean f64 3x5x33 dim=1 LayoutLeft": None,
    "max f32 5x33 dim=0": None,
    "argmax bf16 5x999 dim=-1": None,
    "cross_entropy bf16 5x33": "eager/scratch",
    "cross_entropy f64 5x33 LayoutLeft": "eager/scratch",
}


def tensors_of(name):
    case = unlisted_case(name)
    work = workload_of(case, "cpu")
    return work, contest._make_ring(work, DTYPES[case.type], "cpu")[0]


@pytest.mark.parametrize("peers_of", ["cpu", "cuda"])
@pytest.mark.parametrize("name", CASES)
def test_all_contenders_agree(monkeypatch, name, peers_of):
    monkeypatch.setattr(contest, "workload_of", lambda case, _: workload_of(case, peers_of))
    outcome = run_case(unlisted_case(name), "cpu")
    assert outcome.excluded == {}
    assert set(outcome.microseconds) == {"quern", "eager", "compile", CASES[name]} - {None}


def test_one_wrong_position_is_caught(monkeypatch):
    def wrong(x, dim, out):
        torch.argmax(x, dim, out=out)[-1] += 1
        return out

    monkeypatch.setattr(quern, "argmax", wrong)
    outcome = run_case(unlisted_case("argmax f32 999x999 dim=-1"), "cpu")
    assert outcome.excluded["quern"].startswith("wrong")


def test_a_copy_gets_its_types_and_layouts():
    _, (x, y) = tensors_of("copy f32 5x3 to=bf16 major=rc")
    assert (x.dtype, x.stride()) == (torch.float32, (3, 1))
    assert (y.dtype, y.stride()) == (torch.bfloat16, (1, 5))


def test_a_scatter_moves_only_the_rows_that_it_names():
    work, (x, indices, y) = tensors_of("scatter_add f32 20000x16 indices=40000 equal=0.75")
    assert (indices == 0).float().mean() == pytest.approx(0.75, abs=0.02)
    named = y[indices.unique()]
    moved = work.least_bytes([x, indices, y]) - x.nbytes - indices.nbytes
    assert moved == pytest.approx(2 * named.nbytes, rel=0.05)


def test_a_gather_reads_no_more_rows_than_it_writes():
    work, (x, indices, y) = tensors_of("gather f32 1000x4 indices=10")
    assert work.least_bytes([x, indices, y]) == pytest.approx(2 * y.nbytes + indices.nbytes)


def test_a_required_bandwidth_is_of_256_megabytes_or_more():
    cases = [case for case in listed_cases("cuda") if case.required_copy_share]
    sizes = [
        math.prod(workload_of(case, "cuda").shapes[0]) * DTYPES[case.type].itemsize
        for case in cases
    ]
    assert min(sizes) >= 256e6
