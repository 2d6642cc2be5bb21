"""What the tests of the operations share."""

import ml_dtypes
import numpy as np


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
