"""Rotary position embedding, against complex products in NumPy."""

import numpy as np
import pytest
from comparison import LAYOUTS, assert_close, run

import quern

either_pairing = pytest.mark.parametrize("interleaved", [False, True])


def turned(x, positions, frequencies, interleaved):
    x, pairs = x.astype(np.float64), len(frequencies)
    first, second = np.arange(2 * pairs).reshape(2, pairs, order="F" if interleaved else "C")
    points = (x[..., first] + 1j * x[..., second]) * np.exp(1j * positions[..., None] * frequencies)
    x[..., first], x[..., second] = points.real, points.imag
    return x


def powers_of(base, dim):
    return base ** (-np.arange(0, dim, 2) / dim)


@either_pairing
@pytest.mark.parametrize("shape", [(), (9,), (3, 1), (2, 1, 9)], ids=str)
def test_positions_broadcast(library, dtype, draw, interleaved, shape):
    x, positions = draw(2, 3, 9, 38, dtype=dtype), (5 * draw(*shape)).astype(np.int64)
    result = run(library, quern.rope, x, np.asarray(positions), interleaved=interleaved)
    assert_close(result, turned(x, positions, powers_of(10000, 38), interleaved), dtype, 4)


@either_pairing
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_base_in_place_and_into_another_layout(mutable_library, dtype, draw, interleaved, layout):
    put, get = mutable_library.put, mutable_library.get
    x, positions = draw(21, 3, 64, dtype=dtype), np.arange(21, dtype=np.int32)[:, None]
    expected = turned(x, positions, powers_of(500, 64), interleaved)
    laid = LAYOUTS[layout](put, x)
    for out in (put(np.zeros_like(x)), laid):
        assert quern.rope(laid, put(positions), 500, interleaved, out=out) is out
        assert_close(get(out), expected, dtype, 4)


@either_pairing
@pytest.mark.parametrize("pairs", [0, 5, 18])
@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_frequencies_turn_a_leading_part(library, dtype, draw, interleaved, pairs, real):
    x, positions, frequencies = draw(9, 37, dtype=dtype), np.arange(9), draw(pairs, dtype=real)
    options = {"interleaved": interleaved, "frequencies": library.put(frequencies)}
    result = run(library, quern.rope, x, positions, **options)
    assert_close(result, turned(x, positions, frequencies, interleaved), dtype, 4)


def test_a_far_position_keeps_its_angle(library):
    x = np.tile(np.float32([1, 0]), 4)
    result = run(library, quern.rope, x, np.array(131071), interleaved=True)
    np.testing.assert_allclose(result[:4], [-0.817983, -0.575242, 0.930343, 0.366690], atol=1e-6)
