"""Matmul and its options, against NumPy and PyTorch in float64."""

import ml_dtypes
import numpy as np
import pytest
import torch
from comparison import ACTIVATIONS, LAYOUTS, assert_close, run, wide

import quern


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


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_bias_and_activation(library, dtype, draw, activation):
    arrays = [draw(*shape, dtype=dtype) for shape in [(2, 37, 70), (70, 33), (33,)]]
    options = {"alpha": 0.125, "bias": library.put(arrays[2]), "activation": activation}
    result = run(library, quern.matmul, *arrays[:2], **options)
    a, b, bias = map(torch.tensor, wide(*arrays))
    assert_close(result, ACTIVATIONS[activation](0.125 * a @ b + bias).numpy(), dtype, 70)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_preactivation_is_kept(mutable_library, dtype, draw, layout):
    put, get = mutable_library.put, mutable_library.get
    arrays = [draw(*shape, dtype=dtype) for shape in [(9, 70), (70, 33), (9, 33), (33,)]]
    a, b, c, bias = wide(*arrays)
    for out, beta in [(None, 0), (put(arrays[2]), -2)]:
        kept = LAYOUTS[layout](put, np.full((9, 33), np.nan, dtype))
        options = {"beta": beta, "bias": put(arrays[3]), "preactivation": kept}
        result = quern.matmul(*map(put, arrays[:2]), out, activation="relu", **options)
        assert_close(get(kept), a @ b + beta * c + bias, dtype, 70)
        assert_close(get(result), np.maximum(a @ b + beta * c + bias, 0), dtype, 70)


@pytest.mark.parametrize("bias_shape", [(), (9, 1), (2, 1, 33), (2, 9, 33)], ids=str)
def test_the_bias_broadcasts(library, draw, bias_shape):
    a, b, bias = draw(9, 20), draw(2, 20, 33), draw(*bias_shape)
    result = run(library, quern.matmul, a, b, bias=library.put(bias))
    a, b, bias = wide(a, b, bias)
    assert_close(result, a @ b + bias, np.float32, 20)


@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16])
def test_float_bias_and_result_beside_16_bits(mutable_library, draw, narrow):
    put, get = mutable_library.put, mutable_library.get
    a, b, c, bias = draw(9, 70, dtype=narrow), draw(70, 33, dtype=narrow), draw(9, 33), draw(33)
    out = put(c)
    assert quern.matmul(put(a), put(b), out, beta=3.0, bias=put(bias), activation="relu") is out
    a, b, c, bias = wide(a, b, c, bias)
    assert_close(get(out), np.maximum(a @ b + 3 * c + bias, 0), np.float32, 70)


def test_tf32_keeps_11_bits_of_float_factors_and_all_of_double_ones(library, draw):
    for dtype, as_good_as in [(np.float32, np.float16), (np.float64, np.float64)]:
        a, b = draw(130, 70, dtype=dtype), draw(70, 140, dtype=dtype)
        result = run(library, quern.matmul, a, b, precision="tf32")
        assert_close(result, np.matmul(*wide(a, b)), as_good_as, 70)


@pytest.mark.usefixtures("gpu")
def test_tf32_reaches_the_kernel():
    a, b = torch.randn(2, 2048, 2048, device="cuda")  # only the large tiles use it
    assert not torch.equal(quern.matmul(a, b, precision="tf32"), quern.matmul(a, b))
