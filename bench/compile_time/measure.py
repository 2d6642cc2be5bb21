"""Times the compiler on a file that calls every operation, and on one that only includes Kokkos."""

import argparse
import json
import resource
import statistics
import subprocess
import sys
from pathlib import Path

ROUNDS = 5
HIGHEST_RATIO = 1.5
FILES = ("kokkos_alone.cpp", "every_operation.cpp")


def processor_seconds(command: str, folder: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, shell=True, cwd=folder, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> int:
    """Returns 1 if the calls cost too much."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="a build tree that has the benchmarks")
    database = parser.parse_args().tree / "compile_commands.json"
    listed = json.loads(database.read_text()) if database.is_file() else []
    entries = {Path(entry["file"]).name: entry for entry in listed}
    if not all(name in entries for name in FILES):
        parser.error(f"{database} does not list {' and '.join(FILES)}")

    rounds = [
        [processor_seconds(entries[name]["command"], entries[name]["directory"]) for name in FILES]
        for _ in range(ROUNDS)
    ]
    alone, calling = map(statistics.median, zip(*rounds, strict=True))
    print(f"Kokkos alone {alone:.2f} s, every operation {calling:.2f} s: {calling / alone:.2f}x")
    return int(calling > HIGHEST_RATIO * alone)


if __name__ == "__main__":
    sys.exit(main())
