"""sum, mean, max, argmax and cross_entropy, against NumPy and PyTorch in float64."""

import warnings

import ml_dtypes
import numpy as np
import pytest
import torch
from comparison import LAYOUTS, assert_close, run, wide
from torch.nn import functional

import quern

VALUES = ["sum", "mean", "max"]


def real_of(dtype):
    return np.float64 if dtype == np.float64 else np.float32


def losses_of(logits, targets, **options):
    logits, targets = torch.tensor(*wide(logits)), torch.tensor(targets).long()
    rows = logits.reshape(-1, logits.shape[-1])
    losses = functional.cross_entropy(rows, targets.flatten(), reduction="none", **options)
    return losses.reshape(targets.shape).numpy()


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize(("dim", "keepdim"), [(0, False), (1, True), (-1, False), (-3, True)])
def test_a_reduction(library, dtype, draw, name, dim, keepdim):
    x = draw(3, 17, 301, dtype=dtype)
    result = run(library, getattr(quern, name), x, dim=dim, keepdim=keepdim)
    assert_close(result, getattr(np, name)(*wide(x), dim, keepdims=keepdim), dtype)


@pytest.mark.parametrize(("dim", "keepdim"), [(0, False), (1, True), (-1, False)])
def test_argmax_gives_the_first_of_equals(library, dtype, draw, dim, keepdim):
    x = draw(3, 17, 301).round().astype(dtype)
    given = library.put(x)
    result = quern.argmax(given, dim, keepdim)
    assert type(result) is type(given) and str(result.dtype).endswith("int64")
    assert library.get(result).tolist() == np.argmax(*wide(x), dim, keepdims=keepdim).tolist()


def test_argmax_follows_jax_to_32_bits():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(False), warnings.catch_warnings():
        warnings.simplefilter("error")
        result = quern.argmax(jax.device_put(np.float32([1, 3, 2]), jax.devices("cpu")[0]))
    assert result.dtype == np.int32 and result.item() == 1


@pytest.mark.parametrize("name", [*VALUES, "argmax"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_out_in_any_layout_and_its_other_type(mutable_library, dtype, draw, name, layout):
    put, x = mutable_library.put, draw(5, 37, 19, dtype=dtype)
    for dim in range(3):
        expected = getattr(np, name)(*wide(x), dim)
        of_out = np.int32 if name == "argmax" else real_of(dtype)
        out = LAYOUTS[layout](put, np.full(expected.shape, -7, of_out))
        assert getattr(quern, name)(LAYOUTS[layout](put, x), dim, out=out) is out
        assert_close(mutable_library.get(out), expected, real_of(dtype))


def test_special_values_are_treated_as_pytorch_does(device):
    inf, nan = torch.inf, torch.nan
    rows = [[inf, nan, nan], [0, inf, inf], [-inf, -inf, -inf], [-inf, 0, inf], [nan, 1, 2]]
    x = torch.tensor(rows, device=device)
    ours = quern.sum(x), quern.mean(x), quern.max(x), quern.argmax(x)
    theirs = x.sum(-1), x.mean(-1), x.amax(-1), x.argmax(-1)
    torch.testing.assert_close(ours, theirs, equal_nan=True)


@pytest.mark.parametrize("shape", [(2**20,), (2**20, 3)], ids=str)
def test_a_long_sum_does_not_drift(device, shape):
    x = torch.full(shape, 0.3, device=device)
    torch.testing.assert_close(quern.sum(x, 0), x[0] * 2**20, rtol=3e-7, atol=0)


def test_the_mean_of_halves_whose_sum_overflows(library):
    assert run(library, quern.mean, np.full(100, 60000, np.float16)) == 60000


def test_rank_0_and_empty_rows(library, draw):
    x = np.array(-7, np.float32)
    assert [run(library, getattr(quern, name), x).tolist() for name in VALUES] == [-7] * 3
    assert library.get(quern.argmax(library.put(x), 0, True)).tolist() == 0
    assert run(library, quern.sum, draw(2, 0)).tolist() == [0, 0]
    assert np.isnan(run(library, quern.mean, draw(2, 0))).tolist() == [True, True]
    assert run(library, quern.max, draw(0, 2)).shape == (0,)


@pytest.mark.parametrize("shape", [(301,), (5, 7), (2, 3, 301)], ids=str)
def test_cross_entropy(library, dtype, draw, shape):
    logits = (4 * draw(*shape)).astype(dtype)
    targets = np.asarray(draw(*shape).argmax(-1))
    given = library.put(logits)
    result = quern.cross_entropy(given, library.put(targets))
    assert type(result) is type(given) and str(result.dtype).endswith(real_of(dtype).__name__)
    assert_close(library.get(result), losses_of(logits, targets), real_of(dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("ignored", [2, -(2**31)])
def test_cross_entropy_ignores_an_index(mutable_library, dtype, draw, layout, ignored):
    logits, targets = draw(3, 7, 45, dtype=dtype), np.arange(21, dtype=np.int32).reshape(3, 7)
    targets[1, ::2] = ignored
    arrays = logits, targets, np.full((3, 7), -7, real_of(dtype))
    *inputs, out = (LAYOUTS[layout](mutable_library.put, array) for array in arrays)
    assert quern.cross_entropy(*inputs, ignored, out) is out
    expected = losses_of(logits, targets, ignore_index=ignored)
    assert_close(mutable_library.get(out), expected, real_of(dtype))


def test_cross_entropy_at_its_extremes(library):
    rows = [[0, np.log(3)], [-np.inf, -np.inf], [17, 0], [-np.inf, 0], [1e30, -1e30]]
    result = run(library, quern.cross_entropy, np.float32(rows), np.array([0, -100, 0, 0, 1]))
    np.testing.assert_allclose(result, [1.386294, 0, 4.139938e-8, np.inf, 2e30], rtol=1e-6)


@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16])
def test_cross_entropy_of_more_classes_than_16_bits_can_count(library, narrow):
    logits, target = library.put(np.zeros(2**17, narrow)), library.put(np.array(2**17 - 1))
    assert library.get(quern.cross_entropy(logits, target)) == pytest.approx(17 * np.log(2))
