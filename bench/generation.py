"""What the benchmarks of the language-model examples share."""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel


class Run(NamedTuple):
    tokens: list[int]
    """The new ones."""
    rate: float
    """New tokens a second, over a time that includes the prompt."""


def count(word: str) -> int:
    if int(word) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(word)


def program(word: str) -> Path:
    if not Path(word).is_file():
        raise argparse.ArgumentTypeError(f"there is no {word}")
    return Path(word).resolve()


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("program", type=program, help="the example, built for the device")
    parser.add_argument("--device", default="cpu", help="for Transformers, such as cuda")
    parser.add_argument("--prompt", type=count, default=16, help="tokens of the prompt")
    parser.add_argument("--tokens", type=count, default=128, help="tokens to generate")
    parser.add_argument("--layers", type=count, help="instead of the shape's own number")
    parser.add_argument("--rounds", type=count, default=3)
    return parser


class Contest:
    """A model of random weights in `folder`, and the runs of the example and its peers on it."""

    def __init__(
        self, args: argparse.Namespace, folder: str, config: PreTrainedConfig, dtype: str
    ) -> None:
        if args.prompt + args.tokens > config.max_position_embeddings:
            raise SystemExit(
                f"the model has room for {config.max_position_embeddings} tokens in all"
            )
        config.num_hidden_layers = args.layers or config.num_hidden_layers
        config.bos_token_id = config.eos_token_id = None
        torch.manual_seed(0)
        AutoModelForCausalLM.from_config(config, dtype=dtype).save_pretrained(folder)

        self.args, self.folder, self.dtype = args, folder, dtype
        self.prompt = torch.arange(args.prompt, device=args.device)[None]
        self.runs = {args.program.name: self._median_of(self._run_example)}

    def load(self, attention: str) -> PreTrainedModel:
        options = {"dtype": self.dtype, "attn_implementation": attention}
        return AutoModelForCausalLM.from_pretrained(self.folder, **options).to(self.args.device)

    def generate(self, model: PreTrainedModel, **options: object) -> torch.Tensor:
        options |= {
            "attention_mask": torch.ones_like(self.prompt),
            "max_new_tokens": self.args.tokens,
        }
        ids: torch.Tensor = model.generate(self.prompt, **options)
        return ids[0, self.args.prompt :]

    def enter(self, name: str, new_tokens: Callable[[], torch.Tensor]) -> None:
        def run() -> Run:
            start = time.perf_counter()
            tokens = new_tokens().tolist()  # which waits for a GPU
            return Run(tokens, len(tokens) / (time.perf_counter() - start))

        self.runs[name] = self._median_of(run)

    def print_table(self) -> None:
        print("| Program | Tokens a second | The example's speed-up | Tokens that agree |")
        print("|---|---|---|---|")
        ours = self.runs[self.args.program.name]
        for name, run in self.runs.items():
            same = sum(a == b for a, b in zip(run.tokens, ours.tokens, strict=True))
            print(f"| {name} | {run.rate:.1f} | {ours.rate / run.rate:.2f} | {same} |")

    def _run_example(self) -> Run:
        options = ["--tokens", self.args.tokens, "--type", self.dtype]
        command = map(str, [self.args.program, self.folder, *options, *range(self.args.prompt)])
        done = subprocess.run(list(command), stdout=subprocess.PIPE, text=True, check=True)
        ids, rate = (line.split() for line in done.stdout.splitlines())
        return Run(list(map(int, ids[-self.args.tokens :])), float(rate[0]))

    def _median_of(self, run: Callable[[], Run]) -> Run:
        """After one more round, which warms up and compiles."""
        return Run(run().tokens, statistics.median(run().rate for _ in range(self.args.rounds)))
