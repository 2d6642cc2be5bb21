"""GPU work goes on the caller's stream, and can be captured."""

import threading
import time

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
        x.fill(1)  # which compiles its kernel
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
    with torch.cuda.graph(graph):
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


def captured(function):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function()
    return graph, result


def test_graphs_of_one_stream_run_at_the_same_time():
    inputs = [torch.randn(4, 1 << 20, device="cuda") * spread for spread in (1, 5)]
    expected = [quern.softmax(x) for x in inputs]
    graphs = [captured(lambda x=x: [quern.softmax(x) for _ in range(20)]) for x in inputs]
    streams = [torch.cuda.Stream() for _ in graphs]
    quern.release_workspace()
    for _ in range(10):
        for stream, (graph, _) in zip(streams, graphs, strict=True):
            with torch.cuda.stream(stream):
                graph.replay()
        torch.cuda.synchronize()
        for wanted, (_, results) in zip(expected, graphs, strict=True):
            assert all(torch.equal(result, wanted) for result in results)


def test_cupy_captures_on_a_cold_stream():
    cupy = pytest.importorskip("cupy")
    x, y = cupy.ones((2, 4, 1 << 20), "float32")
    quern.softmax(x[:1, :1])
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        quern.softmax(x, out=y)
        stream.end_capture().launch()
        assert (y.get() == 2.0**-20).all()


def held_outside_pytorch():
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    return total - free - torch.cuda.memory_reserved()


def misaligned_product(rows):
    a = torch.randn(rows, 50257, device="cuda", dtype=torch.bfloat16)
    return a, torch.randn(768, 50257, device="cuda", dtype=torch.bfloat16).T


def test_copies_of_growing_operands_leave_little_behind():
    quern.matmul(*misaligned_product(8100))  # loads the kernels
    quern.release_workspace()
    before = held_outside_pytorch()
    for rows in (1000, 2100, 4050, 8100):
        a, b = misaligned_product(rows)
        result = quern.matmul(a, b)
    assert held_outside_pytorch() - before < 300e6
    torch.testing.assert_close(result.float(), a.float() @ b.float(), rtol=2**-7, atol=0.5)


def test_a_destroyed_graph_gives_its_memory_back():
    a, b = misaligned_product(1000)
    quern.matmul(a, b)
    before = held_outside_pytorch()
    graphs = [captured(lambda: quern.matmul(a, b)) for _ in range(4)]
    assert held_outside_pytorch() - before > 500e6
    del graphs
    for _ in range(100):  # the driver lets go of a graph on a thread of its own
        quern.matmul(a, b)
        if held_outside_pytorch() - before < 50e6:
            return
        time.sleep(0.05)
    pytest.fail("the memory is still held")


def test_streams_that_come_and_go_leave_little_behind():
    cupy = pytest.importorskip("cupy")
    x, y = cupy.ones((2, 4, 1 << 20), "float32")
    quern.softmax(x, out=y)
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(500)]
    before = held_outside_pytorch()
    for stream in streams:
        with stream:
            quern.softmax(x, out=y)
    assert held_outside_pytorch() - before < 50e6


def test_a_new_thread_starts_with_a_large_product():
    a = torch.randn(2048, 2048, device="cuda", dtype=torch.bfloat16)
    expected, out = quern.matmul(a, a), torch.empty_like(a)
    thread = threading.Thread(target=quern.matmul, args=(a, a, out))
    thread.start()
    thread.join()
    assert torch.equal(out, expected)
