"""The command line."""

import argparse
import platform
import re
import sys
from pathlib import Path

import torch

import quern
from bench.scoreboard.cases import Case, listed_cases, unlisted_case
from bench.scoreboard.contest import run_call_cost, run_case
from bench.scoreboard.publish import publish
from bench.scoreboard.results import Outcome, Run
from bench.scoreboard.table import table_of


def _hardware(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    name = model[1] if model else platform.machine()
    return f"{name}, {torch.get_num_threads()} cores, {torch.backends.cpu.get_cpu_capability()}"


def _software(device: str) -> str:
    versions = f"quern {quern.__version__}, PyTorch {torch.__version__}"
    return versions + (f", cuDNN {torch.backends.cudnn.version()}" if device == "cuda" else "")


def _show(outcome: Outcome) -> None:
    times = ", ".join(f"{name} {time:.1f}" for name, time in outcome.microseconds.items())
    print(f"{times} us", file=sys.stderr)
    for name, reason in outcome.excluded.items():
        print(f"        {name}: {reason}", file=sys.stderr)


def _measure(cases: list[Case], call_cost: bool, device: str, json: Path) -> Run:
    """Saves after each case, so that an interrupted run keeps what it has."""
    torch.manual_seed(0)
    if device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # the default one cannot be captured
    run = Run(_hardware(device), _software(device), [], [c.name for c in cases if not c.exists])
    cases = [case for case in cases if case.exists]
    for number, case in enumerate(cases, 1):
        print(f"[{number}/{len(cases)}] {case.name}: ", end="", file=sys.stderr, flush=True)
        run.outcomes.append(run_case(case, device))
        _show(run.outcomes[-1])
        run.save(json)
        if device == "cuda":
            torch.cuda.empty_cache()
    if call_cost:
        run.outcomes.append(run_call_cost(device))
    run.save(json)
    return run


def main(arguments: list[str] | None = None) -> int:
    """Returns 1 if quern gave a wrong result or none."""
    has_gpu = quern.spaces[0] in ("Cuda", "HIP") and torch.cuda.is_available()
    parser = argparse.ArgumentParser(
        prog="./dev scoreboard", description="Time quern beside its peers, in one process."
    )
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda" if has_gpu else "cpu")
    add("--filter", default="", metavar="REGEX", help="only cases whose name or group matches")
    add("--case", action="append", help="a shape of your own: 'softmax f32 100x77 dim=-1'")
    add("--json", type=Path, default=Path("scoreboard.json"), help="default: %(default)s")
    add("--publish", action="store_true", help="only redo the docs from docs/scoreboard/*.json")
    options = parser.parse_args(arguments)
    if options.publish:
        publish()
        return 0

    try:
        wanted = re.compile(options.filter)
        cases = [unlisted_case(name) for name in options.case or []] or listed_cases(options.device)
    except (re.error, ValueError) as error:
        parser.error(str(error))
    cases = [case for case in cases if wanted.search(case.name) or wanted.fullmatch(case.group)]
    call_cost = not options.case and wanted.search("Python call") is not None
    if not call_cost and not any(case.exists for case in cases):
        parser.error(f"no case that quern can run matches '{options.filter}'")
    if options.device == "cuda" and not has_gpu:
        parser.error(f"--device cuda needs a GPU and a build for it; this one has {quern.spaces}")
    if not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")

    run = _measure(cases, call_cost, options.device, options.json)
    print(table_of(run))
    return int(any("quern" in outcome.excluded for outcome in run.outcomes))


if __name__ == "__main__":
    sys.exit(main())
