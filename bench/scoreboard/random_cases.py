"""Seeded random cases, to find the shapes that the listed ones miss."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from bench.scoreboard.cases import Case

_TYPES = {"f32": 4, "bf16": 3, "f64": 2, "f16": 1}
"""With their weights."""


@dataclass(frozen=True)
class _Limits:
    """Of a case's size: enough to outweigh a call's own cost, and little enough to check."""

    least_elements: int
    most_elements: int
    most_products: int


_LIMITS = {"cuda": _Limits(1 << 16, 1 << 27, 1 << 37), "cpu": _Limits(1 << 16, 1 << 24, 1 << 31)}


@dataclass(frozen=True)
class _Draft:
    operation: str
    words: list[str]
    """What follows the type. An empty one stands for an absent option."""

    elements: int
    """Of its tensors, the largest or all, and of the scores that an unfused peer stores."""

    products: int = 0


class _Draws(random.Random):
    def extent(self, least: int, most: int) -> int:
        """Even in its logarithm. Half are round, as models' widths are, and half arbitrary."""
        extent = round(math.exp(self.uniform(math.log(least), math.log(most))))
        unit = 1 << max(extent.bit_length() - 3, 0)
        return max(extent // unit * unit, least) if self.random() < 0.5 else extent

    def extents(self, rank: int) -> list[int]:
        return [self.extent(2, 1 << min(40 // rank, 21)) for _ in range(rank)]

    def perhaps(self, word: str, chance: float) -> str:
        return word if self.random() < chance else ""


def _shape(extents: list[int]) -> str:
    return "x".join(map(str, extents))


def _axpby(draws: _Draws) -> _Draft:
    extents = draws.extents(2)
    repeated = _shape(draws.choice([[1, extents[1]], [extents[0], 1]]))
    options = [draws.perhaps(f"x={repeated}", 0.6), draws.perhaps("LayoutLeft", 0.5)]
    return _Draft("axpby", [_shape(extents), *options], math.prod(extents))


def _softmax(draws: _Draws) -> _Draft:
    extents = draws.extents(draws.choice([2, 2, 3]))
    dim = draws.choice([-1, -1, draws.randrange(len(extents) - 1)])
    words = [_shape(extents), f"dim={dim}", draws.perhaps("LayoutLeft", 0.4)]
    return _Draft(draws.choice(["softmax", "softmax", "log_softmax"]), words, math.prod(extents))


def _norm(draws: _Draws) -> _Draft:
    extents = [draws.extent(1, 1 << 21), draws.extent(8, 1 << 14)]
    words = [_shape(extents), draws.perhaps("residual", 0.25), draws.perhaps("LayoutLeft", 0.5)]
    return _Draft(draws.choice(["layer_norm", "rms_norm"]), words, math.prod(extents))


def _permute(draws: _Draws) -> _Draft:
    extents = draws.extents(draws.randint(2, 4))
    order = list(range(len(extents)))
    while order == sorted(order):
        draws.shuffle(order)
    words = [_shape(extents), "order=" + ",".join(map(str, order))]
    return _Draft("permute", words, math.prod(extents))


def _matmul(draws: _Draws) -> _Draft:
    if draws.random() < 0.25:
        batches, sizes = draws.extent(2, 1 << 20), [draws.extent(1, 512) for _ in range(3)]
    else:  # any of the three may be the long one
        batches, sizes = 1, [draws.extent(1, 1 << 21), *(draws.extent(1, 1 << 14) for _ in "nk")]
        draws.shuffle(sizes)
    m, n, k = sizes
    words = [
        f"b{batches}" if batches > 1 else "",
        f"m{m} n{n} k{k}",
        draws.perhaps("bias", 0.35),
        draws.perhaps(draws.choice(["relu", "gelu_tanh", "silu"]), 0.15),
        draws.choice(["", "", "LayoutLeft", "LayoutLeft", "major=rrr", "major=crr"]),
    ]
    return _Draft("matmul", words, batches * (m * k + k * n + m * n), batches * m * n * k)


def _attention(draws: _Draws) -> _Draft:
    batch, key_heads = draws.extent(1, 4096), draws.extent(1, 16)
    heads = key_heads * draws.choice([1, 1, 1, 2, 4])
    dim = draws.choice([16, 24, 32, 48, 64, 64, 72, 80, 96, 128, 128, 256])
    queries = keys = draws.extent(8, 8192)
    if draws.random() < 0.4:
        queries, keys = draws.extent(1, 512), draws.extent(16, 1 << 18)
    options = [
        "",
        "causal" if queries == keys else "",
        f"mask={batch}x1x1x{keys}",
        draws.choice([f"bias={batch}x1x1x{keys}", f"bias=1x{heads}x{queries}x{keys}"]),
    ]
    words = [
        f"b{batch} h{heads}/{key_heads} q{queries} k{keys} d{dim}",
        draws.choices(options, [3, 3, 1, 1])[0],
        draws.choice(["", "", "order=blhd", "order=blhd", "LayoutLeft"]),
    ]
    scores = batch * heads * queries * keys
    elements = batch * heads * (queries + keys) * dim * 2 + scores // 8
    return _Draft("attention", words, elements, scores * dim * 2)


_KINDS: dict[Callable[[_Draws], _Draft], int] = {
    _matmul: 8,
    _attention: 5,
    _softmax: 2,
    _norm: 2,
    _permute: 2,
    _axpby: 1,
}


def _endless(limits: _Limits, draws: _Draws) -> Iterator[str]:
    seen = set()
    while True:
        (kind,) = draws.choices(list(_KINDS), list(_KINDS.values()))
        (type_name,) = draws.choices(list(_TYPES), list(_TYPES.values()))
        draft = kind(draws)
        while not (
            limits.least_elements <= draft.elements <= limits.most_elements
            and draft.products <= limits.most_products
        ):
            draft = kind(draws)
        name = " ".join(filter(None, [draft.operation, type_name, *draft.words]))
        if name not in seen:
            seen.add(name)
            yield name


def random_cases(count: int, seed: int, device: str) -> list[Case]:
    """A longer list with the same seed begins with a shorter one."""
    return [Case(name, "random") for name in islice(_endless(_LIMITS[device], _Draws(seed)), count)]
