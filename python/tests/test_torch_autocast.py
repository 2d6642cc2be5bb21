"""Under autocast, each operation has the type and the values of its counterpart in PyTorch."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.nn import functional

import quern
import quern.torch

ops = torch.ops.quern
sdpa = functional.scaled_dot_product_attention


def one_sequence(x):
    return torch.tensor([0, len(x)], device=x.device)


def varlen(attention):
    return lambda x, y: attention(x[:, None], *[y[:, None]] * 2, *[one_sequence(x)] * 2)[:, 0]


def paged(attention):
    return lambda x, y: attention(x, *[y[None, None]] * 2, *one_sequence(x)[:, None])[0]


def layer_norm(x, weight=None):
    """PyTorch's on the CPU takes no 16-bit weight beside float32."""
    return functional.layer_norm(x, [8], weight if weight is None else weight.to(x.dtype))


# PyTorch's, and then quern's spellings of it.
COUNTERPARTS = {
    "matmul": (torch.matmul, quern.matmul, ops.matmul),
    "linear": (
        lambda x, y: functional.linear(x, y, y[0]),
        lambda x, y: quern.matmul(x, y.T, bias=y[0]),
    ),
    "attention": (
        lambda x, y: sdpa(x, y, y),
        lambda x, y: quern.attention(x, y, y, return_lse=True)[0],
        lambda x, y: ops.attention(x, y, y),
        varlen(quern.attention_varlen),
        paged(quern.attention_paged),
    ),
    "attention with a bias": (
        lambda x, y: sdpa(x, y, y, y),
        lambda x, y: quern.torch.scaled_dot_product_attention(x, y, y, y),
    ),
    "softmax": (
        lambda x, y: x.softmax(-1),
        lambda x, y: quern.softmax(x),
        lambda x, y: ops.softmax(x),
    ),
    "softmax of a given type": (
        lambda x, y: x.softmax(-1, x.dtype),
        lambda x, y: ops.softmax(x, dtype=x.dtype),
    ),
    "log_softmax": (lambda x, y: x.log_softmax(-1), lambda x, y: quern.log_softmax(x)),
    "layer_norm": (
        lambda x, y: layer_norm(x, y[0]),
        lambda x, y: quern.layer_norm(x, y[0]),
        lambda x, y: ops.layer_norm_with_statistics(x, y[0])[0],
    ),
    "rms_norm": (
        lambda x, y: functional.rms_norm(x, [8], eps=1e-5),
        lambda x, y: quern.rms_norm(x),
    ),
    "tanh": (lambda x, y: x.tanh(), lambda x, y: quern.activate(x, "tanh")),
    "softplus": (lambda x, y: functional.softplus(x), lambda x, y: quern.activate(x, "softplus")),
    "gate": (lambda x, y: x * functional.silu(y), quern.gate, ops.gate),
    "gate by softplus": (
        lambda x, y: x * functional.softplus(y),
        lambda x, y: quern.gate(x, y, "softplus"),
    ),
    "sum": (lambda x, y: x.sum(-1), lambda x, y: quern.sum(x), lambda x, y: ops.sum(x)),
    "mean": (lambda x, y: x.mean(-1), lambda x, y: quern.mean(x)),
    "cross_entropy": (
        lambda x, y: functional.cross_entropy(x, y.argmax(-1), reduction="none"),
        lambda x, y: quern.cross_entropy(x, y.argmax(-1)),
    ),
    "a norm of a sum": (
        lambda x, y: (layer_norm(x + y), x + y),
        ops.add_layer_norm,
        lambda x, y: (quern.layer_norm(x, residual=y), x + y),
    ),
}
TYPES = [(torch.float32,) * 2, (None, None), (None, torch.float32), (torch.float32, None)]


@pytest.mark.parametrize("name", COUNTERPARTS)
@pytest.mark.parametrize("lower", [torch.bfloat16, torch.float16], ids=str)
def test_an_operation_follows_its_counterpart(device, name, lower):
    stock, *ours = COUNTERPARTS[name]
    torch.manual_seed(0)
    for types in [*TYPES, (torch.float64,) * 2]:
        x, y = (torch.randn(8, 8, device=device).to(dtype or lower) for dtype in types)
        tolerance = 8 * torch.finfo(lower).eps
        with torch.autocast(device, lower):
            for call in ours:
                torch.testing.assert_close(call(x, y), stock(x, y), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", ["softplus", "tanh", "gate", "gate by softplus", "sum", "mean"])
def test_the_types_on_a_gpu_are_followed_without_one(name):
    stock, ours, *_ = COUNTERPARTS[name]
    with FakeTensorMode():
        x = torch.empty(8, 8, dtype=torch.half, device="cuda")
        torch.set_autocast_enabled("cuda", True)  # torch.autocast would decline
        try:
            assert ours(x, x).dtype == stock(x, x).dtype
        finally:
            torch.set_autocast_enabled("cuda", False)


def test_a_call_that_writes_is_left_alone(device):
    x = torch.randn(8, 8, device=device)
    expected = quern.matmul(x, x), quern.attention(x, x, x)
    with torch.autocast(device):
        out, lse = torch.empty_like(x), torch.empty_like(x[0])
        results = quern.matmul(x, x, out), quern.attention(x, x, x, lse=lse)
    torch.testing.assert_close(results, expected, rtol=0, atol=0)


def test_autocast_is_compiled_in(device):
    def block(x):
        with torch.autocast(device, torch.bfloat16):
            return quern.softmax(ops.attention(quern.matmul(x, x), x, x))

    torch.compiler.reset()
    x = torch.randn(8, 8, device=device)
    compiled = torch.compile(block, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x), block(x), rtol=0, atol=0)


def test_gradients_pass_through_the_casts(device):
    def gradients(product, normalise, attend):
        torch.manual_seed(0)
        x, weight = (torch.randn(2, 16, 16, device=device, requires_grad=True) for _ in range(2))
        with torch.autocast(device, torch.bfloat16):
            hidden = normalise(product(x, weight))
            loss = attend(hidden, hidden, x).float().square().sum()
        return torch.autograd.grad(loss, (x, weight))

    ours = gradients(quern.matmul, quern.softmax, quern.attention)
    theirs = gradients(
        torch.matmul, lambda x: x.softmax(-1), functional.scaled_dot_product_attention
    )
    for result, expected in zip(ours, theirs, strict=True):
        assert result.dtype == torch.float32
        assert (result - expected).norm() < 0.03 * expected.norm()


@pytest.mark.parametrize("given", ["out", "lse"])
def test_a_new_output_beside_a_given_one_is_cleared(device, given):
    tokens = torch.randn(100, 2, 8, device=device)
    offsets = torch.tensor([0, 30, 37], device=device)
    buffers = {"out": torch.full_like(tokens, 7), "lse": tokens.new_full((100, 2), 7)}
    with torch.autocast(device):
        for like in buffers.values():
            like.clone()  # leaves sevens in freed memory
        out, lse = quern.attention_varlen(
            tokens, tokens, tokens, offsets, offsets, return_lse=True, **{given: buffers[given]}
        )
    assert (out[37:] == (7 if given == "out" else 0)).all()
    assert (lse[37:] == (7 if given == "lse" else -torch.inf)).all()


def test_an_offset_may_be_of_another_library():
    x = torch.randn(4, 9)
    dropout = quern.Dropout(0.5, offset=torch.tensor([3]).numpy())
    with torch.autocast("cpu"):
        result = quern.softmax(x, dropout=dropout)
    assert torch.equal(result, quern.softmax(x, dropout=dropout))


def test_bad_options_raise_as_they_do_without_it():
    x = torch.randn(4, 8)
    with torch.autocast("cpu"):
        with pytest.raises(ValueError, match="causal"):
            quern.attention(x, x, x, causal=True)
        with pytest.raises(TypeError, match="window"):
            quern.attention(x, x, x, window=3)
