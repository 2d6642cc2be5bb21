"""Times the GPT-2 example beside uncompiled Transformers, on random weights of GPT-2's shape."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel

Run = tuple[list[int], float]
"""All the token ids, and the new tokens a second."""


def write_random_model(folder: Path, config: GPT2Config) -> None:
    torch.manual_seed(0)
    GPT2LMHeadModel(config).save_pretrained(folder)
    vocabulary = {f"<{token}>": token for token in range(config.vocab_size)}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))


def run_example(program: Path, folder: Path, prompt: list[int], count: int) -> Run:
    command = [program.resolve(), folder, "--tokens", count, *prompt]
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True)
    *_, ids, rate = done.stdout.splitlines()
    return [int(word) for word in ids.split()[1:]], float(rate.split()[0])


def run_transformers(model: GPT2LMHeadModel, prompt: list[int], count: int) -> Run:
    start = time.perf_counter()
    ids = torch.tensor([prompt], device=model.device)
    ids = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=count)
    tokens: list[int] = ids[0].tolist()  # which waits for a GPU
    return tokens, count / (time.perf_counter() - start)


def median_of(run: Callable[[], Run], rounds: int) -> Run:
    """After one more round, which warms up."""
    ids, _ = run()
    return ids, statistics.median(run()[1] for _ in range(rounds))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="quern_gpt2, built for the device")
    parser.add_argument("--device", default="cpu", help="for Transformers, such as cuda")
    parser.add_argument("--prompt", type=int, default=16, help="tokens of the prompt")
    parser.add_argument("--tokens", type=int, default=128, help="tokens to generate")
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args(argv)
    if not args.program.is_file():
        parser.error(f"there is no {args.program}")
    if min(args.prompt, args.tokens, args.layers, args.rounds) < 1:
        parser.error("every count must be at least 1")
    config = GPT2Config(n_layer=args.layers, bos_token_id=None, eos_token_id=None)
    if args.prompt + args.tokens > config.n_positions:
        parser.error(f"the model has room for {config.n_positions} tokens in all")

    prompt = list(range(args.prompt))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_random_model(folder, config)
        example = partial(run_example, args.program, folder, prompt, args.tokens)
        runs = {"quern_gpt2": median_of(example, args.rounds)}
        for attention in ("eager", "sdpa"):
            model = GPT2LMHeadModel.from_pretrained(folder, attn_implementation=attention)
            peer = partial(run_transformers, model.to(args.device), prompt, args.tokens)
            runs[f"Transformers, {attention} attention"] = median_of(peer, args.rounds)

    print("| Program | Tokens a second | Same tokens as the example |\n|---|---|---|")
    for name, (ids, rate) in runs.items():
        print(f"| {name} | {rate:.1f} | {'yes' if ids == runs['quern_gpt2'][0] else 'no'} |")


if __name__ == "__main__":
    main()
