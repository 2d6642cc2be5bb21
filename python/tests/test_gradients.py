"""Derivatives through PyTorch's autograd."""

import math

import numpy as np
import pytest
import torch
from operator_calls import CALLS, EVERY_OPTION, HALVES, LENGTHS, OFFSETS, PAGES, made
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import quern
from quern.torch import scaled_dot_product_attention

ops = torch.ops.quern

DIFFERENTIABLE = [c for c in CALLS if "paged" not in str(c[0]) and "argmax" not in str(c[0])]
every_call = pytest.mark.parametrize(
    ("operator", "arguments"), DIFFERENTIABLE, ids=[str(c[0]) for c in DIFFERENTIABLE]
)


def is_data(value):
    return torch.is_tensor(value) and value.is_floating_point()


def as_function(operator, arguments):
    """Of the floating tensors, and with all that the operator returns or writes."""
    places = [i for i, argument in enumerate(arguments) if is_data(argument)]
    written = [i for i, each in enumerate(operator.default._schema.arguments) if each.is_write]

    def function(*tensors):
        given = list(arguments)
        for place, tensor in zip(places, tensors, strict=True):
            given[place] = tensor.clone() if place in written else tensor
        results = operator(*given)
        if results is None:
            results = tuple(given[i] for i in written if i < len(given))
        results = results if isinstance(results, tuple) else (results,)
        return tuple(result.masked_fill(result.isneginf(), 0) for result in results)

    return function, [arguments[place].requires_grad_() for place in places]


def in_double(arguments, device):
    widened = [None if isinstance(a, torch.dtype) else a for a in made(arguments, device)]
    return [torch.randn_like(a, dtype=torch.double) if is_data(a) else a for a in widened]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@every_call
def test_first_and_second_derivatives_match_finite_differences(operator, arguments, device):
    function, inputs = as_function(operator, in_double(arguments, device))
    assert gradcheck(function, inputs, fast_mode=True)
    # The fast mode loses count of gradients that are constant, as those of outputs are.
    assert gradgradcheck(function, inputs, fast_mode=operator is not ops.layer_norm_into)


@every_call
def test_opcheck_with_gradients(operator, arguments, device):
    arguments = made(arguments, device)
    for argument, parameter in zip(arguments, operator.default._schema.arguments, strict=False):
        if is_data(argument) and not parameter.is_write:
            argument.requires_grad_()
    torch.library.opcheck(operator.default, arguments)


@every_call
def test_gradients_in_the_calls_own_types(operator, arguments, device):
    narrow = made(arguments, device)
    wide = [a.double() if is_data(a) else None if isinstance(a, torch.dtype) else a for a in narrow]

    def derivatives(given):
        function, inputs = as_function(operator, given)
        loss = sum((result.double() * 0.5 + 1).sin().sum() for result in function(*inputs))
        first = torch.autograd.grad(loss, inputs, create_graph=True, materialize_grads=True)
        total = sum(gradient.double().sum() for gradient in first)
        return *first, *torch.autograd.grad(total, inputs, materialize_grads=True)

    is_narrow = any(
        torch.bfloat16 in (getattr(a, "dtype", None), a if isinstance(a, torch.dtype) else None)
        for a in narrow
    )
    for result, exact in zip(derivatives(narrow), derivatives(wide), strict=True):
        assert (result - exact).norm() <= (0.1 if is_narrow else 1e-3) * (exact.norm() + 1)


DENSE = [(2, 4, 5, 8), (2, 2, 7, 8), (2, 2, 7, 6)]
PACKED = [(5, 4, 8), (7, 2, 8), (7, 2, 6), *OFFSETS]
BACKWARD_CALLS = [
    (ops.activate_backward, [(3, 7), (3, 7), [True], "gelu"]),
    (ops.gate_backward, [(3, 7), (7,), (3, 7), [False, True]]),
    (ops.softmax_backward, [(3, 7), (3, 7), [True, True], 0, 0.5, (7,)]),
    (ops.log_softmax_backward, [(3, 7), (3, 7), [True, False]]),
    (
        ops.layer_norm_backward,
        [(3, 7), (3, 7), [True] * 3, (7,), (7,), 0.1, None, None, (3,), (3,)],
    ),
    (
        ops.rms_norm_backward,
        [(3, 7), (3, 7), [True, True, False], (7,), None, 0.1, None, None, (3,)],
    ),
    (ops.max_backward, [LENGTHS.float(), torch.tensor(3.0), (), [True]]),
    (ops.merge_attention_backward, [(2, 5, 6), (2, 5), (5, 6), [True, True], (5,)]),
    (
        ops.attention_backward,
        [*DENSE, (2, 4, 5, 6), (2, 4, 5, 6), [True] * 4, *EVERY_OPTION, (2, 4, 5)],
    ),
    (
        ops.attention_varlen_backward,
        [*PACKED, (5, 4, 6), (5, 4, 6), [True] * 4, *EVERY_OPTION, (5, 4)],
    ),
    (ops.attention_varlen_double_backward, [*PACKED, (5, 4, 6), [True] * 6, *EVERY_OPTION, (5, 4)]),
    (ops.cross_entropy_backward, [(2, 7), LENGTHS, (2,), [True]]),
    (
        ops.attention_double_backward,
        [(5, 8), (7, 8), (7, 6), (5, 6), [True, False, True, False, True, False]],
    ),
]


@pytest.mark.parametrize(
    ("operator", "arguments"), BACKWARD_CALLS, ids=[str(c[0]) for c in BACKWARD_CALLS]
)
def test_opcheck_of_the_backward_operators(operator, arguments, device):
    torch.library.opcheck(operator.default, made(arguments, device))


@pytest.mark.parametrize(
    ("operator", "arguments"),
    [
        (ops.attention_with_lse, [(2, 4, 5, 3), (2, 2, 7, 3), (1, 2, 7, 2), *EVERY_OPTION]),
        (ops.attention, [(3,), (7, 3), (7, 2)]),
        (ops.attention_varlen_with_lse, [(6, 4, 3), (7, 2, 3), (7, 2, 2), *OFFSETS, *EVERY_OPTION]),
        (ops.attention_varlen, [(5, 2, 3), (8, 2, 3), (8, 2, 2), *OFFSETS, None, "bottom_right"]),
        (ops.layer_norm, [(3, 7), (7,), (7,)]),
    ],
    ids=str,
)
def test_third_derivatives(operator, arguments, device):
    function, inputs = as_function(operator, in_double(arguments, device))

    def gradients(*tensors):
        loss = sum(result.sin().sum() for result in function(*tensors))
        return torch.autograd.grad(loss, tensors, create_graph=True)

    assert gradgradcheck(gradients, inputs, fast_mode=True)


@pytest.mark.parametrize(
    "activation",
    [None, "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "softplus", "elu", "leaky_relu"],
)
def test_every_activation_twice(activation, device):
    x, g = (torch.randn(9, dtype=torch.double, device=device, requires_grad=True) for _ in range(2))
    assert gradgradcheck(
        lambda x, g: quern.gate(x, quern.activate(3 * g, activation), activation), (x, g)
    )


def test_the_second_derivative_of_a_layer_norm():
    t = torch.tensor(0.7, dtype=torch.double, requires_grad=True)
    weight = torch.tensor([1.0, 2.0], dtype=torch.double)
    loss = quern.layer_norm(torch.stack([t, 0 * t]), weight, eps=0.25).sum()
    (slope,) = torch.autograd.grad(loss, t, create_graph=True)
    assert torch.autograd.grad(slope, t)[0].item() == pytest.approx(0.774914, abs=1e-6)


def test_an_ignored_row_gives_no_nan_twice():
    logits = torch.tensor([[0, math.log(3)], [-math.inf, -math.inf]], requires_grad=True)
    loss = quern.cross_entropy(logits, torch.tensor([0, -100])).sum()
    (first,) = torch.autograd.grad(loss, logits, create_graph=True)
    torch.testing.assert_close(first, torch.tensor([[-0.75, 0.75], [0, 0]]))
    (second,) = torch.autograd.grad(first[:, 0].sum(), logits)
    torch.testing.assert_close(second, torch.tensor([[0.1875, -0.1875], [0, 0]]))


def test_a_gather_adds_its_gradients_without_stalling(device):
    table = torch.zeros(2, 3, dtype=torch.bfloat16, device=device, requires_grad=True)
    quern.gather(table, torch.zeros(1000, dtype=torch.long, device=device)).sum().backward()
    assert table.grad.tolist() == [[1000] * 3, [0] * 3]


def test_plain_functions_with_outputs_that_are_given(device):
    def block(x, residual, weight):
        total, kept = residual.clone(), x.new_empty(4, 6)
        normed = quern.rms_norm(x, weight[0], residual=total, sum=total)
        hidden = quern.matmul(normed, weight, activation="silu", preactivation=kept)
        scores = hidden + kept
        quern.softmax(scores, out=scores)
        quern.axpby(0.5, scores, 2.0, total[:, :])
        return quern.scatter_add(total, torch.tensor([1, 0, 1, 1], device=device), x[:2].clone())

    inputs = [
        torch.randn(n, 6, dtype=torch.double, device=device, requires_grad=True) for n in (4, 4, 6)
    ]
    with torch.no_grad():
        expected = block(*inputs)
    torch.testing.assert_close(block(*inputs), expected)
    assert gradcheck(block, inputs)
    assert gradgradcheck(block, inputs, fast_mode=True)


def test_a_given_output_that_does_not_fit_is_left_alone():
    x, out = torch.ones(1, 3, requires_grad=True), torch.zeros(2, 3)
    with pytest.raises(ValueError, match="out does not fit"):
        quern.softmax(x, out=out)
    assert not out.any()


def forces_and_their_gradients(attend, dtype, device):
    torch.manual_seed(1)
    drawn = [torch.randn(shape, dtype=torch.double) for shape in [(3, 2, 20, 8), (8, 24), (8,)]]
    positions, weight, cutoff = (each.to(device, dtype).requires_grad_() for each in drawn)
    q, k, v = (positions @ weight / 3).chunk(3, -1)
    bias = (positions[:, :1] @ cutoff).sigmoid().log()[:, :, None]
    energy = attend(q, k, v, bias).square().sum()
    (forces,) = torch.autograd.grad(energy, positions, create_graph=True)
    return forces, *torch.autograd.grad(forces.square().sum(), (weight, cutoff))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16], ids=str)
def test_the_drop_in_trains_on_forces(dtype, device):
    ours = forces_and_their_gradients(scaled_dot_product_attention, dtype, device)
    with sdpa_kernel(SDPBackend.MATH):
        exact = forces_and_their_gradients(
            functional.scaled_dot_product_attention, torch.double, device
        )
    for result, expected in zip(ours, exact, strict=True):
        assert (result - expected).norm() < 16 * torch.finfo(dtype).eps * expected.norm()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_16_bit_gradients_are_as_close_as_pytorchs(dtype, device):
    *inputs, upstream = torch.randn(4, 2, 4, 300, 64, device=device).to(dtype)

    def gradients(attend, own_type):
        tensors = [each.to(own_type).requires_grad_() for each in inputs]
        return torch.autograd.grad(attend(*tensors, is_causal=True), tensors, upstream.to(own_type))

    exact = gradients(functional.scaled_dot_product_attention, torch.double)
    ours = gradients(scaled_dot_product_attention, dtype)
    theirs = gradients(functional.scaled_dot_product_attention, dtype)
    for result, peer, expected in zip(ours, theirs, exact, strict=True):
        assert (result - expected).norm() <= 2 * (peer - expected).norm()


def test_a_hundred_runs_give_the_same_bits(device):
    first, *others = (
        forces_and_their_gradients(scaled_dot_product_attention, torch.float32, device)
        for _ in range(100)
    )
    assert all(torch.equal(a, b) for other in others for a, b in zip(first, other, strict=True))


def test_unseeded_dropout_has_the_mask_of_its_forward_call(device):
    q, v = torch.zeros(32, 4, device=device), torch.eye(32, device=device, requires_grad=True)
    weights = quern.attention(q, q, v, dropout=quern.Dropout(0.5))
    (gradient,) = torch.autograd.grad(weights, v, torch.eye(32, device=device))
    torch.testing.assert_close(gradient, weights.T)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.calls.append((function, arguments))
        return function(*arguments, **(keywords or {}))


def test_forces_compute_no_gradient_of_a_weight():
    x, weight = (torch.randn(4, 4, requires_grad=True) for _ in range(2))
    energy = quern.layer_norm(quern.matmul(x, weight), weight[0]).square().sum()
    with Recorder() as recorder:
        torch.autograd.grad(energy, x)
    assert [call[0] for call in recorder.calls].count(ops.matmul.default) == 1
    assert [a[2] for f, a in recorder.calls if f is ops.layer_norm_backward.default] == [
        [True, False, False]
    ]


def network(x, weight, tokens):
    hidden = quern.layer_norm(quern.gather(x, tokens), weight[0], weight[1])
    hidden = quern.rope(quern.matmul(hidden, weight, bias=weight[2], activation="gelu"), tokens)
    mixed = quern.attention(
        hidden, hidden, quern.gate(hidden, hidden), causal="top_left", bias=hidden[:, 0]
    )
    return quern.mean(quern.cross_entropy(quern.log_softmax(mixed), tokens))


def network_inputs(length, device):
    x, weight = (
        torch.randn(8, 8, device=device, dtype=torch.double, requires_grad=True) for _ in range(2)
    )
    return x, weight, torch.arange(length, device=device) % 7


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_training_step_compiles(dynamic, device):
    torch.compiler.reset()
    compiled = torch.compile(network, fullgraph=True, dynamic=dynamic)
    for length in [10, 23] if dynamic else [10]:
        inputs = network_inputs(length, device)
        results = (torch.autograd.grad(each(*inputs), inputs[:2]) for each in (compiled, network))
        torch.testing.assert_close(*results)


def test_checkpointing_recomputes(device):
    inputs = network_inputs(10, device)
    losses = checkpoint(network, *inputs, use_reentrant=False), network(*inputs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, inputs[:2]) for loss in losses))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_the_transforms_of_torch_func_nest():
    x, weight, tokens = network_inputs(5, "cpu")
    hessian = torch.autograd.functional.hessian(lambda x: network(x, weight, tokens), x)
    gradient = torch.func.grad(network)
    torch.testing.assert_close(
        gradient(x, weight, tokens), torch.autograd.grad(network(x, weight, tokens), x)[0]
    )
    along_ones = torch.func.grad(lambda x: gradient(x, weight, tokens).sum())(x)
    torch.testing.assert_close(along_ones, hessian.sum((0, 1)))
    torch.testing.assert_close(
        torch.func.jacrev(quern.softmax)(x[0]), torch.func.jacrev(lambda x: x.softmax(0))(x[0])
    )


def test_forward_mode_raises():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(3), torch.ones(3))
        for softmax in (quern.softmax, ops.softmax):
            with pytest.raises((ValueError, NotImplementedError), match="no forward-mode"):
                softmax(dual)
    for derivative in (torch.func.jacfwd, torch.func.hessian):
        with pytest.raises(NotImplementedError, match=r"forward.mode"):
            derivative(quern.softmax)(torch.ones(3))


def test_paged_attention_says_that_it_is_forward_only(device):
    q, *rest = made([(4, 5, 8), *PAGES, LENGTHS], device)
    with pytest.raises(RuntimeError, match="attention_paged is forward only"):
        quern.attention_paged(q.requires_grad_(), *rest)
    with torch.no_grad():
        assert quern.attention_paged(q, *rest).isfinite().all()


def test_an_argmax_takes_a_tensor_that_requires_grad():
    assert quern.argmax(HALVES.clone().requires_grad_()).tolist() == [6, 6, 6]


def test_a_gradient_is_refused_beside_another_librarys_array():
    with pytest.raises(ValueError, match=r"quern\.matmul: b requires grad"):
        quern.matmul(np.ones((3, 3), np.float32), torch.ones(3, 3, requires_grad=True))
