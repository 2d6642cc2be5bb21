"""What a run found, and its JSON file."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any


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
    missing: list[str]
    """Cases whose operation quern does not have."""

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Run":
        fields: dict[str, Any] = json.loads(path.read_text())
        fields["outcomes"] = [Outcome(**outcome) for outcome in fields["outcomes"]]
        return Run(**fields)
