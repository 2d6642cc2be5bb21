"""How arrays come in: strides, writability, kinds, and what is refused."""

import tracemalloc

import numpy as np
import pytest
import torch

import quern

VIEWS = {
    "transposed": lambda x: x.T,
    "stepped": lambda x: x[1::2, 3::3],
    "reversed": lambda x: x[::-1, ::-1],
    "one row": lambda x: x[2:3],
}


def view_of(library, array, view):
    if library.name == "torch" and view == "reversed":
        pytest.skip("PyTorch has no negative strides")
    return VIEWS[view](array)


@pytest.mark.parametrize("view", VIEWS)
def test_any_strides_are_read(mutable_library, dtype, draw, view):
    x = draw(12, 40, dtype=dtype)
    result = quern.transpose(view_of(mutable_library, mutable_library.put(x), view))
    np.testing.assert_array_equal(mutable_library.get(result), VIEWS[view](x).T.astype(float))


@pytest.mark.parametrize("view", VIEWS)
def test_out_is_written_in_place_and_nothing_around_it(mutable_library, dtype, draw, view):
    expected = draw(12, 40, dtype=dtype)
    whole = mutable_library.put(expected)
    x = draw(*VIEWS[view](expected).T.shape, dtype=dtype)
    out = view_of(mutable_library, whole, view)
    assert quern.transpose(mutable_library.put(x), out=out) is out
    VIEWS[view](expected)[...] = x.T
    np.testing.assert_array_equal(mutable_library.get(whole), expected.astype(float))


def test_zero_strides_are_read(device):
    row = torch.tensor([1.0, 2.0, 3.0], device=device)
    torch.testing.assert_close(quern.softmax(row.expand(4, 3)), row.softmax(0).expand(4, 3))
    with pytest.raises(ValueError, match="overlaps itself"):
        quern.softmax(row.repeat(4, 1), out=row.expand(4, 3))


def test_inputs_are_not_copied(draw):
    x, y = draw(1000, 1000)[::-1].T, draw(1000, 1000)
    tracemalloc.start()
    quern.softmax(x, out=y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 100


def test_read_only_arrays_are_inputs_but_not_outputs(dtype, draw):
    x = np.broadcast_to(draw(5, dtype=dtype), (3, 5))
    np.testing.assert_array_equal(quern.transpose(x), x.T)
    frozen = draw(3, 5, dtype=dtype)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match=r"quern\.softmax: out is read-only"):
        quern.softmax(x, out=frozen)


def test_jax_arrays_are_never_written():
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.ones(4, np.float32), jax.devices("cpu")[0])
    with pytest.raises(ValueError, match=r"quern\.axpby: y is read-only"):
        quern.axpby(1.0, x, 1.0, x)
    first, second = quern.matmul(x, x), quern.matmul(x, x, alpha=2.0)
    assert (float(first), float(second), float(jax.numpy.zeros((), x.dtype))) == (4, 8, 0)
    with pytest.raises(ValueError, match="traced by JAX"):
        jax.jit(quern.softmax)(x)
    assert jax.jit(lambda y: y + quern.softmax(x))(x).tolist() == [1.25] * 4


def test_factors_may_be_any_scalars():
    for two in (2, np.float32(2), np.array(2), torch.tensor(2.0)):
        assert quern.axpby(two, np.ones(1), two, np.ones(1)) == 4


def test_libraries_mix_on_one_device(draw):
    a, b = draw(3, 4), draw(4, 5)
    assert isinstance(quern.matmul(torch.tensor(a), b), torch.Tensor)
    np.testing.assert_allclose(quern.matmul(a, torch.tensor(b)), a @ b, atol=1e-6)


class Foreign:
    """Has nothing but the protocol, and may claim to be somewhere else."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


def test_any_dlpack_producer_works_given_out(draw):
    x, out = draw(3, 4), draw(4, 3)
    quern.transpose(Foreign(x), out=Foreign(out))
    np.testing.assert_array_equal(out, x.T)
    with pytest.raises(TypeError, match="pass out="):
        quern.transpose(Foreign(x))
    with pytest.raises(TypeError, match="pass lse="):
        quern.attention(Foreign(x), x, x, out=x.copy(), return_lse=True)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="out is read-only"):
        quern.transpose(x, out=Foreign(out))


class Copier(Foreign):
    """Exports a copy, and owns up to that in one way or in none."""

    def __init__(self, array, manner):
        super().__init__(array)
        self.manner = manner

    def __dlpack__(self, *, stream=None, **options):
        if self.manner == "obeys copy=False" and options.get("copy") is False:
            raise BufferError("it needs a copy")
        if self.manner == "sets the flag":
            return self.array.__dlpack__(max_version=(1, 0), copy=True)
        if self.manner == "predates both" and options:
            raise TypeError("unexpected keyword")
        return self.array.copy().__dlpack__(**options)


@pytest.mark.parametrize("manner", ["obeys copy=False", "sets the flag", "predates both", "silent"])
def test_an_exported_copy_is_read_but_never_written(draw, manner):
    x, out = draw(3, 3), np.zeros((3, 3), np.float32)
    rows, whole = Copier(out[0].copy(), manner), Copier(x.copy(), manner)
    for name, call in {
        "out": lambda: quern.softmax(x, out=whole),
        "y": lambda: quern.axpby(1, x, 1, whole),
        "sum": lambda: quern.rms_norm(x, residual=x, sum=whole, out=out),
        "mean": lambda: quern.layer_norm(x, mean=rows, out=out),
        "lse": lambda: quern.attention(x, x, x, lse=rows, out=out),
    }.items():
        with pytest.raises(ValueError, match=f": {name} .* a copy"):
            call()
    assert not out.any()
    np.testing.assert_array_equal(quern.transpose(whole, out), x.T)


def test_a_tensor_on_a_gpu_that_is_not_current(gpu):
    cupy = pytest.importorskip("cupy")
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    x = torch.ones(4, device="cuda:1")
    with cupy.cuda.Device(1):
        other = cupy.ones(4, "float32")
    assert float(quern.matmul(x, x)) == float(quern.matmul(other, x)) == 4
    assert torch.cuda.current_device() == 0


def test_a_device_that_the_build_lacks_is_refused(draw):
    absent, name = ((2, 0), "CUDA") if "HIP" in quern.spaces else ((10, 0), "ROCm")
    with pytest.raises(ValueError, match=f"x is on {name} device 0, which this build .* cannot"):
        quern.softmax(Foreign(draw(3), absent))


def test_mixed_devices_are_refused(gpu, draw):
    on_gpu = torch.ones(3, 3, device="cuda")
    with pytest.raises(ValueError, match=r"b is on the host, but a is on \w+ device 0"):
        quern.matmul(on_gpu, draw(3, 3))
    with pytest.raises(ValueError, match=r"out is on \w+ device 0, but x is on the host"):
        quern.softmax(on_gpu.cpu(), out=on_gpu)


ONES = np.ones((2, 3), np.float32)
HALVES = ONES.astype(np.float16)
FROZEN = np.broadcast_to(np.float32(0), (2, 3))
LEARNED = torch.tensor(2.0, requires_grad=True)


def with_dropout(*fields):
    return lambda out: quern.softmax(ONES, out=out, dropout=quern.Dropout(*fields))


def with_options(operation, x=ONES, **options):
    return lambda out: operation(x, out=out, **options)


def with_matmul(**options):
    return lambda out: quern.matmul(ONES[:, :2], ONES, out, **options)


def with_attention(**options):
    return lambda out: quern.attention(ONES, ONES, ONES, out=out, **options)


def with_offsets(*offsets):
    return lambda out: quern.attention_varlen(*[ONES[None]] * 3, *offsets, out=out[None])


def with_pages(*integers):
    pages = ONES[None, None]
    return lambda out: quern.attention_paged(ONES, pages, pages, *integers, out=out[None])


def with_parts(*parts):
    return lambda out: quern.merge_attention(*parts, out=out)


def with_indices(operation, *indices, x=ONES, **options):
    return lambda out: operation(x, np.array(indices), out=out, **options)


def with_targets(*targets, **options):
    return lambda out: quern.cross_entropy(ONES, np.array(targets), out=out[:, 0], **options)


def with_rows(operation, x=ONES, **options):
    return lambda out: operation(x, out=out[:, 0], **options)


REFUSALS = [
    (TypeError, "x has dtype bool", with_options(quern.softmax, ONES > 0)),
    (TypeError, "mask has dtype float32, but must be bool", with_options(quern.softmax, mask=ONES)),
    (TypeError, "must be float16 or float32", with_options(quern.softmax, HALVES, bias=np.ones(3))),
    (TypeError, "weight has dtype float16", with_options(quern.rms_norm, weight=HALVES)),
    (TypeError, "out has dtype float32, but x", with_options(quern.layer_norm, HALVES)),
    (TypeError, "residual has dtype float32", with_options(quern.rms_norm, HALVES, residual=ONES)),
    (
        TypeError,
        "rstd .* must be float32$",
        with_options(quern.rms_norm, ONES, rstd=HALVES[:, 0]),
    ),
    (TypeError, "must be a quern.Dropout", with_options(quern.softmax, dropout=0.1)),
    (TypeError, "dropout.p must be a real", with_dropout("0.1")),
    (TypeError, "dropout.seed must be an integer", with_dropout(0.1, 1.0)),
    (TypeError, "dropout.offset must be an array", with_dropout(0.1, 0, 3)),
    (TypeError, "must be int32 or int64", with_dropout(0.1, 0, np.ones(1))),
    (TypeError, "order must be a sequence", with_options(quern.permute, order=(0.0, 1.0))),
    (ValueError, "dropout.p = 2", with_dropout(2)),
    (ValueError, "dropout.seed = -1", with_dropout(0.1, -1)),
    (ValueError, "must hold one integer", with_dropout(0.1, 0, np.arange(2))),
    (ValueError, "does not broadcast", with_options(quern.log_softmax, mask=ONES.T > 0)),
    (ValueError, "scale requires grad", with_options(quern.log_softmax, scale=LEARNED)),
    (ValueError, "weight requires grad", with_options(quern.layer_norm, weight=LEARNED)),
    (ValueError, "sum is read-only", with_options(quern.rms_norm, residual=ONES, sum=FROZEN)),
    (ValueError, "mean is read-only", with_options(quern.layer_norm, mean=FROZEN[:, 0])),
    (ValueError, "rstd is read-only", with_options(quern.rms_norm, rstd=FROZEN[:, 0])),
    (ValueError, "needs a residual", with_options(quern.rms_norm, sum=ONES.copy())),
    (ValueError, "must name each dimension", with_options(quern.permute, order=(0, 0))),
    (ValueError, "more than 8", with_options(quern.permute, order=range(9))),
    (TypeError, "x must be an array .* not list", lambda out: quern.softmax([1.0], out=out)),
    (TypeError, "y must be an array", lambda out: quern.axpby(1.0, out, 1.0, None)),
    (TypeError, "x has dtype int32", lambda out: quern.softmax(ONES.astype("i4"), out=out)),
    (TypeError, "x has dtype uint16", lambda out: quern.softmax(ONES.astype("u2"), out=out)),
    (TypeError, "y has dtype float32, but x", lambda out: quern.axpby(1, np.ones(3), 1, out)),
    (TypeError, "x has dtype >f4", lambda out: quern.softmax(ONES.astype(">f4"), out=out)),
    (TypeError, "x has dtype object", lambda out: quern.softmax(ONES.astype(object), out=out)),
    (TypeError, "x is a masked array", lambda out: quern.softmax(np.ma.array(ONES), out=out)),
    (TypeError, "x has no memory", lambda out: quern.softmax(torch.eye(3).to_sparse(), out=out)),
    (TypeError, "alpha must be a real number", lambda out: quern.axpby("1", ONES, 1, out)),
    (ValueError, "beta requires grad", lambda out: quern.axpby(1, ONES, LEARNED, out)),
    (ValueError, "dim = 2 is not a dimension", lambda out: quern.softmax(ONES, 2, out)),
    (
        ValueError,
        r"out has shape \(2, 3\), but .* \(3, 2\)",
        lambda out: quern.transpose(ONES, out),
    ),
    (ValueError, "as many columns", lambda out: quern.matmul(ONES, ONES, out)),
    (ValueError, "needs out", lambda out: quern.matmul(out, ONES.T, beta=1.0)),
    (ValueError, "overlaps", lambda out: quern.softmax(out[::-1], out=out)),
    (ValueError, "9 dimensions", lambda out: quern.softmax(ONES.reshape(6, *[1] * 8), out=out)),
    (ValueError, "causal must be", lambda out: quern.attention(*[ONES] * 3, causal=True, out=out)),
    (ValueError, "scale = nan", lambda out: quern.attention(*[ONES] * 3, scale=np.nan, out=out)),
    (ValueError, "'elu', 'leaky_relu' or None, not 'mish'", with_matmul(activation="mish")),
    (ValueError, r"preactivation \[3, 2\] must be", with_matmul(preactivation=ONES.T.copy())),
    (ValueError, "preactivation is read-only", with_matmul(preactivation=FROZEN)),
    (TypeError, "preactivation has dtype float16", with_matmul(preactivation=HALVES.copy())),
    (
        ValueError,
        "preactivation .* holds float16",
        lambda out: quern.matmul(HALVES[:, :2], HALVES, out, preactivation=HALVES.copy()),
    ),
    (ValueError, "precision must be 'full' or 'tf32', not None", with_matmul(precision=None)),
    (ValueError, r"matmul: bias .* does not broadcast", with_matmul(bias=ONES.T)),
    (TypeError, "matmul: bias has dtype float64", with_matmul(bias=np.ones(3))),
    (TypeError, r"window must be \(left, right\)", with_attention(window=4)),
    (TypeError, r"not \(1, 2, 3\)", with_attention(window=(1, 2, 3))),
    (TypeError, r"not \(1.5, None\)", with_attention(window=(1.5, None))),
    (TypeError, "each a 64-bit integer", with_attention(window=(0, 2**63))),
    (ValueError, "window.left = -1", with_attention(window=(-1, 0))),
    (ValueError, "softcap = -1", with_attention(softcap=-1)),
    (ValueError, "attention: precision must be", with_attention(precision="half")),
    (TypeError, "attention: mask has dtype float32", with_attention(mask=ONES[:, :2])),
    (TypeError, "kv_lengths has dtype float32", with_attention(kv_lengths=ONES[0, :1])),
    (TypeError, "lse has dtype float64", with_attention(lse=np.ones(2))),
    (ValueError, "lse is read-only", with_attention(lse=FROZEN[:, 0])),
    (TypeError, "q_offsets must be an array", with_offsets([0, 1], np.arange(2))),
    (TypeError, "kv_offsets has dtype uint8", with_offsets(np.arange(2), np.ones(2, "u1"))),
    (ValueError, "varlen: kv_offsets", with_offsets(np.arange(2), np.arange(3))),
    (TypeError, "page_table has dtype float32", with_pages(ONES[0], np.arange(1))),
    (TypeError, "paged: kv_lengths must be an array", with_pages(np.arange(1), None)),
    (ValueError, "paged: kv_lengths", with_pages(np.arange(1), np.arange(2))),
    (TypeError, "partial_lses has dtype float64", with_parts(ONES[None], np.ones((1, 2)))),
    (TypeError, "partial_outs has float16", with_parts(HALVES[None], ONES[:1, :2])),
    (ValueError, r"partial_lses \[2, 3\] must be", with_parts(ONES[None], ONES)),
    (ValueError, r"partial_outs \[3\] must have", with_parts(ONES[0], ONES[0])),
    (TypeError, "copy: out must be an array", lambda out: quern.copy(out, None)),
    (TypeError, "copy: out has dtype int32", lambda out: quern.copy(ONES, out.view("i4"))),
    (ValueError, "copy: x .* does not broadcast", with_options(quern.copy, ONES.T)),
    (ValueError, "copy: .* overlaps", lambda out: quern.copy(out[::-1], out)),
    (ValueError, "activate: activation must be", with_options(quern.activate, activation="Elu")),
    (TypeError, "gate: g has dtype float16", with_options(quern.gate, g=HALVES)),
    (ValueError, "gate: g .* does not broadcast", with_options(quern.gate, g=ONES.T)),
    (ValueError, "gate: .* overlaps", lambda out: quern.gate(ONES, out[0], out=out)),
    (TypeError, "positions has dtype float64", with_indices(quern.rope, 0.0)),
    (ValueError, "positions .* does not broadcast", with_indices(quern.rope, 0, 1, 2)),
    (ValueError, "must be even", with_indices(quern.rope, 0)),
    (ValueError, "base = 0.5", with_indices(quern.rope, 0, base=0.5)),
    (ValueError, "more than the pairs", with_indices(quern.rope, 0, frequencies=ONES[:, 0])),
    (TypeError, "frequencies has dtype float16", with_indices(quern.rope, 0, frequencies=HALVES)),
    (TypeError, "interleaved must be True or", with_indices(quern.rope, 0, interleaved="no")),
    (TypeError, "gather: indices has dtype bool", with_indices(quern.gather, True, False)),
    (ValueError, r"gather: indices\[1\] = 2 must", with_indices(quern.gather, 0, 2)),
    (ValueError, r"gather: indices\[1\] = -1 must", with_indices(quern.gather, 0, -1)),
    (ValueError, "gather: out has shape", with_indices(quern.gather, 0)),
    (ValueError, "scatter_add: .* = 4294967296", with_indices(quern.scatter_add, 0, 2**32)),
    (ValueError, r"scatter_add: x \[2, 3\] must be", with_indices(quern.scatter_add, 0)),
    (TypeError, "scatter_add: out has dtype", with_indices(quern.scatter_add, 0, 1, x=HALVES)),
    (TypeError, "scatter_add: out must be", lambda out: quern.scatter_add(out, np.arange(2), None)),
    (ValueError, "scatter_add: .* overlaps", lambda out: quern.scatter_add(out, np.arange(2), out)),
    (ValueError, "sum: dim = -3 is not a dimension", with_rows(quern.sum, dim=-3)),
    (TypeError, "sum: dim must be", with_rows(quern.sum, dim=(0, 1))),
    (ValueError, r"\(2,\), but the result has \(2, 1\)", with_rows(quern.mean, keepdim=True)),
    (ValueError, "max: .* has no largest element", with_rows(quern.max, ONES[:, :0])),
    (TypeError, "argmax: out has dtype float32", with_rows(quern.argmax)),
    (ValueError, r"targets\[1\] = 3 must", with_targets(0, 3)),
    (ValueError, r"targets\[1\] = -100 must", with_targets(0, -100, ignore_index=0)),
    (ValueError, r"targets \[1\] must be", with_targets(0)),
    (TypeError, "targets has dtype float64", with_targets(0.5, 0.5)),
    (TypeError, "ignore_index must be a 64-bit", with_targets(0, 0, ignore_index=2**63)),
    (ValueError, "meta device", lambda out: quern.softmax(torch.ones(3, device="meta"), out=out)),
    (ValueError, "negated", lambda out: quern.softmax(torch.tensor([1j]).conj().imag, out=out)),
]


@pytest.mark.parametrize(("error", "message", "call"), REFUSALS, ids=[r[1] for r in REFUSALS])
def test_a_bad_call_says_why_and_writes_nothing(error, message, call):
    out = np.full((2, 3), 7, np.float32)
    with pytest.raises(error, match=message):
        call(out)
    assert (out == 7).all()
