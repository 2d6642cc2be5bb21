"""Each operation, from each library and in each type, against NumPy and PyTorch in float64."""

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.nn.attention.bias import causal_lower_right, causal_upper_left

import quern


def assert_close(result, expected, dtype, terms=1):
    """Two roundings to the type, and the drift of a sum of so many terms in float or double."""
    computed_in = np.float64 if dtype == np.float64 else np.float32
    relative = float(ml_dtypes.finfo(dtype).eps) + 8 * np.sqrt(terms) * np.finfo(computed_in).eps
    assert result.shape == expected.shape
    np.testing.assert_allclose(result, expected, rtol=0, atol=relative * np.abs(expected).max())


def run(library, operation, *arrays, **options):
    """Returns the result in float64, having checked its kind, type and device."""
    inputs = [library.put(array) for array in arrays]
    result = operation(*inputs, **options)
    assert type(result) is type(inputs[0])
    assert result.dtype == inputs[0].dtype
    assert result.device == inputs[0].device
    return library.get(result)


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def numpy_softmax(x, dim):
    weights = np.exp(x - x.max(dim, keepdims=True))
    return weights / weights.sum(dim, keepdims=True)


@pytest.mark.parametrize("x_shape", [(5, 67), (67,), ()])
def test_axpby(mutable_library, dtype, draw, x_shape):
    x, y = draw(*x_shape, dtype=dtype), draw(5, 67, dtype=dtype)
    target = mutable_library.put(y)
    assert quern.axpby(0.5, mutable_library.put(x), 0.7, target) is target
    x, y = wide(x, y)
    assert_close(mutable_library.get(target), 0.5 * x + 0.7 * y, dtype)
    in_torch = torch.add(0.7 * torch.tensor(y), torch.tensor(x), alpha=0.5)
    assert_close(mutable_library.get(target), in_torch.numpy(), dtype)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_softmax(library, dtype, draw, dim):
    x = draw(3, 17, 301, dtype=dtype)
    result = run(library, quern.softmax, x, dim=dim)
    (x,) = wide(x)
    assert_close(result, numpy_softmax(x, dim), dtype, x.shape[dim])
    assert_close(result, torch.softmax(torch.tensor(x), dim).numpy(), dtype, x.shape[dim])


def test_softmax_treats_special_values_as_pytorch_does(device):
    inf, nan = float("inf"), float("nan")
    x = torch.tensor([[0, nan], [0, inf], [-inf, -inf], [-inf, 0], [1, 2]], device=device)
    torch.testing.assert_close(quern.softmax(x), torch.softmax(x, -1), equal_nan=True)


def test_transpose(library, dtype, draw):
    x = draw(2, 67, 130, dtype=dtype)
    result = run(library, quern.transpose, x)
    (x,) = wide(x)
    np.testing.assert_array_equal(result, x.swapaxes(-1, -2))
    assert torch.equal(torch.tensor(result), torch.tensor(x).mT)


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
    assert run(library, quern.transpose, draw(0, 5)).shape == (5, 0)
    np.testing.assert_array_equal(run(library, quern.matmul, draw(2, 0), draw(0, 3)), [[0] * 3] * 2)
    no_keys = run(library, quern.attention, draw(2, 4), draw(0, 4), draw(0, 3))
    np.testing.assert_array_equal(no_keys, np.zeros((2, 3)))
