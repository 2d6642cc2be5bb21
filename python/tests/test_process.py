"""Threads, start-up and exit."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import quern

USE = "import numpy, quern; x = numpy.ones((64, 64)); "


def run_python(*arguments, **environment):
    plain = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, env=plain | environment, timeout=120
    )


def assert_silent_success(script):
    process = run_python("-c", script)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


@pytest.mark.parametrize(
    "script",
    [
        "import sys, quern; assert not {'numpy', 'torch', 'jax', 'cupy'} & sys.modules.keys()",
        USE + "kept = quern.softmax(x)",
        "import quern; quern.release_workspace()",
        USE + "import atexit; atexit.register(quern.softmax, x)",
        USE + "import threading; t = threading.Thread(target=quern.softmax, args=[x]); t.start()",
        USE
        + "import threading; calls = iter(lambda: quern.matmul(x, x) is None, True); "
        + "threading.Thread(target=sum, args=[calls], daemon=True).start(); quern.softmax(x)",
    ],
    ids=[
        "import",
        "call",
        "release before any call",
        "call at exit",
        "first call on a thread",
        "daemon thread",
    ],
)
def test_nothing_is_printed_and_the_exit_is_clean(script):
    assert_silent_success(script)


def test_a_forked_process_can_call_and_exit():
    process = run_python(
        "-c",
        USE + "import os, sys, warnings; warnings.simplefilter('ignore'); quern.matmul(x, x)\n"
        "if os.fork() == 0:\n"
        "    sys.exit(int(quern.matmul(x, x).min() != 64))\n"
        "assert os.wait()[1] == 0",
    )
    assert process.returncode == 0, process.stderr
    # The child has no GPU, so it cannot finalise a Kokkos that has one, and Kokkos says so.
    assert all("finalize()" in line for line in process.stderr.splitlines())


def test_the_exit_is_clean_after_a_stream_is_destroyed(gpu):
    pytest.importorskip("cupy")
    assert_silent_success(
        "import cupy, quern\n"
        "with cupy.cuda.Stream():\n"
        "    quern.softmax(cupy.ones(4)).get()\n"
        "quern.softmax(cupy.ones(4))"
    )


def test_a_gpu_build_with_no_gpu_raises(gpu):
    process = run_python("-c", USE + "quern.softmax(x)", CUDA_VISIBLE_DEVICES="")
    assert process.returncode == 1
    assert "RuntimeError: quern: this is a GPU build" in process.stderr


def test_the_gil_is_released():
    x = np.ones((1024, 1024))
    out = np.zeros_like(x)
    quern.matmul(x[:1], x)
    worker = threading.Thread(target=quern.matmul, args=[x, x, out])
    worker.start()
    seen_half_written = False
    while worker.is_alive() and not seen_half_written:
        corners = out[::255, ::255].tolist()  # one step, which holds the GIL throughout
        seen_half_written = len({value for row in corners for value in row}) > 1
    worker.join()
    assert seen_half_written


def test_threads_call_at_once(device):
    inputs = [torch.randn(50, 70, device=device) for _ in range(32)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(quern.softmax, inputs))
    torch.testing.assert_close(results, [x.softmax(-1) for x in inputs])


def test_calls_go_on_after_the_workspace_is_released(device):
    x = torch.randn(2, 1 << 20, device=device)
    before = quern.softmax(x)
    quern.release_workspace()
    assert torch.equal(quern.softmax(x), before)


def test_the_example_gives_the_known_values(device):
    process = run_python(Path(__file__).parents[2] / "examples/attention.py")
    assert process.returncode == 0, process.stderr
    (line,) = [
        s for s in process.stdout.splitlines() if {"cpu": "host", "cuda": "GPU"}[device] in s
    ]
    numbers = [float(word) for word in line.split() if word[-1].isdigit()]
    known = [-0.00935538, -0.0243433, 0.00306551, 0.02346884, 0.019306, 0.092764]
    np.testing.assert_allclose(numbers, known, rtol=0, atol=3e-8)
