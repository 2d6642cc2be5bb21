"""copy, activate and gate, against NumPy and PyTorch in float64."""

import ml_dtypes
import numpy as np
import pytest
import torch
from comparison import ACTIVATIONS, LAYOUTS, assert_close, run, wide

import quern

FLOATING = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16]


def activated(x, activation):
    return ACTIVATIONS[activation](torch.tensor(x.astype(np.float64))).numpy()


@pytest.mark.parametrize("target", FLOATING, ids=lambda dtype: dtype.__name__)
def test_copy_converts_between_any_layouts(mutable_library, dtype, draw, target):
    put, get = mutable_library.put, mutable_library.get
    x = draw(67, 45).astype(dtype)
    for source_layout in LAYOUTS.values():
        for out_layout in LAYOUTS.values():
            out = out_layout(put, np.zeros(x.shape, target))
            assert quern.copy(source_layout(put, x), out) is out
            np.testing.assert_array_equal(get(out), *wide(x.astype(np.float32).astype(target)))


@pytest.mark.parametrize("shape", [(), (45,), (3, 1)], ids=str)
def test_copy_broadcasts(mutable_library, dtype, draw, shape):
    x = draw(*shape).astype(dtype)
    out = quern.copy(mutable_library.put(x), mutable_library.put(draw(3, 45)))
    np.testing.assert_array_equal(mutable_library.get(out), np.broadcast_to(*wide(x), (3, 45)))


@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16])
def test_copy_rounds_a_double_once(mutable_library, narrow):
    """By way of float32 these would become ties, and go to the even neighbour."""
    put, eps = mutable_library.put, float(ml_dtypes.finfo(narrow).eps)
    x = np.tile([1 + eps / 2 + 2**-40, -1 - 1.5 * eps + 2**-40], 33)
    out = quern.copy(put(x), put(np.zeros(66, narrow)))
    assert mutable_library.get(out).tolist() == [1 + eps, -1 - eps] * 33


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activate(library, dtype, draw, activation):
    x = (3 * draw(5, 67)).astype(dtype)
    result = run(library, quern.activate, x, activation=activation)
    assert_close(result, activated(x, activation), dtype)


LIMITS = {
    "relu": (0, np.inf),
    "gelu": (0, np.inf),
    "gelu_tanh": (0, np.inf),
    "silu": (0, np.inf),
    "sigmoid": (0, 1),
    "tanh": (-1, 1),
    "softplus": (0, np.inf),
    "elu": (-1, np.inf),
    "leaky_relu": (-np.inf, np.inf),
}


@pytest.mark.parametrize("activation", LIMITS)
def test_an_infinity_gives_the_limit_and_nan_stays(mutable_library, dtype, activation):
    x = np.array([-np.inf, np.inf, np.nan], dtype)
    result = run(mutable_library, quern.activate, x, activation=activation)
    np.testing.assert_array_equal(result, [*LIMITS[activation], np.nan])


@pytest.mark.parametrize("activation", ["silu", "sigmoid", "tanh", "softplus", "elu"])
def test_small_results_keep_their_digits(library, activation):
    x = np.array([-80, -20, -1e-3, -1e-10, 1e-30, 1e-4, 100], np.float32)
    result = run(library, quern.activate, x, activation=activation)
    np.testing.assert_allclose(result, activated(x, activation), rtol=1e-5)


@pytest.mark.parametrize("g_shape", [(5, 67), (67,), (5, 1), ()], ids=str)
def test_gate_broadcasts_and_is_silu_by_default(library, dtype, draw, g_shape):
    x, g = draw(5, 67, dtype=dtype), draw(*g_shape, dtype=dtype)
    expected = x.astype(np.float64) * activated(g, "silu")
    assert_close(run(library, quern.gate, x, g), expected, dtype)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gate_takes_each_activation(library, draw, activation):
    x, g = draw(2, 5, 67)
    result = run(library, quern.gate, x, g, activation=activation)
    assert_close(result, x * activated(g, activation), np.float32)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("written", [0, 1], ids=["x", "g"])
def test_gate_of_halves_may_write_either(mutable_library, dtype, draw, layout, written):
    both = draw(5, 134, dtype=dtype)
    x, g = wide(both[:, :67], both[:, 67:])
    whole = LAYOUTS[layout](mutable_library.put, both)
    halves = whole[:, :67], whole[:, 67:]
    assert quern.gate(*halves, out=halves[written]) is halves[written]
    assert_close(mutable_library.get(halves[written]), x * activated(g, "silu"), dtype)
    np.testing.assert_array_equal(mutable_library.get(halves[1 - written]), (g, x)[written])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_activate_in_place(mutable_library, dtype, draw, layout):
    x = draw(5, 67, dtype=dtype)
    out = LAYOUTS[layout](mutable_library.put, x)
    assert quern.activate(out, "elu", out) is out
    assert_close(mutable_library.get(out), activated(x, "elu"), dtype)


def test_a_new_result_has_the_memory_order_of_x(device):
    x = torch.randn(4, 6, 3, device=device).permute(2, 0, 1)
    positions = torch.arange(4, device=device)
    results = quern.activate(x, "tanh"), quern.gate(x, x.contiguous()), quern.rope(x, positions)
    assert {result.stride() for result in results} == {x.stride()}
