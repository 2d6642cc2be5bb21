"""Plain functions under PyTorch's tracers, modes and transforms."""

import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import quern

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")


def caches_of(x):
    """Offsets for `x` as packed tokens, and `x` as pages with their table and length."""
    offsets = torch.arange(0, 9, 4, device=x.device)
    return offsets, x.reshape(2, 1, 4, 8), offsets[:2] // 4, offsets[2:] - 1


def returning(x):
    """Every operation, given nothing to write."""
    offsets, pages, table, length = caches_of(x)
    tokens, dropout = x[:, None], quern.Dropout(0.5, 2**64 - 5, length)
    options = {"scale": 0.3, "softcap": 2, "window": (3, None), "bias": x[0], "mask": x[1] > -1}
    return (
        quern.softmax(x, 0, scale=2, bias=x[0], mask=x > -1, dropout=dropout),
        quern.log_softmax(x, scale=0.5),
        quern.layer_norm(x, x[0], x[1], 0.1),
        quern.rms_norm(x, x[0], residual=x.T),
        quern.transpose(x),
        quern.permute(pages, (2, 0, 3, 1)),
        quern.matmul(x, x, alpha=2, bias=x[0], activation="gelu"),
        *quern.attention(x, x.T, x, **options, causal="top_left", dropout=dropout, return_lse=True),
        quern.attention_varlen(tokens, tokens, tokens, offsets, offsets, **options),
        quern.attention_paged(x, pages, pages, table, length, **options),
        *quern.merge_attention(x, x[0], return_lse=True),
        quern.activate(x.T, "softplus"),
        quern.gate(x, x[0], None),
        quern.rope(x, length, 500, True),
        quern.rope(x, length, frequencies=x[0, :3]),
        quern.gather(x, table[None]),
        quern.sum(x, 0, True),
        quern.mean(x),
        quern.max(x, 0),
        quern.argmax(x, keepdim=True),
        quern.cross_entropy(x[:2], table, 1),
    )


def writing(x):
    """Every operation, into tensors of the caller's."""
    offsets, pages, table, length = caches_of(x)
    tokens, stream = x[:, None], x * 2
    outs, rows = [x.clone() for _ in range(17)], [x[0].clone() for _ in range(9)]
    quern.axpby(2, x, 3, outs[0])
    quern.softmax(outs[1], 0, outs[1], scale=2, dropout=quern.Dropout(0.5, 3))
    quern.log_softmax(x, 0, outs[2], bias=x[0])
    quern.layer_norm(x, x[0], residual=stream, sum=stream, mean=rows[0], rstd=rows[1], out=outs[3])
    quern.transpose(x, outs[4])
    quern.permute(x, (1, 0), outs[5])
    quern.matmul(x, x, outs[6], alpha=0.5, beta=2)
    quern.attention(x, x.T, x, causal="top_left", lse=rows[2], out=outs[7])
    quern.attention_varlen(tokens, tokens, tokens, offsets, offsets, out=outs[8][:, None])
    quern.attention_paged(x, pages, pages, table, length, out=outs[9][None])
    merged = quern.merge_attention(x, x[0], return_lse=True, out=rows[3])
    hidden = quern.matmul(x, x, activation="relu", preactivation=outs[10])
    places = quern.argmax(x, 0, out=offsets.new_empty(8))
    quern.copy(x[0].double(), outs[11])
    quern.activate(outs[12], "elu", outs[12])
    quern.gate(x, outs[13], "gelu", outs[13])
    quern.rope(x, places, interleaved=True, out=outs[14])
    quern.gather(x, places, outs[15])
    quern.scatter_add(x, places, outs[16])
    quern.sum(x, 0, out=rows[5])
    quern.mean(x, -1, True, rows[6][:, None])
    quern.max(x, out=rows[7])
    quern.cross_entropy(x, places, 3, rows[8])
    return *outs, *rows, stream, merged[1], hidden, places, quern.rms_norm(x, rstd=rows[4])


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


TRACERS = {
    "make_fx": lambda f, x: make_fx(f)(x),
    "make_fx fake": lambda f, x: make_fx(f, tracing_mode="fake")(x),
    "make_fx symbolic": lambda f, x: make_fx(f, tracing_mode="symbolic")(x),
    "make_fx pre_dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
    "jit.trace": lambda f, x: torch.jit.trace(f, x, check_trace=False),
    "export": lambda f, x: torch.export.export(Module(f), (x,)).module(),
    "export strict": lambda f, x: torch.export.export(Module(f), (x,), strict=True).module(),
    "compile": lambda f, x: torch.compile(f, fullgraph=True, backend="aot_eager"),
    "functionalize": lambda f, x: torch.func.functionalize(f),
}


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("function", [returning, writing])
def test_a_traced_program_gives_the_results_for_other_data(device, tracer, function):
    if (tracer, function) == ("functionalize", writing):
        pytest.skip("PyTorch cannot functionalize another library's operator that writes")
    torch.compiler.reset()
    example, x = torch.randn(2, 8, 8, device=device).unbind()
    traced = TRACERS[tracer](function, example.clone())
    torch.testing.assert_close(tuple(traced(x)), function(x), rtol=0, atol=0)


@pytest.mark.parametrize("function", [returning, writing])
def test_fake_tensors_give_the_shapes(device, function):
    x = torch.randn(8, 8, device=device)
    with FakeTensorMode() as mode:
        fakes = function(mode.from_tensor(x))
    assert [(t.shape, t.dtype) for t in fakes] == [(t.shape, t.dtype) for t in function(x)]


class Recorder:
    def __init__(self):
        super().__init__()
        self.seen = []

    def record(self, function, types, args=(), kwargs=None):
        self.seen.append(str(function))
        return function(*args, **kwargs or {})


class FunctionRecorder(Recorder, TorchFunctionMode):
    __torch_function__ = Recorder.record


class DispatchRecorder(Recorder, TorchDispatchMode):
    __torch_dispatch__ = Recorder.record


@pytest.mark.parametrize("recorder", [FunctionRecorder, DispatchRecorder])
@pytest.mark.parametrize(("function", "calls"), [(returning, 21), (writing, 24)])
def test_a_mode_sees_each_call(device, recorder, function, calls):
    x = torch.randn(8, 8, device=device)
    with recorder() as mode:
        results = function(x)
    assert sum(bool(re.match(r"quern\.[a-z]", name)) for name in mode.seen) == calls
    torch.testing.assert_close(results, function(x), rtol=0, atol=0)


def test_symbolic_trace_records_the_operator():
    x = torch.randn(3, 5)
    traced = torch.fx.symbolic_trace(lambda x: quern.softmax(x))
    torch.testing.assert_close(traced(x), x.softmax(-1))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vmap_maps_over_any_argument(device):
    a, bs = torch.randn(3, 4, device=device), torch.randn(5, 4, 2, device=device)
    torch.testing.assert_close(torch.vmap(lambda b: quern.matmul(a, b))(bs), a @ bs)


def test_a_trace_refuses_to_mix_libraries():
    x, other = torch.ones(3), np.ones(3, np.float32)
    for mixed in (lambda x: quern.matmul(x, other), lambda x: quern.matmul(other, x)):
        with pytest.raises(TypeError, match="all arrays must be PyTorch's"):
            make_fx(mixed)(x)
    with torch.device("cpu"):
        assert quern.matmul(other, x) == 3


def test_a_trace_refuses_what_a_plain_call_does():
    x, learned = torch.ones(3, 3), torch.tensor(2.0, requires_grad=True)
    with FunctionRecorder():
        with pytest.raises(ValueError, match="needs out"):
            quern.matmul(x, x, beta=1)
        with pytest.raises(ValueError, match="scale requires grad"):
            quern.softmax(x, scale=learned)
        with pytest.raises(TypeError, match="alpha must be a real number"):
            quern.matmul(x, x, alpha="2")
        with pytest.raises(TypeError, match="copy: out must be an array"):
            quern.copy(x, None)


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tensor_as_a_factor_is_followed_or_refused(tracer):
    torch.compiler.reset()
    example, x = torch.randn(2, 8).unbind()
    try:
        result = TRACERS[tracer](lambda x: quern.softmax(x, scale=x[0]), example.clone())(x)
    except (RuntimeError, TypeError):
        assert tracer not in ("compile", "functionalize")
    else:
        torch.testing.assert_close(result, (x * x[0]).softmax(0))


def test_compiled_programs_are_cached_apart_from_other_releases(monkeypatch):
    monkeypatch.setenv("TORCH_COMPILE_CACHE_KEY_TAG", "mine")
    script = "import torch, quern.torch; print(torch.compiler.config.cache_key_tag)"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout == f"mine quern {quern.__version__}\n", process.stderr


def test_the_first_call_may_be_a_compiled_one():
    script = (
        "import torch, quern\n"
        "softmax = torch.compile(lambda x: quern.softmax(x), fullgraph=True, backend='eager')\n"
        "assert softmax(torch.zeros(4)).tolist() == [0.25] * 4"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
