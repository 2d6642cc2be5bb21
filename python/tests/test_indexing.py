"""gather and scatter_add, against NumPy in float64."""

import ml_dtypes
import numpy as np
import pytest
import torch
from comparison import LAYOUTS, assert_close, run, wide

import quern

SHAPES = [((9, 67), (30,)), ((9,), (4, 5)), ((9, 2, 3), (4, 5)), ((9, 67), ()), ((9, 3), (0,))]
every_shape = pytest.mark.parametrize(("table_shape", "shape"), SHAPES, ids=str)


def indices_below(count, shape, dtype=np.int64):
    return np.asarray(np.random.default_rng(3).integers(count, size=shape, dtype=dtype))


def scattered(x, indices, table):
    x, table = wide(x, table)
    np.add.at(table, indices, x)
    return table


@every_shape
def test_gather(library, dtype, draw, table_shape, shape):
    x, indices = draw(*table_shape, dtype=dtype), indices_below(9, shape)
    result = run(library, quern.gather, x, indices)
    np.testing.assert_array_equal(result, x.astype(np.float64)[indices], strict=True)


@every_shape
def test_scatter_add(mutable_library, dtype, draw, table_shape, shape):
    put, indices = mutable_library.put, indices_below(9, shape)
    x, table = draw(*shape, *table_shape[1:], dtype=dtype), draw(*table_shape, dtype=dtype)
    out = put(table)
    assert quern.scatter_add(put(x), put(indices), out) is out
    assert_close(mutable_library.get(out), scattered(x, indices, table), dtype, 30)


@pytest.mark.parametrize("table_layout", LAYOUTS)
@pytest.mark.parametrize("list_layout", LAYOUTS)
def test_both_take_any_layouts(mutable_library, dtype, draw, table_layout, list_layout):
    put, get = mutable_library.put, mutable_library.get
    table, indices = draw(19, 37, dtype=dtype), indices_below(19, (7, 5), np.int32)
    rows = table[indices]
    laid_table, laid_indices = LAYOUTS[table_layout](put, table), LAYOUTS[list_layout](put, indices)
    out = LAYOUTS[list_layout](put, np.zeros_like(rows))
    assert quern.gather(laid_table, laid_indices, out) is out
    np.testing.assert_array_equal(get(out), *wide(rows))
    quern.scatter_add(out, laid_indices, laid_table)
    assert_close(get(laid_table), scattered(rows, indices, table), dtype, 35)


@pytest.mark.parametrize("width", [1, 64])
def test_equal_indices_are_summed_before_any_rounding(mutable_library, width):
    put = mutable_library.put
    ones, out = np.ones((1000, width), ml_dtypes.bfloat16), np.zeros((2, width), ml_dtypes.bfloat16)
    result = quern.scatter_add(put(ones), put(np.ones(1000, np.int64)), put(out))
    assert mutable_library.get(result).tolist() == [[0] * width, [1000] * width]


def test_scatter_add_gives_the_same_bits_each_time(device):
    x, indices = torch.randn(50000, 8, device=device), torch.randint(7, (50000,), device=device)
    first, *others = (quern.scatter_add(x, indices, x.new_zeros(7, 8)) for _ in range(4))
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize("bad", [-1, 3, 2**32])
@pytest.mark.usefixtures("gpu")
def test_a_bad_index_gives_nan_on_a_gpu(bad):
    x, indices = torch.ones(3, 4, device="cuda"), torch.tensor([0, bad, 2], device="cuda")
    assert quern.gather(x, indices).isnan().sum(1).tolist() == [0, 4, 0]
    assert quern.cross_entropy(x[:, :3], indices).isnan().tolist() == [False, True, False]
    assert quern.scatter_add(x, indices, x.clone()).isnan().all()
