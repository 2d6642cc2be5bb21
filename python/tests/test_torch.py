"""torch.ops.quern, and the refusal of gradients."""

import pytest
import torch
from torch.nn import functional

import quern
import quern.torch

ops = torch.ops.quern

MASK = torch.tensor([True, False, True, True, False, True, True])
HALVES = torch.linspace(-2, 2, 21, dtype=torch.bfloat16).reshape(7, 3).T

# Tuples are the shapes of random tensors.
CALLS = [
    (ops.axpby, [0.5, (7,), 0.7, (3, 7)]),
    (ops.softmax, [(3, 7)]),
    (ops.softmax, [(2, 3, 7), 1]),
    (ops.softmax, [HALVES, -1, 0.5, (7,), MASK, torch.float32, 0.3, -5, torch.tensor([2])]),
    (ops.log_softmax, [HALVES, -1, 0.5, (3, 1), MASK, torch.float32]),
    (ops.layer_norm, [HALVES, (7,), (7,), 0.1]),
    (ops.rms_norm, [(3, 7)]),
    (ops.add_layer_norm, [(3, 7), (3, 7), None, (7,)]),
    (ops.add_rms_norm, [HALVES, HALVES, (7,)]),
    (ops.layer_norm_with_statistics, [HALVES]),
    (ops.rms_norm_with_statistics, [(7,), (7,)]),
    (ops.transpose, [(2, 3, 7)]),
    (ops.permute, [(2, 3, 7), [-1, 0, 1]]),
    (ops.matmul, [(2, 1, 3, 7), (4, 7, 5), 2.0]),
    (ops.matmul, [(7,), (4, 7, 5)]),
    (ops.matmul, [(7,), (7,)]),
    (ops.matmul_into, [(3, 7), (7, 5), (3, 5), 1.0, 0.5]),
    (ops.attention, [(2, 4, 5, 8), (2, 2, 9, 8), (2, 2, 9, 6), 0.3, "bottom_right"]),
    (ops.attention, [(5, 8), (2, 1, 9, 8), (1, 9, 6)]),
    (ops.attention, [(8,), (9, 8), (9, 6)]),
]
every_call = pytest.mark.parametrize(
    ("operator", "arguments"), CALLS, ids=[str(c[0]) for c in CALLS]
)


def made(arguments, device):
    drawn = [torch.randn(a) if isinstance(a, tuple) else a for a in arguments]
    return [a.to(device, copy=True) if torch.is_tensor(a) else a for a in drawn]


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


@every_call
def test_an_operator_refuses_any_input_that_needs_a_gradient(operator, arguments, device):
    arguments = made(arguments, device)
    for tensor in (a for a in arguments if torch.is_tensor(a) and a.is_floating_point()):
        tensor.requires_grad_()
        with pytest.raises(RuntimeError, match="has no gradient"):
            operator(*arguments)
        with torch.no_grad():
            operator(*arguments)
        tensor.requires_grad_(False)


def test_a_meta_tensor_gives_a_shape_and_does_not_mix():
    meta = torch.ones(3, 5, device="meta")
    assert ops.matmul(meta.T, meta).shape == (5, 5)
    with pytest.raises(ValueError, match="must share a device"):
        ops.matmul(torch.ones(2, 3), meta)
    with pytest.raises(ValueError, match="x and residual must share a type"):
        ops.add_rms_norm(meta, meta.half())
    with pytest.raises(RuntimeError, match="as many columns"):
        ops.matmul(meta, meta)


def test_compiling_refuses_an_input_that_needs_a_gradient():
    torch.compiler.reset()
    compiled = torch.compile(lambda x: ops.softmax(x), fullgraph=True)
    with pytest.raises(Exception, match="has no gradient"):
        compiled(torch.randn(3, requires_grad=True))


def test_a_function_refuses_an_input_that_needs_a_gradient(device):
    weight = torch.nn.Parameter(torch.randn(3, 3, device=device))
    with pytest.raises(ValueError, match=r"quern\.matmul: b requires grad"):
        quern.matmul(weight.detach(), weight)
    with torch.inference_mode():
        out = torch.empty_like(weight)
        torch.testing.assert_close(quern.softmax(weight, out=out), weight.softmax(-1))


def test_a_forward_mode_tangent_is_refused_rather_than_dropped():
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(3), torch.ones(3))
        for softmax in (quern.softmax, ops.softmax):
            with pytest.raises((ValueError, RuntimeError), match="no gradient"):
                softmax(dual)


@pytest.mark.parametrize("axpby", [quern.axpby, ops.axpby])
def test_autograd_notices_an_overwritten_tensor(axpby):
    saved = torch.ones(3)
    loss = (torch.ones(3, requires_grad=True) * saved).sum()
    axpby(1.0, saved, 1.0, saved)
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
