"""Every form of attention, its options and its merge, against NumPy and PyTorch in float64."""

from itertools import pairwise

import ml_dtypes
import numpy as np
import pytest
import torch
from comparison import assert_close, numpy_softmax, run, wide
from torch.nn.attention.bias import causal_lower_right, causal_upper_left

import quern

SHAPES = [(2, 4, 37, 24), (2, 2, 70, 24), (2, 2, 70, 8)]
PACKED_SHAPES = [(60, 4, 24), (90, 2, 24), (90, 2, 8)]
Q_OFFSETS, KV_OFFSETS = [0, 37, 37, 40, 60], [0, 70, 75, 75, 90]


def in_pytorch(q, k, v, causal=None, window=(None, None), softcap=0, bias=0, mask=True):
    """The result and the log-sum-exp of `[..., heads, length, dim]`."""
    q, k, v, bias = (torch.tensor(np.asarray(x, np.float64)) for x in (q, k, v, bias))
    k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT / q.shape[-1] ** 0.5
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    queries, keys = scores.shape[-2:]
    ahead = np.arange(keys) - np.arange(queries)[:, None]
    if causal != "top_left":
        ahead -= keys - queries
    left, right = (np.inf if side is None else side for side in window)
    visible = mask & (-left <= ahead) & (ahead <= (0 if causal else right))
    scores = (scores + bias).masked_fill(torch.tensor(~visible), -torch.inf)
    return (scores.softmax(-1).nan_to_num() @ v).numpy(), scores.logsumexp(-1).numpy()


def check(library, operation, arrays, expected, **options):
    """Of the result and the log-sum-exp. Options that are arrays go to the library too."""
    dtype = arrays[0].dtype
    computed_in = np.float64 if dtype == np.float64 else np.float32
    inputs = [library.put(array) for array in arrays]
    options = {k: library.put(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    out, lse = operation(*inputs, **options, return_lse=True)
    assert type(out) is type(lse) is type(inputs[0])
    assert out.device == lse.device == inputs[0].device
    assert (out.dtype, lse.dtype) == (inputs[0].dtype, library.put(np.ones(1, computed_in)).dtype)
    assert_close(library.get(out), expected[0], dtype, 70)
    lse, blind = library.get(lse), expected[1] == -np.inf
    np.testing.assert_array_equal(lse == -np.inf, blind)
    # A GPU may sum the weights as it has rounded them.
    assert_close(lse[~blind], expected[1][~blind], dtype, 70)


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


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"window": (5, 2)},
        {"window": [None, 0]},
        {"window": (np.int32(9), None), "causal": "top_left"},
        {"window": (0, 7), "causal": "bottom_right"},
        {"softcap": 0.75},
    ],
    ids=str,
)
def test_window_softcap_and_lse(library, dtype, draw, options):
    arrays = [draw(*shape, dtype=dtype) for shape in SHAPES]
    check(library, quern.attention, arrays, in_pytorch(*arrays, **options), **options)


@pytest.mark.parametrize(
    ("bias_shape", "mask_shape"), [((4, 37, 70), (2, 1, 1, 70)), ((70,), (2, 4, 37, 1))], ids=str
)
def test_bias_and_mask_follow_the_cap(library, dtype, draw, bias_shape, mask_shape):
    arrays = [draw(*shape, dtype=dtype) for shape in SHAPES]
    options = {"softcap": 2, "bias": draw(*bias_shape, dtype=dtype), "mask": draw(*mask_shape) > -1}
    check(library, quern.attention, arrays, in_pytorch(*arrays, **options), **options)


def test_a_float_bias_beside_16_bits(library, draw):
    arrays, bias = [draw(*shape, dtype=ml_dtypes.bfloat16) for shape in SHAPES], draw(70) + 300
    check(library, quern.attention, arrays, in_pytorch(*arrays, bias=bias), bias=bias)


@pytest.mark.parametrize("integer", [np.int32, np.int64])
def test_each_sequence_ends_at_its_own_length(library, dtype, draw, integer):
    q, k, v = (draw(*shape, dtype=dtype) for shape in SHAPES)
    lengths, causal = np.array([55, 20], integer), "bottom_right"
    parts = [in_pytorch(q[i], k[i, :, :n], v[i, :, :n], causal) for i, n in enumerate(lengths)]
    for i, length in enumerate(lengths):
        k[i, :, length:] = v[i, :, length:] = np.nan
    expected = [np.stack(part) for part in zip(*parts, strict=True)]
    check(library, quern.attention, [q, k, v], expected, causal=causal, kv_lengths=lengths)


def test_dropout_draws_the_mask_of_a_softmax_of_the_scores(library, draw):
    q, k, v = (draw(*shape) for shape in SHAPES)
    dropout = quern.Dropout(0.3, 5, library.put(np.array([2])))
    kept = run(library, quern.softmax, np.ones((2, 4, 37, 70), np.float32), dropout=dropout) != 0
    weights, lse = in_pytorch(q, k, np.tile(np.eye(70), (2, 2, 1, 1)))
    expected = (kept * weights / 0.7) @ v.repeat(2, axis=1)
    check(library, quern.attention, [q, k, v], [expected, lse], dropout=dropout)


def test_a_given_lse_is_written_and_returned_on_request(mutable_library, draw):
    arrays = [draw(*shape) for shape in SHAPES]
    q, k, v, out, lse = map(mutable_library.put, [*arrays, draw(2, 4, 37, 8), draw(2, 4, 37)])
    assert quern.attention(q, k, v, lse=lse, out=out) is out
    assert_close(mutable_library.get(lse), in_pytorch(*arrays)[1], np.float32, 70)
    assert quern.attention(q, k, v, lse=lse, return_lse=True)[1] is lse


def test_the_lse_of_one_query_is_a_scalar(library, draw):
    q, k, v = draw(16), draw(50, 16), draw(50, 8)
    out, lse = in_pytorch(q[None, None], k[None], v[None])
    check(library, quern.attention, [q, k, v], [out[0, 0], lse.reshape(())])


def test_tf32_keeps_11_bits(library, draw):
    arrays = [draw(*shape) for shape in SHAPES]
    result = run(library, quern.attention, *arrays, precision="tf32")
    np.testing.assert_allclose(result, in_pytorch(*arrays)[0], rtol=0, atol=2**-8)


def packed_in_pytorch(q, k, v, bias=None, mask=None, kv_lengths=None, **options):
    parts = []
    for i, (first, end) in enumerate(pairwise(KV_OFFSETS)):
        queries = slice(*Q_OFFSETS[i : i + 2])
        keys = slice(first, end if kv_lengths is None else first + kv_lengths[i])
        if bias is not None:
            options |= {"bias": bias[:, None, keys], "mask": mask[keys]}
        by_heads = [x.swapaxes(0, 1) for x in (q[queries], k[keys], v[keys])]
        parts.append([x.swapaxes(0, 1) for x in in_pytorch(*by_heads, **options)])
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"causal": "bottom_right", "kv_lengths": np.array([50, 1, 0, 15])},
        {"causal": "top_left", "window": (6, None), "softcap": 0.75},
    ],
    ids=["plain", "lengths", "window"],
)
def test_packed_sequences(library, dtype, draw, options):
    arrays = [draw(*shape, dtype=dtype) for shape in PACKED_SHAPES]
    offsets = [np.array(Q_OFFSETS, np.int32), np.array(KV_OFFSETS, np.int64)]
    expected = packed_in_pytorch(*arrays, **options)
    check(library, quern.attention_varlen, arrays + offsets, expected, **options)


def test_a_packed_bias_and_mask_are_for_each_key(library, dtype, draw):
    arrays = [draw(*shape, dtype=dtype) for shape in PACKED_SHAPES]
    options = {"bias": draw(4, 90, dtype=dtype), "mask": draw(90) > 0}
    expected = packed_in_pytorch(*arrays, **options)
    arrays += [np.array(Q_OFFSETS), np.array(KV_OFFSETS)]
    check(library, quern.attention_varlen, arrays, expected, **options)


def test_tokens_that_no_sequence_covers_are_zero_in_a_new_result(library, draw):
    x, offsets = library.put(draw(100, 2, 8)), library.put(np.array([3, 30, 37]))
    quern.attention(x, x, x, return_lse=True)  # leaves freed memory of the same size
    out, lse = map(library.get, quern.attention_varlen(x, x, x, offsets, offsets, return_lse=True))
    uncovered = np.r_[:3, 37:100]
    assert (out[uncovered] == 0).all() and (out[3:37] != 0).all()
    assert (lse[uncovered] == -np.inf).all() and np.isfinite(lse[3:37]).all()


def test_tokens_that_no_sequence_covers_stay_in_a_given_result(mutable_library, draw):
    x, out = (mutable_library.put(a) for a in (draw(9, 2, 8), np.full((9, 2, 8), 7, np.float32)))
    offsets = mutable_library.put(np.array([0, 4]))
    quern.attention_varlen(x, x, x, offsets, offsets, out=out)
    assert (mutable_library.get(out)[4:] == 7).all()


@pytest.mark.parametrize("bad", [[30, 7, 63], [0, 30, 37, 101], [-1, 100]])
def test_bad_offsets_are_loud(device, bad):
    x, offsets = torch.randn(100, 2, 8, device=device), torch.tensor(bad, device=device)
    if device == "cpu":
        with pytest.raises(ValueError, match=r"q_offsets\[\d\] = -?\d+ must be from"):
            quern.attention_varlen(x, x, x, offsets, offsets)
    else:
        assert quern.attention_varlen(x, x, x, offsets, offsets).isnan().all()


def in_pages(k, v, lengths, slots):
    """Both pools and the table. Pages are shuffled, and all that is unused is NaN or -1."""
    width = -(-k.shape[2] // slots)
    table = np.random.default_rng(1).permutation(len(k) * width).reshape(len(k), width)
    pools = [np.full((table.size, x.shape[1], slots, x.shape[3]), np.nan, x.dtype) for x in (k, v)]
    for i, length in enumerate(lengths):
        keys = np.arange(length)
        for pool, x in zip(pools, (k, v), strict=True):
            pool[table[i, keys // slots], :, keys % slots] = x[i, :, :length].swapaxes(0, 1)
        table[i, -(-length // slots) :] = -1
    return [*pools, table]


@pytest.mark.parametrize("slots", [1, 16, 100])
def test_a_paged_cache(library, dtype, draw, slots):
    q, k, v = (draw(*shape, dtype=dtype) for shape in SHAPES)
    lengths, options = np.array([55, 20], np.int32), {"causal": "bottom_right", "window": (9, 0)}
    parts = [in_pytorch(q[i], k[i, :, :n], v[i, :, :n], **options) for i, n in enumerate(lengths)]
    expected = [np.stack(part) for part in zip(*parts, strict=True)]
    arrays = [q, *in_pages(k, v, lengths, slots), lengths]
    check(library, quern.attention_paged, arrays, expected, **options)


def test_a_paged_bias_and_mask_follow_the_order_of_the_keys(library, draw):
    q, k, v = (draw(*shape) for shape in SHAPES)
    options = {"softcap": 2, "bias": draw(4, 37, 70), "mask": draw(2, 1, 1, 70) > -1}
    arrays = [q, *in_pages(k, v, [70, 70], 7), np.array([70])]
    check(library, quern.attention_paged, arrays, in_pytorch(q, k, v, **options), **options)


def test_a_missing_page_spoils_its_sequence_alone(draw):
    q, k, v = (draw(*shape) for shape in SHAPES)
    out = quern.attention_paged(q, *in_pages(k, v, [70, 16], 16), np.array([70, 17]))
    assert_close(out[0], in_pytorch(q, k, v)[0][0], np.float32, 70)
    assert np.isnan(out[1]).all()


def parts_in_pytorch(q, k, v):
    """Over three ranges of the keys, one of them empty."""
    keys = np.arange(k.shape[2])
    parts = [in_pytorch(q, k, v, mask=(a <= keys) & (keys < b)) for a, b in pairwise([0, 9, 9, 70])]
    return [np.stack(part) for part in zip(*parts, strict=True)]


def test_merged_parts_give_the_attention_over_all_keys(library, dtype, draw):
    arrays = [draw(*shape) for shape in SHAPES]
    outs, lses = parts_in_pytorch(*arrays)
    outs[1] = np.nan
    parts = [outs.astype(dtype), lses.astype(np.float64 if dtype == np.float64 else np.float32)]
    check(library, quern.merge_attention, parts, in_pytorch(*arrays))


def test_float_parts_merge_into_16_bits(mutable_library, draw):
    arrays, put = [draw(*shape) for shape in SHAPES], mutable_library.put
    outs, lses = (put(part.astype(np.float32)) for part in parts_in_pytorch(*arrays))
    out, lse = put(draw(2, 4, 37, 8, dtype=np.float16)), put(draw(2, 4, 37))
    assert quern.merge_attention(outs, lses, lse=lse, out=out) is out
    assert_close(mutable_library.get(out), in_pytorch(*arrays)[0], np.float16)
    assert_close(mutable_library.get(lse), in_pytorch(*arrays)[1], np.float32)
