"""The workload of attention over a cache: what pages and unequal lengths cost quern itself."""

import random

import torch
from torch import Tensor

import quern
from bench.scoreboard.attention_rule import weighted_sum
from bench.scoreboard.cases import Case
from bench.scoreboard.workload import Workload


def unequal_lengths(batch: int, mean: int, count: int, longest: int) -> list[int]:
    """`count` lengths within 3% below `longest`, and others that cut up the rest at random."""
    draws = random.Random(0)
    long = [longest - draws.randint(0, longest // 32) for _ in range(count)]
    rest = batch * mean - sum(long)
    if not 0 < batch - count <= rest:
        raise ValueError("the long sequences must leave a key for each of one or more others")
    ends = [*sorted(draws.sample(range(1, rest), batch - count - 1)), rest]
    lengths = long + [end - start for start, end in zip([0, *ends], ends, strict=False)]
    draws.shuffle(lengths)
    return lengths


class _Cache:
    """One way to hold packed `[tokens, key heads, dim]`: contiguous, or in pages of `page`."""

    def __init__(self, lengths: list[int], page: int, device: str) -> None:
        self.lengths, self.page = lengths, page
        self.kv_lengths = torch.tensor(lengths, dtype=torch.int32, device=device)
        self.slots = page or max(lengths)
        counts = [-(-length // self.slots) for length in lengths]
        numbers = torch.arange(sum(counts), dtype=torch.int32)
        if page:
            numbers = numbers[torch.randperm(len(numbers), generator=torch.Generator())]
        self.pages = len(numbers)
        rows = list(numbers.split(counts))
        self.table = torch.nn.utils.rnn.pad_sequence(rows, True, -1).to(device)

    def _stored(self, tokens: Tensor) -> Tensor:
        pool = tokens.new_zeros(self.pages, tokens.shape[1], self.slots, tokens.shape[2])
        for row, own in zip(self.table, tokens.split(self.lengths), strict=True):
            keys = torch.arange(len(own), device=tokens.device)
            pool[row[keys // self.slots], :, keys % self.slots] = own
        return pool

    def prepare(self, q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> list[Tensor]:
        return [q, self._stored(k), self._stored(v), out]

    def attend(self, q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> Tensor:
        if self.page:
            return quern.attention_paged(q, k, v, self.table, self.kv_lengths, out=out)
        is_full = min(self.lengths) == self.slots
        return quern.attention(q, k, v, kv_lengths=None if is_full else self.kv_lengths, out=out)

    def exact(self, q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
        keys, values = (t.transpose(0, 1).split(self.lengths, 1) for t in (k, v))
        sequences = zip(q, keys, values, strict=True)
        return torch.stack([weighted_sum(*tensors, q.new_zeros(())) for tensors in sequences])


def cached_workload(case: Case, on_gpu: bool) -> Workload:
    """Of q, and the packed keys and values from which each contender's cache is filled."""
    batch, heads, key_heads, queries, keys, dim = case.numbers
    device, page = "cuda" if on_gpu else "cpu", int(case.option("page") or 0)
    even = [keys] * batch
    lengths = unequal_lengths(batch, keys, *case.integers("long")) if case.option("long") else even
    caches = {
        "quern": _Cache(lengths, page, device),
        "contiguous": _Cache(lengths, 0, device),
        "even": _Cache(even, page, device),
    }
    query_shape, key_shape = (batch, heads, queries, dim), (batch * keys, key_heads, dim)
    return Workload(
        shapes=[query_shape, key_shape, key_shape, query_shape],
        exact=caches["quern"].exact,
        contenders={name: cache.attend for name, cache in caches.items()},
        other_exacts={"even": caches["even"].exact},
        terms=max(lengths) + dim,
        preparations={name: cache.prepare for name, cache in caches.items()},
    )
