"""Axpby, the copies, matmul and attention, against NumPy and PyTorch in float64."""

import numpy as np
import pytest
import torch
from comparison import assert_close, numpy_softmax, run, wide
from torch.nn.attention.bias import causal_lower_right, causal_upper_left

import quern


@pytest.mark.parametrize("x_shape", [(5, 67), (67,), ()])
def test_axpby(mutable_library, dtype, draw, x_shape):
    x, y = draw(*x_shape, dtype=dtype), draw(5, 67, dtype=dtype)
    target = mutable_library.put(y)
    assert quern.axpby(0.5, mutable_library.put(x), 0.7, target) is target
    x, y = wide(x, y)
    assert_close(mutable_library.get(target), 0.5 * x + 0.7 * y, dtype)
    in_torch = torch.add(0.7 * torch.tensor(y), torch.tensor(x), alpha=0.5)
    assert_close(mutable_library.get(target), in_torch.numpy(), dtype)


def test_transpose(library, dtype, draw):
    x = draw(2, 67, 130, dtype=dtype)
    result = run(library, quern.transpose, x)
    (x,) = wide(x)
    np.testing.assert_array_equal(result, x.swapaxes(-1, -2))
    assert torch.equal(torch.tensor(result), torch.tensor(x).mT)


@pytest.mark.parametrize("order", [(0, 2, 3, 1), [3, 2, 1, 0], np.array([-2, 0, 1, -1])], ids=str)
def test_permute(library, dtype, draw, order):
    x = draw(3, 35, 5, 67, dtype=dtype)
    result = run(library, quern.permute, x, order=order)
    (x,) = wide(x)
    np.testing.assert_array_equal(result, x.transpose(order))
    assert torch.equal(torch.tensor(result), torch.tensor(x).permute(*order))


def test_permute_of_the_lowest_and_highest_ranks(library, draw):
    for x in (draw(), draw(2, 3, 1, 2, 3, 2, 1, 5)):
        order = range(x.ndim)[::-1]
        np.testing.assert_array_equal(run(library, quern.permute, x, order=order), x.T)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((130, 70), (70, 67)),
        ((2, 1, 5, 70), (3, 70, 9)),
        ((70,), (2, 70, 9)),
        ((9, 70), (70,)),
        ((70,), (70,)),
    ],
)
def test_matmul(library, dtype, draw, a_shape, b_shape):
    a, b = abs(draw(*a_shape, dtype=dtype)), abs(draw(*b_shape, dtype=dtype))
    result = run(library, quern.matmul, a, b, alpha=0.5)
    a, b = wide(a, b)
    assert_close(result, np.asarray(0.5 * a @ b), dtype, 70)
    assert_close(result, (0.5 * torch.tensor(a) @ torch.tensor(b)).numpy(), dtype, 70)


def test_matmul_adds_to_out(mutable_library, dtype, draw):
    a, b, c = (draw(*shape, dtype=dtype) for shape in [(9, 70), (70, 33), (9, 33)])
    out = mutable_library.put(c)
    assert quern.matmul(mutable_library.put(a), mutable_library.put(b), out, beta=-2.0) is out
    a, b, c = wide(a, b, c)
    assert_close(mutable_library.get(out), a @ b - 2 * c, dtype, 70)


@pytest.mark.parametrize("causal", [None, "top_left", "bottom_right"])
def test_attention(library, dtype, draw, causal):
    shapes = [(2, 6, 37, 24), (2, 2, 150, 24), (2, 2, 150, 40)]
    arrays = [draw(*shape, dtype=dtype) for shape in shapes]
    result = run(library, quern.attention, *arrays, causal=causal)
    q, k, v = wide(*arrays)
    k, v = k.repeat(3, axis=1), v.repeat(3, axis=1)

    lead = {None: 150, "top_left": 0, "bottom_right": 150 - 37}[causal]
    scores = np.where(np.tri(37, 150, lead), q @ k.swapaxes(-1, -2) / np.sqrt(24), -np.inf)
    assert_close(result, numpy_softmax(scores, -1) @ v, dtype, 150)

    masks = {"top_left": causal_upper_left(37, 150), "bottom_right": causal_lower_right(37, 150)}
    tensors = map(torch.tensor, (q, k, v))
    in_torch = torch.nn.functional.scaled_dot_product_attention(*tensors, masks.get(causal))
    assert_close(result, in_torch.numpy(), dtype, 150)


def test_attention_of_one_query(library, dtype, draw):
    arrays = [draw(*shape, dtype=dtype) for shape in [(16,), (50, 16), (50, 8)]]
    result = run(library, quern.attention, *arrays, scale=0.3)
    q, k, v = wide(*arrays)
    assert_close(result, numpy_softmax(0.3 * k @ q, 0) @ v, dtype, 50)


def test_empty_arrays(library, draw):
    assert run(library, quern.softmax, draw(0, 5)).shape == (0, 5)
    assert run(library, quern.layer_norm, draw(0, 5)).shape == (0, 5)
    assert run(library, quern.permute, draw(0, 5), order=(1, 0)).shape == (5, 0)
    assert run(library, quern.transpose, draw(0, 5)).shape == (5, 0)
    np.testing.assert_array_equal(run(library, quern.matmul, draw(2, 0), draw(0, 3)), [[0] * 3] * 2)
    no_keys = run(library, quern.attention, draw(2, 4), draw(0, 4), draw(0, 3))
    np.testing.assert_array_equal(no_keys, np.zeros((2, 3)))
