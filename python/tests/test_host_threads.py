"""Calls on the host beside other threads, under limits, and after a fork."""

import os
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

import quern

pytestmark = pytest.mark.skipif(
    "OpenMP" not in quern.spaces or sys.platform != "linux", reason="needs OpenMP on Linux"
)
without_gpu = pytest.mark.skipif(
    quern.spaces[0] != "OpenMP", reason="starting a GPU takes threads and address space"
)

PRELUDE = """
import os, signal, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np

warnings.simplefilter("ignore")
x = np.zeros((1024, 256), np.float32)

def check_softmax():
    assert (quern.softmax(x) == 1 / 256).all()

def thread_count():
    return int(open("/proc/self/status").read().split("Threads:")[1].split()[0])

def threads():
    while True:  # a listing skips live threads if another ends meanwhile
        count, listed = thread_count(), set(os.listdir("/proc/self/task"))
        if count == len(listed) == thread_count():
            return listed

def threads_started_by_a_call():
    before = threads()
    check_softmax()
    return len(threads() - before)

def on_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()

def address_space():
    return int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")

def in_child(function):
    if os.fork() == 0:
        signal.alarm(60)  # ends a child that hangs
        function()
        os._exit(0)
    assert os.wait()[1] == 0
"""


def assert_passes(script, **environment):
    limits = ("OMP_", "MKL_", "KOKKOS_")
    plain = {name: value for name, value in os.environ.items() if not name.startswith(limits)}
    process = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        capture_output=True,
        text=True,
        env=plain | {"OMP_NUM_THREADS": "4", "OMP_WAIT_POLICY": "passive"} | environment,
        timeout=120,
    )
    assert process.returncode == 0, process.stderr


def test_short_calls_overtake_a_long_one():
    q = np.broadcast_to(np.zeros((4096, 64), np.float32), (32, 4096, 64))
    out = np.ones(q.shape, np.float32)
    unwritten = out[:, ::512, 0]
    worker = threading.Thread(target=quern.attention, args=[q, q, q], kwargs={"out": out})
    worker.start()
    while worker.is_alive() and unwritten.all():
        pass
    # On the calling thread, on all threads, and through the workspace.
    for shape in [(4, 4), (1024, 256), (1, 1 << 19)]:
        assert (quern.softmax(np.zeros(shape, np.float32)) == 1 / shape[1]).all()
    overtook = unwritten.any()
    worker.join()
    assert overtook


def test_memory_stays_bounded_as_threads_come_and_go():
    # Each thread's scratch and workspace come to 36 MB. With one arena, malloc maps only that.
    script = """
        import quern
        def split_product():
            quern._core.force_schedule("split")
            quern.matmul(x, x.T)
        def after_threads(count):
            for _ in range(count):
                on_new_thread(split_product)
            return address_space()
        warm = after_threads(3)
        assert after_threads(40) - warm < 150e6
        """
    assert_passes(script, MALLOC_ARENA_MAX="1")


def test_a_large_call_takes_all_threads():
    assert_passes("""
        import quern
        quern.softmax(x[:1])  # starts Kokkos, and any GPU
        assert threads_started_by_a_call() == 3
        """)


@without_gpu
def test_the_limit_of_pytorch_holds_on_any_thread():
    assert_passes("""
        import quern, torch
        for limit in 1, 3, 1, 2:
            torch.set_num_threads(limit)
            assert on_new_thread(threads_started_by_a_call) == limit - 1
        for limit, started in (1, 0), (2, 1), (4, 2):
            torch.set_num_threads(limit)
            assert threads_started_by_a_call() == started
        """)


@without_gpu
@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "KOKKOS_NUM_THREADS"])
def test_a_limit_in_the_environment_holds(variable):
    script = """
        import quern
        assert on_new_thread(threads_started_by_a_call) == 2
        assert threads_started_by_a_call() == 2
        """
    assert_passes(script, **{variable: "3"})


@without_gpu
def test_a_limit_that_is_set_in_openmp_holds():
    # As threadpoolctl sets it.
    assert_passes("""
        import ctypes, quern
        openmp = ctypes.CDLL(quern._core.__file__)
        def with_limit(limit):
            openmp.omp_set_num_threads(limit)
            started = threads_started_by_a_call()
            assert openmp.omp_get_max_threads() == limit
            return started
        for limit in 3, 1, 2:
            assert on_new_thread(lambda: with_limit(limit)) == limit - 1
        """)


@without_gpu
@pytest.mark.parametrize("threads", ["1", "4"])
def test_a_call_that_lacks_memory_raises_and_the_next_works(threads):
    # Whatever the room, the process lives.
    script = """
        import quern, resource
        unlimited = resource.getrlimit(resource.RLIMIT_AS)
        def with_room(megabytes):
            out = np.zeros_like(x)
            room = address_space() + megabytes * 10**6
            resource.setrlimit(resource.RLIMIT_AS, (room, unlimited[1]))
            try:
                quern.softmax(x, out=out)
                failed = False
            except RuntimeError:
                failed = True
            resource.setrlimit(resource.RLIMIT_AS, unlimited)
            assert failed or megabytes > 3
            assert (out == (0 if failed else 1 / 256)).all()
            check_softmax()
        for megabytes in range(3, 60, 4):
            in_child(lambda: with_room(megabytes))
        with_room(3)
        """
    assert_passes(script, OMP_NUM_THREADS=threads)


@without_gpu
def test_a_child_has_all_threads_where_only_pytorch_had_used_them():
    assert_passes("""
        import torch
        torch.set_num_threads(3)
        torch.ones(1 << 20).exp()
        def call():
            global quern
            import quern
            assert threads_started_by_a_call() >= 2
        in_child(call)
        import quern
        in_child(call)
        """)


@without_gpu
def test_a_child_that_is_forked_during_the_first_call_works():
    assert_passes("""
        import quern
        def fork_beside_first_call():
            threading.Thread(target=check_softmax).start()
            in_child(check_softmax)
        for _ in range(20):
            in_child(fork_beside_first_call)
        """)


@pytest.mark.parametrize("schedule", ["online"])
def test_a_child_that_is_forked_during_a_call_works(schedule):
    assert_passes(f"""
        import quern
        row = np.zeros(1 << 22, np.float32)
        def call():
            quern._core.force_schedule({schedule!r})
            assert quern.softmax(row)[-1] == 1 / len(row)
        def keep_calling():
            while not done:
                call()
                started.set()
        def release_and_call():
            quern.release_workspace()
            call()
            assert threads_started_by_a_call() == 0
        done, started = False, threading.Event()
        quern._core.force_schedule("split")
        check_softmax()  # so that there is a workspace to release
        threading.Thread(target=keep_calling, daemon=True).start()
        started.wait()
        for _ in range(10):
            in_child(release_and_call)
        done = True
        """)
