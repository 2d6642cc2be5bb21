"""Over long sums, the error stays within twice PyTorch's, or two roundings of the result."""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

import quern

DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)

# Double is the reference, so it is tried only where the answer has a closed form.
each_narrow_dtype = pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(7)


def assert_as_accurate(ours, theirs, exact):
    def error(result):
        return ((result.double() - exact) / exact).abs().max().item()

    # Where PyTorch overflows, only the roundings are left.
    allowed = 2 * error(theirs) if theirs.isfinite().all() else 0
    assert error(ours) <= max(allowed, torch.finfo(ours.dtype).eps)


def assert_attends_accurately(q, k, v):
    exact = (q.double() @ k.double().mT / q.shape[-1] ** 0.5).softmax(-1) @ v.double()
    assert_as_accurate(quern.attention(q, k, v), scaled_dot_product_attention(q, k, v), exact)


def constants(count, **where):
    """Numbers whose multiples round in different ways."""
    return torch.linspace(0.3, 1.3, count, dtype=torch.float64).to(**where)


@each_narrow_dtype
@pytest.mark.parametrize("queries", [1, 32])
def test_attention_over_random_keys(device, dtype, queries):
    keys, dim = (1 << 16, 16) if device == "cpu" else (1 << 22, 64)
    q, k = (torch.randn(1, 1, rows, dim, device=device).to(dtype) for rows in (queries, keys))
    assert_attends_accurately(q, k, (1 + torch.rand(k.shape, device=device)).to(dtype))


@each_narrow_dtype
@pytest.mark.parametrize("queries", [1, 32])
def test_attention_under_rising_scores(device, dtype, queries):
    ramp = torch.linspace(0, 1, 1 << (17 if device == "cpu" else 22), device=device)
    k = ramp[None, None, :, None].repeat(1, 1, 1, 8).to(dtype)
    assert_attends_accurately(k.new_ones(1, 1, queries, 8), k, 1 + k)


@each_dtype
@pytest.mark.parametrize("queries", [1, 32])
def test_attention_over_equal_values(device, dtype, queries):
    row = constants(8, device=device, dtype=dtype)
    v = row.repeat(1, 1, 1 << (18 if device == "cpu" else 20), 1)
    q, k = v.new_zeros(1, 1, queries, 8), torch.zeros_like(v)
    theirs = scaled_dot_product_attention(q, k, v)
    assert_as_accurate(quern.attention(q, k, v), theirs, row.double())


@pytest.mark.parametrize("queries", [1, 32])
def test_the_mean_of_a_million_equal_floats_has_their_six_digits(device, queries):
    v = torch.full((1_000_000, 8), 0.3, device=device)
    out = quern.attention(v.new_zeros(queries, 8), torch.zeros_like(v), v)
    assert {f"{value:g}" for value in out.flatten().tolist()} == {"0.3"}


@each_dtype
def test_merge_of_many_parts(device, dtype):
    row = constants(8, device=device, dtype=dtype)
    outs = row.repeat(1 << 16, 1)
    lses = torch.randn(len(outs), device=device, dtype=torch.promote_types(dtype, torch.float32))
    theirs = (lses.softmax(0)[:, None] * outs).sum(0).to(dtype)
    assert_as_accurate(quern.merge_attention(outs, lses), theirs, row.double())


@each_dtype
def test_matmul_of_tenths(device, dtype):
    side, depth = (16, 1 << 18) if device == "cpu" else (1024, 1 << 19)
    # With one number alone, PyTorch's roundings may happen to cancel.
    column = torch.linspace(0.1, 0.2, side, dtype=torch.float64).to(device, dtype)[:, None]
    a = column.repeat(1, depth)
    assert_as_accurate(quern.matmul(a, a.T), a @ a.T, column.double() * column.double().T * depth)


@each_dtype
@pytest.mark.parametrize("rows", [1, 4, 16])
def test_matmul_of_equal_rows(device, dtype, rows):
    depth = 1 << (16 if device == "cpu" else 19)
    a = torch.full((rows, depth), 0.07, device=device, dtype=dtype)
    b = constants(128, device=device, dtype=dtype).repeat(depth, 1)
    assert_as_accurate(quern.matmul(a, b), a @ b, a[0, 0].double() * b[0].double() * depth)


@each_narrow_dtype
@pytest.mark.parametrize("rows", [1, 32])
def test_matmul_of_random_positive_numbers(device, dtype, rows):
    depth = 1 << 17
    a, b = (torch.rand(count, depth, device=device).to(dtype) for count in (rows, 32))
    assert_as_accurate(quern.matmul(a, b.T), a @ b.T, a.double() @ b.double().T)
