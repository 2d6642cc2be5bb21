"""The MPI example, on local ranks."""

import os
import re
import subprocess

import numpy as np
import pytest


def run(programs, ranks, *arguments):
    command = ["mpiexec", "-n", str(ranks), programs / "quern_attention_mpi", *arguments]
    # Open MPI starts no more ranks than there are cores, unless it is told to.
    settings = {"OMP_NUM_THREADS": "1", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)


def tokens(frequency, heads, count):
    phase = np.arange(count * heads * 64, dtype=float)
    return 2 * np.sin(frequency * phase * np.sqrt(phase)).reshape(count, heads, 64).swapaxes(0, 1)


@pytest.mark.parametrize("keys", [3, 1001], ids=["a rank without keys", "unequal shares"])
@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_the_ranks_together_give_the_result_of_one(programs, ranks, keys):
    done = run(programs, ranks, str(keys))
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{keys} keys on {ranks} ranks" in done.stdout

    k, v = (tokens(frequency, 2, keys).repeat(4, 0) for frequency in (2, 3))
    weights = np.exp(tokens(1, 8, 4) @ k.swapaxes(1, 2) / 8)
    expected = {"out": weights @ v / weights.sum(-1, keepdims=True), "lse": np.log(weights.sum(-1))}
    for name, result in expected.items():
        norm, distance = map(float, re.search(rf"{name}: norm (\S+), (\S+)", done.stdout).groups())
        assert norm == pytest.approx(np.linalg.norm(result), rel=1e-5)
        assert distance <= 1e-5 * norm


@pytest.mark.parametrize("keys", ["0", "many", "99999999999"])
def test_a_bad_count_ends_every_rank(programs, keys):
    done = run(programs, 2, keys)
    assert done.returncode != 0
    assert done.stderr.count("usage:") == 1
