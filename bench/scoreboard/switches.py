"""Settings that hold for one contender's calls alone."""

import torch
from torch import Tensor

from bench.scoreboard.workload import Contender, Results
from quern import _core

TF32_EPSILON = 2.0**-10


def with_schedule(name: str, contender: Contender) -> Contender:
    """quern takes the named schedule wherever that can hold the problem."""

    def call(*tensors: Tensor) -> Results:
        _core.force_schedule(name)
        try:
            with torch.autograd.set_multithreading_enabled(False):  # it is forced for this thread
                return contender(*tensors)
        finally:
            _core.force_schedule("")

    return call


def with_tf32(contender: Contender) -> Contender:
    """PyTorch may use TF32 in its products."""

    def call(*tensors: Tensor) -> Results:
        settings = torch.backends.cuda.matmul
        allowed, settings.allow_tf32 = settings.allow_tf32, True
        try:
            return contender(*tensors)
        finally:
            settings.allow_tf32 = allowed

    return call
