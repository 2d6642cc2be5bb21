"""The command line."""

import argparse
import os
import platform
import re
import sys
from pathlib import Path

import torch

import quern
from bench.scoreboard.cases import NOTATION_HELP, Case, listed_cases, unlisted_case
from bench.scoreboard.contest import run_call_cost, run_case
from bench.scoreboard.publish import publish
from bench.scoreboard.random_cases import random_cases
from bench.scoreboard.results import Outcome, Run
from bench.scoreboard.table import table_of, worst_of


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


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a count of 1 or more")
    return int(text)


def _show(outcome: Outcome) -> None:
    timed = outcome.microseconds | outcome.copy_microseconds
    times = ", ".join(f"{name} {time:.1f}" for name, time in timed.items())
    errors = "" if outcome.error_ratio is None else f"; error ratio {outcome.error_ratio:.2f}"
    print(f"{times} us{errors}", file=sys.stderr)
    for name, reason in outcome.excluded.items():
        print(f"        {name}: {reason}", file=sys.stderr)


def _is_usable(device: str) -> bool:
    """A fault in a kernel, or a capture that broke off, spoils a GPU for the whole process."""
    try:
        torch.randn(1, device=device).item()
        if device == "cuda":
            torch.cuda.empty_cache()
    except RuntimeError:
        return False
    return True


def _measure(run: Run, cases: list[Case], device: str, json: Path) -> bool:
    """Saves after each case. Stops and returns False if one leaves the device unusable."""
    for number, case in enumerate(cases, 1):
        print(f"[{number}/{len(cases)}] {case.name}: ", end="", file=sys.stderr, flush=True)
        run.outcomes.append(run_case(case, device))
        _show(run.outcomes[-1])
        run.save(json)
        if not _is_usable(device):
            return False
    return True


def _resume_in_new_process(arguments: list[str]) -> None:
    print("The device is unusable, so a new process goes on.", file=sys.stderr, flush=True)
    os.execv(sys.executable, [sys.executable, "-m", "bench.scoreboard", *arguments, "--resume"])


def main(arguments: list[str] | None = None) -> int:
    """Returns 1 if quern gave a wrong result or none."""
    has_gpu = quern.spaces[0] in ("Cuda", "HIP") and torch.cuda.is_available()
    parser = argparse.ArgumentParser(
        prog="./dev scoreboard",
        description="Time quern beside its peers, in one process.",
        epilog=NOTATION_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda" if has_gpu else "cpu")
    add("--filter", default="", metavar="REGEX", help="only cases whose name or group matches")
    other = parser.add_mutually_exclusive_group().add_argument
    other("--case", action="append", help="a shape of your own: 'softmax f32 100x77 dim=-1'")
    other("--random", type=_count, metavar="COUNT", help="draw so many cases, and list the worst")
    add("--seed", type=int, default=0, help="of those draws")
    add("--json", type=Path, default=Path("scoreboard.json"), help="default: %(default)s")
    add("--resume", action="store_true", help="keep the JSON's cases, and time only the others")
    add("--update", action="store_true", help="time the chosen cases anew, and keep the others")
    add("--publish", action="store_true", help="only redo the docs from docs/scoreboard/*.json")
    options = parser.parse_args(arguments)
    if options.publish:
        publish()
        return 0

    try:
        wanted = re.compile(options.filter)
        unlisted = [unlisted_case(name) for name in options.case or []]
    except (re.error, ValueError) as error:
        parser.error(str(error))
    unlisted += random_cases(options.random or 0, options.seed, options.device)
    cases = unlisted or listed_cases(options.device)
    cases = [case for case in cases if wanted.search(case.name) or wanted.fullmatch(case.group)]
    call_cost = not unlisted and wanted.search("Python call") is not None
    if not call_cost and not cases:
        parser.error(f"no case matches '{options.filter}'")
    if options.device == "cuda" and not has_gpu:
        parser.error(f"--device cuda needs a GPU and a build for it; this one has {quern.spaces}")
    if not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")

    run = Run(_hardware(options.device), _software(options.device), [])
    if (options.resume or options.update) and options.json.exists():
        kept = Run.load(options.json)
        if (kept.hardware, kept.software) != (run.hardware, run.software):
            parser.error(f"{options.json} is from {kept.hardware}; {kept.software}")
        run.outcomes = kept.outcomes
    if not options.resume:
        chosen = {case.name for case in cases}
        run.outcomes = [
            outcome
            for outcome in run.outcomes
            if not (call_cost if outcome.group == "call" else outcome.case in chosen)
        ]
    done = {outcome.case for outcome in run.outcomes}

    torch.manual_seed(0)
    if options.device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # the default one cannot be captured
    if not _measure(run, [c for c in cases if c.name not in done], options.device, options.json):
        _resume_in_new_process(sys.argv[1:] if arguments is None else arguments)
    if call_cost and all(outcome.group != "call" for outcome in run.outcomes):
        run.outcomes.append(run_call_cost(options.device))
    run.outcomes.sort(key=lambda outcome: outcome.group == "call")
    run.save(options.json)
    print(worst_of(run) if options.random else table_of(run))
    return int(any("quern" in outcome.excluded for outcome in run.outcomes))


if __name__ == "__main__":
    sys.exit(main())
