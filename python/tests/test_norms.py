"""The norms and their options, against NumPy and PyTorch in float64."""

import ml_dtypes
import numpy as np
import pytest
import torch
from comparison import assert_close, run, wide

import quern

both_norms = pytest.mark.parametrize("norm", [quern.layer_norm, quern.rms_norm])


def numpy_norm(norm, x, eps=1e-5):
    """The result, the mean and the inverse deviation."""
    mean = x.mean(-1, keepdims=True) * (norm is quern.layer_norm)
    rstd = 1 / np.sqrt(((x - mean) ** 2).mean(-1, keepdims=True) + eps)
    return (x - mean) * rstd, mean, rstd


@both_norms
def test_without_options(library, dtype, draw, norm):
    x = draw(3, 5, 301, dtype=dtype)
    result = run(library, norm, x)
    (x,) = wide(x)
    assert_close(result, numpy_norm(norm, x)[0], dtype, 301)
    in_torch = getattr(torch.nn.functional, norm.__name__)(torch.tensor(x), [301], eps=1e-5)
    assert_close(result, in_torch.numpy(), dtype, 301)


@both_norms
def test_weight_bias_and_eps(library, dtype, draw, norm):
    arrays = [draw(*shape, dtype=dtype) for shape in [(5, 301), (301,), (301,)]]
    result = run(library, norm, *arrays, eps=0.5)
    x, weight, bias = wide(*arrays)
    assert_close(result, numpy_norm(norm, x, 0.5)[0] * weight + bias, dtype, 301)


@both_norms
@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16])
def test_float_parameters_beside_16_bits(library, draw, norm, narrow):
    arrays = [draw(5, 301, dtype=narrow), draw(301), draw(301)]
    x, weight, bias = wide(*arrays)
    assert_close(run(library, norm, *arrays), numpy_norm(norm, x)[0] * weight + bias, narrow, 301)


@both_norms
@pytest.mark.parametrize("shape", [(3, 5), (3, 5, 1)])
def test_residual_sum_and_statistics(mutable_library, dtype, draw, norm, shape):
    put, get = mutable_library.put, mutable_library.get
    x, residual = draw(3, 5, 301, dtype=dtype), abs(draw(3, 5, 301, dtype=dtype))
    real = np.float64 if dtype == np.float64 else np.float32
    names = ["mean", "rstd"] if norm is quern.layer_norm else ["rstd"]
    statistics = {name: put(draw(*shape, dtype=real)) for name in names}
    total = put(draw(3, 5, 301, dtype=dtype))
    result = run(mutable_library, norm, x, residual=put(residual), sum=total, **statistics)

    unrounded = sum(wide(x, residual))
    expected, mean, rstd = numpy_norm(norm, unrounded)
    assert_close(result, expected, dtype, 301)
    assert_close(get(total), unrounded, dtype)
    for name, array in statistics.items():
        assert_close(get(array), {"mean": mean, "rstd": rstd}[name].reshape(shape), real, 301)


@both_norms
def test_in_place(mutable_library, draw, norm):
    arrays = draw(5, 301), draw(5, 301)
    x, residual = map(mutable_library.put, arrays)
    assert norm(x, residual=residual, sum=residual, out=x) is x
    total = sum(wide(*arrays))
    assert_close(mutable_library.get(residual), total, np.float32)
    assert_close(mutable_library.get(x), numpy_norm(norm, total)[0], np.float32, 301)


def test_a_large_mean_does_not_cancel_the_variance(library, draw):
    x = draw(5, 4096) + 10_000
    expected = numpy_norm(quern.layer_norm, *wide(x))[0]
    np.testing.assert_allclose(run(library, quern.layer_norm, x), expected, atol=0.01)
