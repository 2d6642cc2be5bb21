"""torch.ops.quern."""

import pytest
import torch
from operator_calls import (
    HALVES,
    LENGTHS,
    MASK,
    OFFSETS,
    PAGES,
    STEP,
    every_call,
    made,
)
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right, causal_upper_left

import quern
from quern.torch import scaled_dot_product_attention

ops = torch.ops.quern


@every_call
def test_opcheck(operator, arguments, device):
    torch.library.opcheck(operator.default, made(arguments, device))


def test_opcheck_of_a_result_that_follows_its_input(device):
    torch.library.opcheck(ops.softmax.default, [torch.randn(3, 7, device=device).T])


def test_the_softmaxes_pass_their_options_on(device):
    x, bias, mask, offset = made([HALVES, (7,), MASK, torch.tensor([2])], device)
    options = {"scale": 0.5, "bias": bias, "mask": mask}
    out = torch.empty_like(x, dtype=torch.float32)
    quern.softmax(x, 0, out, **options, dropout=quern.Dropout(0.3, 2**64 - 5, offset))
    drawn = {"dropout_p": 0.3, "seed": -5, "offset": offset}
    torch.testing.assert_close(ops.softmax(x, 0, **options, dtype=out.dtype, **drawn), out)
    quern.log_softmax(x, 0, out, **options)
    torch.testing.assert_close(ops.log_softmax(x, 0, **options, dtype=out.dtype), out)


def test_a_reduction_may_be_widened(device):
    x = HALVES.to(device)
    for ours, theirs in [(ops.sum, torch.sum), (ops.mean, torch.mean), (ops.max, torch.amax)]:
        torch.testing.assert_close(ours(x, 0, True, torch.float32), theirs(x.float(), 0, True))
    with pytest.raises(TypeError, match=r"out has dtype torch\.float64"):
        ops.sum(x, dtype=torch.float64)


def test_the_matmuls_pass_their_options_on(device):
    a, b, bias, out = made([HALVES, HALVES.T, (3,), (3, 3)], device)
    options = {"alpha": 0.5, "bias": bias, "activation": "silu"}
    scaled = 0.5 * a.float() @ b.float() + bias
    torch.testing.assert_close(
        ops.matmul(a, b, **options, dtype=out.dtype), functional.silu(scaled)
    )
    expected = functional.silu(scaled + 2 * out)
    ops.matmul_into(a, b, out, beta=2.0, **options)
    torch.testing.assert_close(out, expected)
    for operator, tensors in [(ops.matmul, [a, b]), (ops.matmul_into, [a, b, out])]:
        with pytest.raises(ValueError, match="precision must be"):
            operator(*tensors, precision="half")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("attention", [(2, 4, 5, 8), (2, 2, 7, 8), (2, 2, 7, 6)]),
        ("attention_varlen", [(5, 4, 8), (7, 2, 8), (7, 2, 6), *OFFSETS]),
        ("attention_paged", [(2, 4, 5, 8), *PAGES]),
    ],
)
@pytest.mark.parametrize("causal", [None, "top_left"])
def test_the_attentions_pass_their_options_on(device, name, arguments, causal):
    *tensors, bias, mask, lengths, step = made([*arguments, (7,), MASK, LENGTHS + 1, STEP], device)
    options = {"scale": 0.3, "causal": causal, "softcap": 1.5}
    options |= {"bias": bias, "mask": mask, "kv_lengths": lengths}
    dropout = quern.Dropout(0.3, 2**64 - 5, step)
    function = getattr(quern, name)
    expected = function(*tensors, **options, window=(1, 2), dropout=dropout, return_lse=True)
    options |= {"window_left": 1, "window_right": 2, "dropout_p": 0.3, "seed": -5, "offset": step}
    torch.testing.assert_close(getattr(ops, name)(*tensors, **options), expected[0])
    torch.testing.assert_close(getattr(ops, f"{name}_with_lse")(*tensors, **options), expected)
    with pytest.raises(ValueError, match="precision must be"):
        getattr(ops, name)(*tensors, kv_lengths=lengths, precision="half")


def test_a_decoding_step_compiles_for_any_batch(device):
    def step(q, pages, table, lengths):
        own = ops.attention_with_lse(q, q, q)
        cached = ops.attention_paged_with_lse(q, pages, pages, table, lengths)
        return ops.merge_attention(*(torch.stack(pair) for pair in zip(own, cached, strict=True)))

    torch.compiler.reset()
    compiled = torch.compile(step, fullgraph=True, dynamic=True)
    for batch in (3, 5):
        table, lengths = torch.arange(batch)[:, None], torch.full([batch], 4)
        q, pages, *integers = made([(batch, 2, 1, 8), (batch, 2, 4, 8), table, lengths], device)
        keys = torch.cat([pages, q], 2)
        torch.testing.assert_close(compiled(q, pages, *integers), ops.attention(q, keys, keys))


@pytest.mark.parametrize(
    ("key_heads", "more", "options"),
    [
        (4, [MASK[None]], {"scale": 0.3}),
        (1, [(4, 5, 7)], {}),
        (2, [None, 0.0, True], {"enable_gqa": True}),
    ],
)
def test_the_drop_in_agrees_with_pytorch(device, key_heads, more, options):
    arguments = made([(2, 4, 5, 8), (2, key_heads, 7, 8), (2, key_heads, 7, 6), *more], device)
    with sdpa_kernel(SDPBackend.MATH):
        expected = functional.scaled_dot_product_attention(*arguments, **options)
    torch.testing.assert_close(scaled_dot_product_attention(*arguments, **options), expected)


def test_the_drop_in_refuses_what_it_would_misread():
    q, k = torch.ones(4, 3, 8), torch.ones(2, 5, 8)
    with pytest.raises(ValueError, match="enable_gqa"):
        scaled_dot_product_attention(q, k, k)
    with pytest.raises(ValueError, match="other lengths"):
        scaled_dot_product_attention(q[:2], k, k, causal_lower_right(3, 4))
    with pytest.raises(ValueError, match="cannot go with is_causal"):
        scaled_dot_product_attention(q[:2], k, k, causal_lower_right(3, 5), is_causal=True)


@pytest.mark.parametrize("causal", [causal_upper_left, causal_lower_right])
def test_the_drop_in_takes_a_causal_bias(device, causal):
    q, k, v = made([(2, 4, 5, 8), (2, 4, 7, 8), (2, 4, 7, 8)], device)
    expected = functional.scaled_dot_product_attention(q, k, v, causal(5, 7)._materialize(device))
    torch.testing.assert_close(scaled_dot_product_attention(q, k, v, causal(5, 7)), expected)


def test_a_factor_that_needs_a_gradient_is_refused():
    q, learned = torch.ones(3, 3), torch.tensor(2.0, requires_grad=True)
    for call in (
        lambda: ops.axpby(1.0, q, learned, q),
        lambda: ops.softmax(q, scale=learned),
        lambda: ops.rms_norm(q, eps=learned),
        lambda: ops.matmul(q, q, learned),
        lambda: ops.attention(q, q, q, learned),
        lambda: ops.attention(q, q, q, softcap=learned),
    ):
        with pytest.raises(RuntimeError, match="Expected a value of type"):
            call()
    with pytest.raises(ValueError, match="scale requires grad"):
        scaled_dot_product_attention(q, q, q, scale=learned)
    torch.testing.assert_close(scaled_dot_product_attention(q, q, q, scale=learned.detach()), q)


@pytest.mark.parametrize(("name", "expected"), [("softmax", 1), ("log_softmax", 0)])
def test_a_softmax_of_rank_0(device, name, expected):
    x = torch.tensor(-7.0, device=device)
    assert getattr(ops, name)(x).tolist() == getattr(ops, name)(x, 0).tolist() == expected


@pytest.mark.parametrize("compiles", [False, True])
def test_the_drop_in_draws_from_pytorchs_generator(device, compiles):
    torch.compiler.reset()
    attend = torch.compile(scaled_dot_product_attention, fullgraph=True, disable=not compiles)
    q, v = torch.zeros(64, 8, device=device), torch.eye(64, device=device)
    visible = torch.ones(64, dtype=torch.bool, device=device)

    def two_draws():
        torch.manual_seed(1)
        return [attend(q, q, v, visible, 0.25) for _ in range(2)]

    first, second = two_draws()
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.04)
    assert not torch.equal(first, second)
    torch.testing.assert_close(two_draws(), [first, second])


def test_packed_attention_compiles_for_any_batch(device):
    def block(x, w, offsets):
        x = ops.matmul(x, w, bias=w[0], activation="gelu")
        window = x.shape[0] // 4
        out, lse = ops.attention_varlen_with_lse(x, x, x, offsets, offsets, window_left=window)
        return out * lse[..., None]

    torch.compiler.reset()
    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    for starts in ([0, 4, 10], [0, 3, 9, 23]):
        arguments = made([(starts[-1], 2, 8), (8, 8), torch.tensor(starts)], device)
        torch.testing.assert_close(compiled(*arguments), block(*arguments))


def layer(x, w):
    normed, total = ops.add_rms_norm(x, x.sin(), w[0], eps=0.1)
    normed, mean, rstd = ops.layer_norm_with_statistics(normed, w[1], w[2], 0.1)
    normed, total = ops.add_layer_norm(normed, total * (mean + rstd)[:, None], bias=w[3])
    normed, rstd = ops.rms_norm_with_statistics(ops.layer_norm(normed) + ops.rms_norm(total))
    x = ops.log_softmax(normed * rstd[:, None], scale=0.5, bias=w[4])
    hidden = ops.matmul(x + 1, ops.transpose(w))
    mixed = ops.attention(hidden, x, x, causal="top_left")
    ops.axpby(0.5, x, 2.0, mixed)
    ops.matmul_into(x, w, mixed, beta=1.0)
    weights = ops.softmax(ops.permute(mixed, [1, 0]).T, 0, mask=x >= x.mean(0))
    return weights * 3, ops.softmax(x, dropout_p=0.5, seed=3)


def plain_layer(x, w):
    total = x + x.sin()
    normed = functional.rms_norm(total, [16], w[0], 0.1)
    normed, mean, rstd = torch.native_layer_norm(normed, [16], w[1], w[2], 0.1)
    total = normed + total * (mean + rstd)
    normed = functional.layer_norm(total, [16], bias=w[3])
    normed = functional.layer_norm(normed, [16]) + functional.rms_norm(total, [16], eps=1e-5)
    x = torch.log_softmax(0.5 * normed / (normed.square().mean(-1, True) + 1e-5) + w[4], -1)
    mixed = functional.scaled_dot_product_attention((x + 1) @ w.T, x, x, is_causal=True)
    scores = (0.5 * x + 2 * mixed + x @ w).masked_fill(x < x.mean(0), -torch.inf)
    return torch.softmax(scores, 0) * 3, quern.softmax(x, dropout=quern.Dropout(0.5, 3))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_whole_graph_compiles(device, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, dynamic=dynamic)
    for length in [10, 23] if dynamic else [10]:
        x, w = (torch.randn(n, 16, device=device, dtype=torch.double) for n in (length, 16))
        torch.testing.assert_close(compiled(x, w), plain_layer(x, w))


def language_model(tokens, table):
    """Calls the plain functions. Gives a loss, the next token and each token's summed states."""
    x = quern.rope(quern.gather(table, tokens), torch.arange(len(tokens), device=table.device))
    kept = table.new_empty(len(x), 16)
    hidden = quern.matmul(x, table.T, activation="tanh", preactivation=kept)
    x = quern.gate(hidden[:, :8], kept[:, 8:]) + quern.activate(x, "elu")
    logits = quern.copy(x - quern.max(x, keepdim=True), torch.empty_like(x, dtype=torch.float64))
    totals = quern.scatter_add(x, tokens, torch.zeros_like(table))
    loss = quern.mean(quern.cross_entropy(logits, tokens, ignore_index=3))
    return loss, quern.argmax(logits)[-1], quern.sum(totals, 0)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_language_model_compiles(device, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(language_model, fullgraph=True, dynamic=dynamic)
    for number, length in enumerate([10, 23] if dynamic else [10]):
        arguments = made([torch.arange(length) % 7, (16, 8)], device)
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            torch.testing.assert_close(compiled(*arguments), language_model(*arguments))


def test_a_meta_tensor_gives_a_shape_and_does_not_mix():
    meta = torch.ones(3, 5, device="meta")
    assert ops.matmul(meta.T, meta).shape == (5, 5)
    with pytest.raises(ValueError, match="must share a device"):
        ops.matmul(torch.ones(2, 3), meta)
    with pytest.raises(ValueError, match=r"residual .* holds float16, but x .* holds float"):
        ops.add_rms_norm(meta, meta.half())
    with pytest.raises(ValueError, match="as many columns"):
        ops.matmul(meta, meta)


@pytest.mark.parametrize("library", [quern, ops], ids=["function", "operator"])
@pytest.mark.parametrize(
    "overwrite",
    [
        lambda library, y: library.axpby(1.0, y, 1.0, y),
        lambda library, y: library.copy(y + 1, y),
        lambda library, y: library.scatter_add(y + 1, torch.arange(3), y),
    ],
    ids=["axpby", "copy", "scatter_add"],
)
def test_autograd_notices_an_overwritten_tensor(library, overwrite):
    saved = torch.ones(3)
    loss = (torch.ones(3, requires_grad=True) * saved).sum()
    overwrite(library, saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("name", ["sum", "mean", "rstd", "out"])
def test_autograd_notices_each_output_of_a_norm(name):
    x, residual = torch.ones(3, 1), torch.ones(3, 1)
    outputs = {key: torch.ones(3, 1) for key in ["sum", "mean", "rstd", "out"]}
    loss = (torch.ones(3, 1, requires_grad=True) * outputs[name]).sum()
    quern.layer_norm(x, residual=residual, **outputs)
    assert x._version == residual._version == 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
