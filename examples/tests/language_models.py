"""Runs the GPT-2 and Llama examples, and makes folders for them."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from tiny_models import randomise
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

WEIGHTS = "model.safetensors"


def tiny_llama(**changes):
    sizes = {"vocab_size": 256, "max_position_embeddings": 300, "num_hidden_layers": 2}
    sizes |= {"hidden_size": 48, "intermediate_size": 40, "num_attention_heads": 4}
    return LlamaConfig(**sizes | {"num_key_value_heads": 2} | changes)


def save_random(config, folder, dtype=torch.float32, **options):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config)
    randomise(model)
    model.to(dtype).save_pretrained(folder, **options)
    return folder


def update_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@torch.no_grad()
def logits_of_transformers(folder, ids, count):
    """In float, for each of the last `count` ids, given those before it."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model(torch.tensor([ids[:-1]]), logits_to_keep=count).logits[0].numpy()


class Example:
    def __init__(self, path):
        self.path = path

    def run(self, *arguments):
        command = [self.path, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, check=False, timeout=120)

    def generate(self, folder, prompt, *options):
        """The text, all the ids, and the logits of the new ones."""
        with tempfile.TemporaryDirectory() as scratch:
            done = self.run(folder, "--logits", Path(scratch, "logits"), *options, *prompt)
            assert done.returncode == 0, done.stderr
            logits = np.fromfile(Path(scratch, "logits"), np.float32)
        text, _, report = done.stdout.rpartition(b"ids: ")
        ids, rate = report.splitlines()
        ids = list(map(int, ids.split()))
        assert ids[: len(prompt)] == list(prompt)
        assert b" tokens a second on " in rate
        return text.removesuffix(b"\n\n"), ids, logits.reshape(len(ids) - len(prompt), -1)

    def assert_agrees(self, folder, prompt=(5, 17, 255, 0, 17), tolerance=1e-4):
        """Each of 32 tokens is the likeliest to Transformers too. Returns the text and the ids."""
        text, ids, logits = self.generate(folder, prompt)
        expected = logits_of_transformers(folder, ids, 32)
        np.testing.assert_allclose(logits, expected, rtol=0, atol=tolerance)
        assert ids[len(prompt) :] == expected.argmax(-1).tolist()
        return text, ids

    def assert_continues(self, folder, prompt):
        tokenizer = AutoTokenizer.from_pretrained(folder)
        text, ids = self.assert_agrees(folder, tokenizer.encode(prompt), tolerance=1e-3)
        assert text.decode() == tokenizer.decode(ids, clean_up_tokenization_spaces=False)

    def assert_refuses(self, folder, *phrases, arguments=(1, 2)):
        logits = folder / "logits"
        done = self.run(folder, "--logits", logits, *arguments)
        assert (done.returncode, done.stdout, logits.exists()) == (1, b"", False)
        message = done.stderr.decode()
        for phrase in phrases:
            assert str(phrase) in message
        assert message.replace("\n", "").isprintable()
        assert len(message) < 2000
