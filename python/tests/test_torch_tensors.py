"""Subclasses of tensors, and tensors without memory."""

import pytest
import torch
from torch import distributed
from torch._subclasses import FakeTensorMode
from torch.distributed.tensor import DeviceMesh, DTensor
from torch.nn.attention.bias import causal_upper_left

import quern
import quern.torch

ops = torch.ops.quern

pytestmark = pytest.mark.filterwarnings("ignore:.*prototype stage")

REFUSALS = (TypeError, ValueError, RuntimeError)

# Each takes a good tensor of shape [6, 6] and a bad one.
FUNCTIONS = {
    "x": lambda good, bad: quern.softmax(bad),
    "b": lambda good, bad: quern.matmul(good, bad),
    "bias": lambda good, bad: quern.attention(good, good, good, bias=bad),
    "out": lambda good, bad: quern.softmax(good, out=bad),
    "sum": lambda good, bad: quern.rms_norm(good, residual=good, sum=bad),
}
OPERATORS = {
    "operator's x": lambda good, bad: ops.softmax(bad),
    "operator's bias": lambda good, bad: ops.attention(good, good, good, bias=bad),
    "operator's out": lambda good, bad: ops.matmul_into(good, good, bad),
    "autocast": lambda good, bad: torch.autocast(good.device.type)(quern.matmul)(good, bad),
}
CALLS = FUNCTIONS | OPERATORS
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))


@every_call
@pytest.mark.parametrize("elements", [0, 6, 41])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_storage_that_is_too_small_is_refused(device, call, elements, transposed):
    whole = torch.ones(7, 6, device=device)
    view = whole[1:].T if transposed else whole[1:]
    whole.untyped_storage().resize_(4 * elements)
    with pytest.raises(ValueError, match="has no memory"):
        call(torch.ones(6, 6, device=device), view)


@pytest.mark.parametrize("elements", [0, 1])
def test_a_factor_without_memory_is_refused(elements):
    whole = torch.ones(2)
    scale = whole[1]
    whole.untyped_storage().resize_(4 * elements)
    with pytest.raises(ValueError, match="scale has no memory"):
        quern.softmax(torch.ones(3), scale=scale)
    with pytest.raises(ValueError, match="scale has no memory"):
        quern.torch.scaled_dot_product_attention(*torch.ones(3, 2, 2), scale=scale)


def test_an_empty_tensor_needs_no_memory(device):
    assert quern.softmax(torch.ones(0, 3, device=device)).shape == (0, 3)
    assert quern.softmax(torch.ones(2, 3, device=device)[2:, 3:]).shape == (0, 0)


def test_a_zero_tensor_is_not_read():
    zeros = torch._efficientzerotensor(7, 6)[1:]
    for call in FUNCTIONS.values():
        with pytest.raises(REFUSALS, match="has no memory"):
            call(torch.ones(6, 6), zeros)
    torch.testing.assert_close(ops.softmax(zeros), torch.full((6, 6), 1 / 6))


@pytest.fixture(scope="module")
def mesh():
    distributed.init_process_group("fake", store=distributed.HashStore(), rank=0, world_size=1)
    yield DeviceMesh("cpu", [0])
    distributed.destroy_process_group()


WITHOUT_ELEMENTS = {
    "DTensor": lambda x, mesh: DTensor.from_local(x, mesh),
    "slice of a DTensor": lambda x, mesh: DTensor.from_local(x.repeat(2, 1), mesh)[6:],
    "CausalBias": lambda x, mesh: causal_upper_left(6, 6),
    "nested": lambda x, mesh: torch.nested.nested_tensor([x[0], x[1, :3]]),
    "jagged": lambda x, mesh: torch.nested.nested_tensor([x, x[:3]], layout=torch.jagged),
    "masked": lambda x, mesh: torch.masked.masked_tensor(x, x > 0),
    "sparse": lambda x, mesh: x.to_sparse(),
    "mkldnn": lambda x, mesh: x.to_mkldnn(),
    "uninitialised": lambda x, mesh: torch.nn.UninitializedBuffer(),
}


@every_call
@pytest.mark.parametrize("kind", WITHOUT_ELEMENTS)
def test_what_is_no_plain_memory_is_refused(mesh, call, kind):
    good = torch.ones(6, 6)
    bad = WITHOUT_ELEMENTS[kind](good.clone(), mesh)
    with pytest.raises(REFUSALS):
        call(good, bad)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_fake_tensor_outside_its_mode_is_refused(name):
    good = torch.ones(6, 6)
    with pytest.raises(TypeError, match=f"{name} is a FakeTensor"):
        FUNCTIONS[name](good, FakeTensorMode().from_tensor(good))


class Tagged(torch.Tensor):
    pass


class Weight(torch.nn.Parameter):
    pass


class Doubled(torch.Tensor):
    """Stands for twice its elements in any operator of quern's."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            if str(function).startswith("quern."):
                args = [2 * a if isinstance(a, cls) else a for a in args]
            return function(*args, **kwargs or {})


def test_a_subclass_that_is_plain_memory_is_read_and_written(device):
    x = torch.randn(6, 6, device=device)
    with torch.no_grad():
        for make in (torch.nn.Parameter, Weight, lambda x: x.as_subclass(Tagged)):
            out = make(torch.empty_like(x))
            assert quern.matmul(make(x), make(x), out) is out
            torch.testing.assert_close(out.as_subclass(torch.Tensor), x @ x)
    assert type(quern.softmax(x.as_subclass(Tagged))) is Tagged


def test_a_subclass_has_its_say(device):
    x = torch.randn(6, 6, device=device)
    torch.testing.assert_close(quern.matmul(x, x.as_subclass(Doubled)), 2 * x @ x)
