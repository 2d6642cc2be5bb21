"""What a run found, and its JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

PASSING_COPY_SHARE = 0.85
"""The targets were set on an H200. On an H100, this share of a copy's bandwidth also passes."""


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
    """Of each plain copy of the output's size. These are not peers."""

    traffic: float = 1.0
    """The least bytes that the work must move, over those of a copy."""

    @property
    def copy_share(self) -> float | None:
        """quern's bandwidth over that of the faster copy, unless a copy could not be timed."""
        lacks_copy = any(name.partition("/")[0] == "copy" for name in self.excluded)
        if lacks_copy or not self.copy_microseconds or "quern" not in self.microseconds:
            return None
        return self.traffic * min(self.copy_microseconds.values()) / self.microseconds["quern"]

    @property
    def lacks_expected_peer(self) -> bool:
        """Whether the speedup may flatter, because the peer to beat was not timed."""
        timed = {name.partition("/")[0] for name in self.microseconds}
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
    def meets_target(self) -> bool:
        if self.speedup is None or self.lacks_expected_peer:
            return False
        return self.speedup >= self.required_speedup


@dataclass
class Run:
    hardware: str
    software: str
    outcomes: list[Outcome]

    def passes_by_bandwidth(self, outcome: Outcome) -> bool:
        """Whether a case that misses its speedup passes for being near the memory's limit."""
        if "H100" not in self.hardware or outcome.group != "bandwidth" or outcome.meets_target:
            return False
        return (outcome.copy_share or 0) >= PASSING_COPY_SHARE

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Run":
        fields: dict[str, Any] = json.loads(path.read_text())
        fields["outcomes"] = [Outcome(**outcome) for outcome in fields["outcomes"]]
        return Run(**fields)
