"""Dropout with neither a seed nor an offset never repeats its mask."""

import multiprocessing

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import quern
import quern.torch

ops = torch.ops.quern

pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.jit|fork)")

HALF = quern.Dropout(0.5)

# With the identity, each gives 256 weights that are zero where they were dropped.
DRAWS = {
    "softmax": lambda eye: quern.softmax(eye, dropout=HALF),
    "attention": lambda eye: quern.attention(eye, eye, eye, dropout=HALF),
}
TORCH_DRAWS = DRAWS | {
    "softmax into": lambda eye: quern.softmax(eye, out=torch.empty_like(eye), dropout=HALF),
    "ops.softmax": lambda eye: ops.softmax(eye, dropout_p=0.5),
    "ops.attention": lambda eye: ops.attention_with_lse(eye, eye, eye, dropout_p=0.5)[0],
    "drop-in": lambda eye: quern.torch.scaled_dot_product_attention(eye, eye, eye, None, 0.5),
}


def assert_all_differ(results):
    masks = [np.array(result.tolist()) == 0 for result in results]
    assert all(0.25 < mask.mean() < 0.75 for mask in masks)
    assert len({mask.tobytes() for mask in masks}) == len(masks) > 1


def every_draw_twice(eye):
    return tuple(draw(eye) for draw in TORCH_DRAWS.values() for _ in range(2))


@pytest.mark.parametrize("name", DRAWS)
def test_each_call_draws_anew(library, name):
    eye = library.put(np.eye(16, dtype=np.float32))
    assert_all_differ([DRAWS[name](eye) for _ in range(3)])


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_tensors_draw_from_pytorchs_generator(device, mode):
    eye = torch.eye(16, device=device)
    with mode():
        torch.manual_seed(1)
        first = every_draw_twice(eye)
        assert_all_differ(first)
        torch.manual_seed(1)
        torch.testing.assert_close(every_draw_twice(eye), first, rtol=0, atol=0)


def test_an_offset_alone_goes_with_the_seed_0(device):
    eye, offset = torch.eye(16, device=device), torch.tensor([3], device=device)
    expected = quern.softmax(eye, dropout=quern.Dropout(0.5, 0, offset))
    assert torch.equal(quern.softmax(eye, dropout=quern.Dropout(0.5, offset=offset)), expected)
    assert torch.equal(ops.softmax(eye, dropout_p=0.5, offset=offset), expected)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_compiler_does_not_merge_two_calls(device, mode):
    def scaled(eye, weight):
        return [result * weight for result in every_draw_twice(eye)]

    torch.compiler.reset()
    # With a gradient to compute, this back end merges equal operations as Inductor does.
    compiled = torch.compile(scaled, fullgraph=True, backend="aot_eager_decomp_partition")
    arguments = torch.eye(16, device=device), torch.ones((), device=device, requires_grad=True)
    with mode():
        assert_all_differ(compiled(*arguments) + compiled(*arguments))


def test_a_traced_program_draws_anew(device):
    eye = torch.eye(16, device=device)
    for traced in (
        make_fx(every_draw_twice)(eye),
        torch.jit.trace(every_draw_twice, eye, check_trace=False),
    ):
        assert_all_differ([result for _ in range(3) for result in traced(eye)])


def test_forked_processes_draw_apart():
    eye, context = np.eye(16), multiprocessing.get_context("fork")
    own, results = DRAWS["softmax"](eye), context.SimpleQueue()
    for _ in range(2):
        child = context.Process(target=lambda: results.put(DRAWS["softmax"](eye)))
        child.start()
        child.join()
        assert child.exitcode == 0
    assert_all_differ([own, results.get(), results.get(), DRAWS["softmax"](eye)])


def test_a_data_loaders_workers_draw_apart():
    every_draw_twice(torch.eye(16))
    loader = torch.utils.data.DataLoader(
        [torch.eye(16)] * 2, None, num_workers=2, collate_fn=every_draw_twice
    )
    assert_all_differ([result for _ in range(2) for batch in loader for result in batch])


def test_a_replayed_graph_draws_anew(gpu):
    eye = torch.eye(16, device="cuda")
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        every_draw_twice(eye)
    with torch.cuda.graph(graph, stream=stream):
        results = every_draw_twice(eye)
    replays = []
    for _ in range(2):
        graph.replay()
        replays += [result.clone() for result in results]
    assert_all_differ(replays)


def test_a_capture_by_cupy_is_refused(gpu):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        eye = cupy.eye(16, dtype="float32")
        out = quern.softmax(eye, dropout=HALF)
        stream.begin_capture()
        try:
            quern.softmax(eye, out=out)
            with pytest.raises(ValueError, match="dropout needs an offset in a graph"):
                quern.softmax(eye, out=out, dropout=HALF)
        finally:
            stream.end_capture()
