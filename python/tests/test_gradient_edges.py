"""Gradients at the limits of their types, and beside PyTorch's transforms, hooks and autocast."""

import math

import pytest
import torch
from torch.autograd.functional import hessian
from torch.autograd.graph import save_on_cpu
from torch.func import grad, jacrev, vjp, vmap
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import quern

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop")

INDICES = torch.tensor([2, 0, 2, 1])
WEIGHT = torch.linspace(-1, 2, 4, dtype=torch.double)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def doubles(*shape):
    return torch.randn(shape, dtype=torch.double)


def halves(values, device):
    return torch.tensor(values, dtype=torch.float16, device=device, requires_grad=True)


def second_derivative(function, x, upstream):
    """The Hessian of `function(x) . upstream`, times the same `upstream`."""
    x = x.clone().requires_grad_()
    (first,) = torch.autograd.grad(function(x), x, upstream, create_graph=True)
    return torch.autograd.grad(first, x, upstream, materialize_grads=True)[0]


@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: quern.matmul(x, x, out),
        lambda x, out: quern.matmul(x, x, out, beta=0.5, activation="silu"),
        lambda x, out: quern.attention(x, x, x, out=out),
    ],
    ids=["matmul", "matmul with beta", "attention"],
)
def test_autocast_leaves_a_call_with_a_given_output_alone(call, device):
    x = torch.randn(8, 8, device=device, requires_grad=True)

    def result_and_gradient():
        out = call(x, torch.ones_like(x))
        return out, *torch.autograd.grad(out.sum(), x)

    expected = result_and_gradient()
    with torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(result_and_gradient(), expected, rtol=0, atol=0)


def test_a_float32_bias_gets_a_sum_that_16_bits_cannot_hold(device):
    a, bias = halves([[0]] * 2049, device), torch.zeros(2, device=device, requires_grad=True)
    out = quern.matmul(a, halves([[0, 0]], device), bias=bias)
    out.backward(out.new_tensor([1, 64]).expand_as(out))
    assert bias.grad.tolist() == [2049, 2049 * 64]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_the_batches_of_a_broadcast_factor_are_summed_before_rounding(dtype, device):
    a = torch.ones(1, 1, 1, dtype=dtype, device=device, requires_grad=True)
    b = torch.tensor([[[512, 1]], [[-512, 0]]], dtype=dtype, device=device)
    quern.matmul(a, b).backward(b.new_tensor([512, 1]).expand_as(b))
    assert a.grad.item() == 1


def test_a_float32_gradient_may_be_beyond_the_range_of_the_factors(device):
    a, b = halves([[2**-10, 2**-9]], device), halves([[2**-8], [0]], device)
    out = quern.matmul(a, b, torch.empty(1, 1, device=device))
    out.backward(torch.full_like(out, 2**20))
    assert (a.grad.tolist(), b.grad.tolist()) == ([[2**12, 0]], [[2**10], [2**11]])


def test_axpby_scales_its_sum_before_rounding(device):
    x, y = halves([0], device), torch.zeros(1024, 1, dtype=torch.float16, device=device)
    quern.axpby(2**-8, x, 1.0, y).backward(torch.full_like(y, 128))
    assert x.grad.item() == 512


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_rope_turns_back_from_the_lowest_32_bit_position(dtype, device):
    x = doubles(1, 8).to(device).requires_grad_()
    turned = quern.rope(x, torch.tensor([-(2**31)], dtype=dtype, device=device))
    torch.testing.assert_close(torch.autograd.grad(turned, x, turned)[0], x)


@pytest.mark.parametrize("softmax", [quern.softmax, quern.log_softmax])
def test_a_row_with_no_finite_score_has_no_second_derivative(softmax, device):
    x = torch.tensor([[0.5, 1, -1], [-math.inf] * 3], device=device)
    upstream = torch.randn_like(x)
    result = second_derivative(softmax, x, upstream)
    peer = getattr(torch, softmax.__name__)
    torch.testing.assert_close(
        result[0], second_derivative(lambda x: peer(x, 0), x[0], upstream[0])
    )
    assert result[1].tolist() == [0, 0, 0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    ("activation", "slope"),
    [(name, 1) for name in ("relu", "gelu", "gelu_tanh", "silu", "softplus", "elu")]
    + [("sigmoid", 0), ("tanh", 0)],
)
def test_activations_are_straight_far_out(activation, slope, dtype, device):
    far = [999, 1e30, torch.finfo(dtype).max, math.inf]
    x = torch.tensor([far, [-each for each in far]], dtype=dtype, device=device, requires_grad=True)
    upstream = torch.ones_like(x, requires_grad=True)
    for result in (quern.activate(x, activation), quern.gate(torch.ones_like(x), x, activation)):
        (first,) = torch.autograd.grad(result, x, upstream, create_graph=True)
        curvature, slopes = torch.autograd.grad(first.sum(), (x, upstream), materialize_grads=True)
        assert not curvature.any()
        assert slopes.tolist() == [[slope] * 4, [0] * 4]


@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh", "silu"])
def test_the_second_derivative_at_nan_is_nan(activation):
    x = torch.tensor([math.nan])
    assert second_derivative(lambda x: quern.activate(x, activation), x, torch.ones(1)).isnan()


def overwriting(x):
    y = x * 2
    return quern.softmax(y[:], out=y)


# Functions of a 4 x 4 tensor, and the same in PyTorch.
PAIRS = {
    "gather": (lambda x: quern.gather(x, INDICES), lambda x: x[INDICES]),
    "scatter_add": (
        lambda x: quern.scatter_add(x, INDICES, x.square()),
        lambda x: x.square().index_add(0, INDICES, x),
    ),
    "axpby": (lambda x: quern.axpby(2.0, x[0], 3.0, x.sin()), lambda x: 2 * x[0] + 3 * x.sin()),
    "copy": (lambda x: quern.copy(x[0], x.sin()), lambda x: x[0].expand(4, 4)),
    "softmax": (quern.softmax, lambda x: x.softmax(-1)),
    "softmax in place": (overwriting, lambda x: (2 * x).softmax(-1)),
    "gate": (lambda x: quern.gate(x, x), lambda x: x * functional.silu(x)),
    "rms_norm": (
        lambda x: quern.rms_norm(x, x[0], eps=0.1),
        lambda x: functional.rms_norm(x, [4], x[0], 0.1),
    ),
    "layer_norm with a fixed weight": (
        lambda x: quern.layer_norm(x, WEIGHT, eps=0.1),
        lambda x: functional.rms_norm(x - x.mean(-1, keepdim=True), [4], WEIGHT, 0.1),
    ),
    "matmul": (lambda x: quern.matmul(x.view(2, 2, 4), x), lambda x: x.view(2, 2, 4) @ x),
    "attention": (lambda x: quern.attention(x, x, x), lambda x: (x @ x.T / 2).softmax(-1) @ x),
}
every_pair = pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)


def loss_of(function):
    return lambda x: function(x).sin().sum()


TRANSFORMS = {
    "jacrev": lambda f, x: jacrev(f)(x),
    "jacrev(grad)": lambda f, x: jacrev(grad(loss_of(f)))(x),
    "jacrev(jacrev)": lambda f, x: jacrev(jacrev(loss_of(f)))(x),
    "vjp(grad)": lambda f, x: vjp(grad(loss_of(f)), x)[1](x),
    "vmap": lambda f, x: vmap(f)(torch.stack([x, x.cos()])),
    "vmap(grad)": lambda f, x: vmap(grad(loss_of(f)))(torch.stack([x, x.cos()])),
    "grad(vmap)": lambda f, x: grad(loss_of(vmap(f)))(torch.stack([x, x.cos()])),
    "vectorized hessian": lambda f, x: hessian(loss_of(f), x, vectorize=True),
}


@every_pair
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_the_transforms_give_what_they_do_of_pytorchs_functions(transform, pair):
    x = doubles(4, 4)
    torch.testing.assert_close(*(transform(function, x) for function in pair))


@every_pair
def test_three_derivatives_under_saved_tensor_hooks(pair):
    x = doubles(4, 4).requires_grad_()

    def derivatives(function):
        found = [function(x)]
        for _ in range(3):
            found += torch.autograd.grad(found[-1].sin().sum(), x, create_graph=True)
        return found

    expected = derivatives(pair[1])
    with save_on_cpu():
        torch.testing.assert_close(derivatives(pair[0]), expected)


@every_pair
def test_forces_inside_a_checkpoint(pair):
    x = doubles(4, 4).requires_grad_()

    def forces(function):
        return torch.autograd.grad(loss_of(function)(x), x, create_graph=True)[0]

    results = checkpoint(forces, pair[0], use_reentrant=False), forces(pair[1])
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), x) for each in results))


@pytest.mark.parametrize("shape", [(3, 4), (1, 5)], ids=["would broadcast", "would not"])
def test_a_matmul_adds_to_no_output_of_another_shape(shape):
    a, out = torch.ones(1, 2, requires_grad=True), torch.zeros(shape)
    with pytest.raises(ValueError, match="out does not fit"):
        quern.matmul(a, torch.ones(2, 4), out, beta=1.0)
    assert not out.any()


def test_an_output_whose_storage_was_freed_is_refused():
    x, out = torch.ones(4, 4, requires_grad=True), torch.zeros(4, 4)
    out.untyped_storage().resize_(0)
    for call in (lambda: quern.softmax(x, out=out), lambda: quern.axpby(1.0, x, 1.0, out)):
        with pytest.raises(ValueError, match="has no memory"):
            call()
