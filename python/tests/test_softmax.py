"""The softmaxes and their options, against NumPy and PyTorch in float64."""

import ml_dtypes
import numpy as np
import pytest
import torch
from comparison import assert_close, numpy_softmax, run, wide

import quern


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


@pytest.mark.parametrize("dim", [0, -1])
def test_log_softmax(library, dtype, draw, dim):
    x = draw(17, 301, dtype=dtype)
    result = run(library, quern.log_softmax, x, dim=dim)
    (x,) = wide(x)
    assert_close(result, np.log(numpy_softmax(x, dim)), dtype, x.shape[dim])
    assert_close(result, torch.log_softmax(torch.tensor(x), dim).numpy(), dtype, x.shape[dim])


@pytest.mark.parametrize("dim", [1, -1])
def test_scale_bias_and_mask(library, dtype, draw, dim):
    x, bias, mask = draw(3, 17, 45, dtype=dtype), draw(45, dtype=dtype), draw(17, 45) > -0.5
    options = {"dim": dim, "scale": -0.7, "bias": library.put(bias), "mask": library.put(mask)}
    weights = run(library, quern.softmax, x, **options)
    logarithms = run(library, quern.log_softmax, x, **options)
    x, bias = wide(x, bias)
    expected = numpy_softmax(np.where(mask, -0.7 * x + bias, -np.inf), dim)
    assert_close(weights, expected, dtype, 45)
    assert_close(logarithms[:, mask], np.log(expected[:, mask]), dtype, 45)
    assert (weights[:, ~mask] == 0).all()
    assert (logarithms[:, ~mask] == -np.inf).all()


def test_a_row_with_nothing_visible(library):
    x = np.array([[np.nan, 1], [np.nan, 1]], np.float32)
    mask = library.put(np.array([[False, False], [False, True]]))
    assert run(library, quern.softmax, x, mask=mask).tolist() == [[0, 0], [0, 1]]
    assert run(library, quern.log_softmax, x, mask=mask).tolist() == [[-np.inf] * 2, [-np.inf, 0]]


@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16])
def test_float_bias_and_result_beside_16_bits(mutable_library, draw, narrow):
    put, get = mutable_library.put, mutable_library.get
    x, bias = draw(5, 301, dtype=narrow), draw(5, 1) + draw(301)
    expected = numpy_softmax(sum(wide(x, bias)), -1)
    for operation, wanted in [(quern.softmax, expected), (quern.log_softmax, np.log(expected))]:
        out = put(draw(5, 301))
        assert operation(put(x), out=out, bias=put(bias)) is out
        assert_close(get(out), wanted, np.float32, 301)


@pytest.mark.parametrize("dim", [-1, 0])
def test_rank_0_is_one_row_of_one_element(library, dtype, dim):
    x = np.array(-7, dtype)
    assert run(library, quern.softmax, x, dim=dim).tolist() == 1
    assert run(library, quern.log_softmax, x, dim=dim).tolist() == 0


def test_dropout_zeroes_its_share_and_scales_the_rest(library, dtype, draw):
    x = draw(400, 50, dtype=dtype)
    result = run(library, quern.softmax, x, dropout=quern.Dropout(0.3, seed=5))
    assert (result == 0).mean() == pytest.approx(0.3, abs=0.015)
    assert_close(result, (result != 0) * numpy_softmax(*wide(x), -1) / 0.7, dtype, 50)


def kept(library, shape, seed=0, offset=None, dim=-1):
    dropout = quern.Dropout(0.5, seed, None if offset is None else library.put(offset))
    return run(library, quern.softmax, np.ones(shape, np.float32), dim=dim, dropout=dropout) != 0


def test_dropout_follows_seed_and_offset(library):
    def draw_with(seed, offset=None):
        return kept(library, (256,), seed, offset).tobytes()

    assert draw_with(1) == draw_with(np.int8(1), np.zeros((), np.int64))
    assert draw_with(1, np.array([7], np.int32)) == draw_with(1, np.array([7], np.int64))
    offsets = [draw_with(1, np.array([offset])) for offset in (7, 7 + 2**32)]
    assert len({*offsets, *map(draw_with, [1, 2, 1 + 2**32, 1 + 2**63])}) == 6


def test_dropout_follows_the_logical_index_alone(library):
    by_columns = quern.softmax(np.ones((21, 10), order="F"), dropout=quern.Dropout(0.5, 0)) != 0
    for shape, dim in [((210,), 0), ((21, 10), -1), ((3, 7, 10), 1)]:
        np.testing.assert_array_equal(kept(library, shape, dim=dim).ravel(), by_columns.ravel())
