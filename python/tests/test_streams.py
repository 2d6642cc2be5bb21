"""GPU work goes on the caller's stream, and can be captured."""

import pytest
import torch

import quern

pytestmark = pytest.mark.usefixtures("gpu")


def every_operation(x):
    y = quern.matmul(quern.softmax(x, mask=x > 0), quern.transpose(x))
    y = quern.layer_norm(quern.log_softmax(y), residual=quern.rms_norm(quern.permute(x, (1, 0))))
    y, lse = quern.attention(y, x, x, causal="top_left", return_lse=True)
    offsets = torch.arange(0, len(x) + 1, 16, device=x.device)
    y = quern.attention_varlen(y[:, None], x[:, None], x[:, None], offsets, offsets, bias=lse)
    pages, table = x.view(-1, 1, 16, x.shape[1]), offsets // 32
    z, lse = quern.attention_paged(y[:, 0], pages, pages, table, offsets[-1], return_lse=True)
    return quern.axpby(2.0, x, 0.5, quern.merge_attention(z, lse))


def keep_busy(stream):
    with torch.cuda.stream(stream):
        torch.cuda._sleep(1_000_000_000)


def test_work_is_queued_on_the_current_stream_without_waiting():
    x, wanted = torch.zeros(64, 64, device="cuda"), torch.randn(64, 64, device="cuda")
    expected = every_operation(wanted)
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        every_operation(x)
        torch.cuda.synchronize()
        keep_busy(stream)
        x.copy_(wanted)
        result = every_operation(x)
        assert not stream.query()
    stream.synchronize()
    assert torch.equal(result, expected)


def test_cupy_work_is_queued_on_cupys_current_stream():
    cupy = pytest.importorskip("cupy")
    x = cupy.zeros(8, "float32")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.cuda.Device().synchronize()
        x.fill(0)
        quern.axpby(1.0, x, 1.0, x)
        keep_busy(torch.cuda.ExternalStream(stream.ptr))
        x.fill(3)
        quern.axpby(1.0, x, 1.0, x)
        assert not stream.done
        assert (x.get() == 6).all()


def test_an_input_from_another_library_is_waited_for():
    cupy = pytest.importorskip("cupy")
    x, late = cupy.ones(8, "float32"), torch.zeros(8, device="cuda")
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        keep_busy(stream)
        late.fill_(2)
        assert float(quern.matmul(x, late)) == 16


def test_a_graph_captures_every_operation_after_a_warm_up():
    x = torch.randn(64, 64, device="cuda", dtype=torch.bfloat16)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        every_operation(x)
    with torch.cuda.graph(graph, stream=stream):
        result = every_operation(x)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert torch.equal(result, every_operation(x))


def test_a_replayed_graph_draws_anew_from_the_offset():
    x, offset = torch.randn(4, 1 << 20, device="cuda"), torch.tensor(0, device="cuda")
    dropout = quern.Dropout(0.5, 1, offset)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        first = quern.softmax(x, dropout=dropout)
    with torch.cuda.graph(graph, stream=stream):
        offset += 1
        result = quern.softmax(x, dropout=dropout)
    graph.replay()
    assert not torch.equal(result, first)
    assert torch.equal(result, quern.softmax(x, dropout=dropout))


def test_a_capture_on_a_cold_stream_says_what_to_do():
    x = torch.ones(4, device="cuda")
    cold = torch.cuda.Stream(priority=-1)
    with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=cold):
        x.add_(1)
        with pytest.raises(RuntimeError, match="Warm up on the stream that captures"):
            quern.softmax(x)
    assert quern.softmax(x).tolist() == [0.25] * 4
