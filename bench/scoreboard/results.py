"""What a run found, and its JSON file."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

PASSING_COPY_SHARE = 0.9
"""Memory-bound work also meets its target at this share of a copy's bandwidth, unless it has
a required share: then it needs that and the speedup."""

LARGEST_ERROR_RATIO = 2.0


def peer_of(contender: str) -> str:
    """The name without its variant."""
    return contender.partition("/")[0]


@dataclass
class Outcome:
    case: str
    group: str
    required_speedup: float
    microseconds: dict[str, float]
    """Of each contender whose result was right."""

    excluded: dict[str, str]
    """Why each of the others was not timed."""

    expected_peer: str | None = None

    copy_microseconds: dict[str, float] = field(default_factory=dict)
    """Of each plain copy of the largest tensor. These are not peers."""

    traffic: float = 1.0
    """The least bytes that the work must move, over those of a copy."""

    errors: dict[str, float] = field(default_factory=dict)
    """For 16-bit attention: the relative errors of quern and of PyTorch's fused kernels."""

    required_copy_share: float | None = None

    @property
    def error_ratio(self) -> float | None:
        """quern's error over the smallest of the others."""
        others = [error for name, error in self.errors.items() if name != "quern"]
        if not others or "quern" not in self.errors:
            return None
        ours, theirs = self.errors["quern"], min(others)
        if ours == theirs:  # both may be exact
            return 1.0
        return ours / theirs if theirs else math.inf

    @property
    def is_accurate(self) -> bool:
        return (self.error_ratio or 0) <= LARGEST_ERROR_RATIO

    @property
    def copy_share(self) -> float | None:
        """quern's bandwidth over that of the faster copy, unless a copy could not be timed."""
        lacks_copy = any(peer_of(name) == "copy" for name in self.excluded)
        if lacks_copy or not self.copy_microseconds or "quern" not in self.microseconds:
            return None
        return self.traffic * min(self.copy_microseconds.values()) / self.microseconds["quern"]

    @property
    def lacks_expected_peer(self) -> bool:
        """Whether the speedup may flatter, because the peer to beat was not timed."""
        timed = {peer_of(name) for name in self.microseconds}
        return self.expected_peer is not None and self.expected_peer not in timed

    @property
    def fastest_peer(self) -> str | None:
        peers = [name for name in self.microseconds if name != "quern"]
        return min(peers, key=self.microseconds.__getitem__, default=None)

    @property
    def speedup(self) -> float | None:
        if self.fastest_peer is None or "quern" not in self.microseconds:
            return None
        return self.microseconds[self.fastest_peer] / self.microseconds["quern"]

    @property
    def lacks_bandwidth(self) -> bool:
        return (self.copy_share or 0) < (self.required_copy_share or 0)

    @property
    def meets_target(self) -> bool:
        if self.speedup is None or self.lacks_expected_peer or not self.is_accurate:
            return False
        return self.speedup >= self.required_speedup and not self.lacks_bandwidth

    @property
    def passes_by_bandwidth(self) -> bool:
        """Whether a case that misses its speedup passes for being near the memory's limit."""
        if self.required_copy_share is not None:
            return False
        return not self.meets_target and (self.copy_share or 0) >= PASSING_COPY_SHARE

    @property
    def passes(self) -> bool:
        return self.meets_target or self.passes_by_bandwidth


@dataclass
class Run:
    hardware: str
    software: str
    outcomes: list[Outcome]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Run":
        fields: dict[str, Any] = json.loads(path.read_text())
        fields["outcomes"] = [Outcome(**outcome) for outcome in fields["outcomes"]]
        return Run(**fields)
