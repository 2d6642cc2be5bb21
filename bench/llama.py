"""Times the Llama example beside Transformers with a static cache, on random bfloat16 weights.

On a GPU, Transformers is compiled and replays CUDA graphs. On the host it is not compiled.
"""

import tempfile

import torch
from generation import Contest, make_parser
from transformers import LlamaConfig, StaticCache

SHAPES = {
    "135M": {
        "vocab_size": 49152,
        "max_position_embeddings": 8192,
        "num_hidden_layers": 30,
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e5},
    },
    "1B": {
        "vocab_size": 128256,
        "max_position_embeddings": 131072,
        "num_hidden_layers": 16,
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "rope_parameters": {
            "rope_type": "llama3",
            "rope_theta": 5e5,
            "factor": 32.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        },
    },
}
"""Those of SmolLM2-135M and Llama 3.2 1B."""

GPU_TARGETS = {"135M": 2.5, "1B": 1.7}


def enter_transformers(contest: Contest, compiled: bool) -> None:
    """`generate`, which compiles itself on a GPU, and a loop that never waits for the device."""
    model, prompt, count = contest.load("sdpa"), contest.prompt, contest.args.tokens
    # One cache for all rounds, as a graph would be recorded anew for another's addresses.
    cache = StaticCache(model.config, max_cache_len=prompt.numel() + count)

    def generate() -> torch.Tensor:
        cache.reset()
        return contest.generate(model, cache=cache)

    def step(ids: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = model(ids, cache=cache, logits_to_keep=1).logits
        return logits.argmax(-1)

    next_token = torch.compile(step, mode="reduce-overhead", fullgraph=True) if compiled else step

    @torch.no_grad()
    def loop() -> torch.Tensor:
        cache.reset()
        tokens = [step(prompt)]
        while len(tokens) < count:
            tokens.append(next_token(tokens[-1]).clone())  # a replay overwrites its output
        return torch.cat(tokens).flatten()

    name = f"Transformers, {'compiled with graphs' if compiled else 'uncompiled'}"
    contest.enter(f"{name}, generate", generate)
    contest.enter(f"{name}, a bare loop", loop)


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--shape", choices=SHAPES, help="by default, each in turn")
    args = parser.parse_args(argv)
    for shape in [args.shape] if args.shape else SHAPES:
        config = LlamaConfig(**SHAPES[shape], rms_norm_eps=1e-5, tie_word_embeddings=True)
        with tempfile.TemporaryDirectory() as folder:
            contest = Contest(args, folder, config, "bfloat16")
            enter_transformers(contest, compiled=torch.device(args.device).type != "cpu")
        torch.compiler.reset()  # or the next shape would be compiled for extents that vary
        print(f"\nThe {shape} shape. On a GPU the target is a speed-up of {GPU_TARGETS[shape]}.\n")
        contest.print_table()


if __name__ == "__main__":
    main()
