"""Times whole models from ONNX files beside PyTorch and ONNX Runtime, in float.

The contestants take turns, and each figure is the median over the rounds.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import networks
import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download

import quern

Work = Callable[[], object]


class Row(NamedTuple):
    name: str
    ours: Work
    peers: dict[str, Work]
    """The target is against the fastest."""
    target: float


def beside_pytorch(
    name: str,
    network: networks.Network,
    device: str,
    target: float,
    *,
    compiled: bool,
    gradients: bool,
) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        model = quern.Model(network.export(Path(folder) / "model.onnx"), device=device)
    inputs = {key: x.to(device) for key, x in network.inputs.items()}
    modules = {"PyTorch": network.module.to(device)}
    expected = {"y": network.module(*inputs.values())}
    upstream, given = torch.ones_like(expected["y"]), inputs
    if gradients:
        model, given = model.gradient("y", network.wrt), inputs | {"grad_y": upstream}
        expected = network.with_gradients(inputs, upstream)
    for key, result in model.run(given).items():
        assert (result - expected[key]).norm() < 1e-4 * expected[key].norm(), key
    if compiled:
        modules["torch.compile"] = torch.compile(network.module)  # type: ignore[assignment]

    def work_of(module: torch.nn.Module) -> Work:
        if gradients:
            return lambda: networks.Network(module, inputs, network.wrt).with_gradients(
                inputs, upstream
            )
        return lambda: module(*inputs.values())

    return Row(name, lambda: model.run(given), {k: work_of(m) for k, m in modules.items()}, target)


def minilm(batch: int, tokens: int) -> Row:
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session, model = onnxruntime.InferenceSession(path, options), quern.Model(path)
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, tokens))
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    peers: dict[str, Work] = {"ONNX Runtime": lambda: session.run(None, inputs)}
    return Row(f"MiniLM, {batch} x {tokens} tokens", lambda: model.run(inputs), peers, 0.95)


def rows_for(device: str) -> Iterator[Row]:
    def pet(size: str, cells: int, target: float, compiled: bool) -> Row:
        name = f"PET {size} with its gradients, {8 * cells**3:,} atoms"
        network = networks.pet(size, cells)
        return beside_pytorch(name, network, device, target, compiled=compiled, gradients=True)

    if device == "cpu":
        yield from (pet("XS", cells, 1.3, compiled=True) for cells in (2, 3, 6))
        yield from (minilm(*shape) for shape in [(1, 16), (1, 128), (8, 128), (32, 64)])
    else:
        yield pet("S", 6, 1.7, compiled=True)
        yield pet("S", 2, 4, compiled=False)
        network = networks.mlp(21601)
        yield beside_pytorch(
            "MLP, 21,601 rows", network, device, 1.4, compiled=True, gradients=False
        )


def milliseconds(work: Work, device: str) -> float:
    """The mean of a burst, once the last contestant's threads have stopped spinning."""

    def seconds_for(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            work()
        if device != "cpu":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    time.sleep(0.2)
    count = max(1, round(0.3 / seconds_for(1)))
    return 1e3 * seconds_for(count) / count


def peak_mebibytes(work: Work) -> float:
    """What a call needs of the GPU beyond its inputs and weights, with quern's workspace."""

    def bytes_outside_pytorch() -> int:
        torch.cuda.synchronize()
        free, total = torch.cuda.mem_get_info()
        return total - free - torch.cuda.memory_reserved()

    quern.release_workspace()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated() + bytes_outside_pytorch()
    work()
    return (torch.cuda.max_memory_allocated() + bytes_outside_pytorch() - before) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="or cuda")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    on_gpu = args.device != "cpu"
    print("| Model | quern, ms | Peers, ms | Speed-up | Target |" + " Peak MiB |" * on_gpu)
    print("|---|--:|---|--:|--:|" + "---|" * on_gpu)
    for row in rows_for(args.device):
        contestants = {"quern": row.ours} | row.peers
        for work in contestants.values():
            work()
        rounds = [
            {name: milliseconds(work, args.device) for name, work in contestants.items()}
            for _ in range(args.rounds)
        ]
        times = {name: statistics.median(each[name] for each in rounds) for name in contestants}
        ours = times.pop("quern")
        peers = ", ".join(f"{name} {taken:,.2f}" for name, taken in times.items())
        speedup = min(times.values()) / ours
        cells = [row.name, f"{ours:,.2f}", peers, f"{speedup:.2f}", str(row.target)]
        if on_gpu:
            peaks = (f"{name} {peak_mebibytes(work):,.0f}" for name, work in contestants.items())
            cells.append(", ".join(peaks))
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
