"""Axpby, the copies and empty arrays, against NumPy and PyTorch in float64."""

import numpy as np
import pytest
import torch
from comparison import assert_close, run, wide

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


def test_empty_arrays(library, draw):
    assert run(library, quern.softmax, draw(0, 5)).shape == (0, 5)
    assert run(library, quern.layer_norm, draw(0, 5)).shape == (0, 5)
    assert run(library, quern.permute, draw(0, 5), order=(1, 0)).shape == (5, 0)
    assert run(library, quern.transpose, draw(0, 5)).shape == (5, 0)
    assert run(library, quern.gate, draw(0, 5), draw(5)).shape == (0, 5)
    assert run(library, quern.rope, draw(0, 4), np.arange(0)).shape == (0, 4)
    assert run(library, quern.gather, draw(0, 4), np.arange(0)).shape == (0, 4)
    assert run(library, quern.cross_entropy, draw(0, 4), np.arange(0)).shape == (0,)
    np.testing.assert_array_equal(run(library, quern.matmul, draw(2, 0), draw(0, 3)), [[0] * 3] * 2)
    no_keys = run(library, quern.attention, draw(2, 4), draw(0, 4), draw(0, 3))
    np.testing.assert_array_equal(no_keys, np.zeros((2, 3)))
