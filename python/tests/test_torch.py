"""torch.ops.quern, and the refusal of gradients."""

import pytest
import torch

import quern
import quern.torch

ops = torch.ops.quern

# Tuples are the shapes of tensors.
CALLS = [
    (ops.axpby, [0.5, (7,), 0.7, (3, 7)]),
    (ops.softmax, [(3, 7)]),
    (ops.softmax, [(2, 3, 7), 1]),
    (ops.transpose, [(2, 3, 7)]),
    (ops.matmul, [(2, 1, 3, 7), (4, 7, 5), 2.0]),
    (ops.matmul, [(7,), (4, 7, 5)]),
    (ops.matmul, [(7,), (7,)]),
    (ops.matmul_into, [(3, 7), (7, 5), (3, 5), 1.0, 0.5]),
    (ops.attention, [(2, 4, 5, 8), (2, 2, 9, 8), (2, 2, 9, 6), 0.3, "bottom_right"]),
    (ops.attention, [(5, 8), (2, 1, 9, 8), (1, 9, 6)]),
    (ops.attention, [(8,), (9, 8), (9, 6)]),
]
every_call = pytest.mark.parametrize(("operator", "arguments"), CALLS, ids=str)


def made(arguments, device):
    return [torch.randn(a, device=device) if isinstance(a, tuple) else a for a in arguments]


@every_call
def test_opcheck(operator, arguments, device):
    torch.library.opcheck(operator.default, made(arguments, device))


def test_opcheck_of_a_result_that_follows_its_input(device):
    torch.library.opcheck(ops.softmax.default, [torch.randn(3, 7, device=device).T])


def layer(x, w):
    hidden = ops.matmul(x + 1, ops.transpose(w))
    mixed = ops.attention(hidden, x, x, causal="top_left")
    ops.axpby(0.5, x, 2.0, mixed)
    ops.matmul_into(x, w, mixed, beta=1.0)
    return ops.softmax(mixed.T, 0) * 3


def plain_layer(x, w):
    attention = torch.nn.functional.scaled_dot_product_attention
    mixed = attention((x + 1) @ w.T, x, x, is_causal=True)
    return torch.softmax((0.5 * x + 2 * mixed + x @ w).T, 0) * 3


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
    for tensor in filter(torch.is_tensor, arguments):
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
