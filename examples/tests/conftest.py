"""These tests need the built examples and download two models: `./dev check examples` runs them."""

import os
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from language_models import Example, save_random, tiny_llama


@pytest.fixture(scope="session")
def programs():
    return Path(os.environ["QUERN_EXAMPLES"])


@pytest.fixture(scope="session")
def gpt2(programs):
    return Example(programs / "quern_gpt2")


@pytest.fixture(scope="session")
def llama(programs):
    return Example(programs / "quern_llama")


@pytest.fixture(scope="session")
def published_gpt2():
    files = ["config.json", "model.safetensors", "vocab.json", "merges.txt", "tokenizer*.json"]
    return Path(snapshot_download("openai-community/gpt2", allow_patterns=files))


@pytest.fixture(scope="session")
def published_llama():
    files = ["config.json", "model.safetensors", "tokenizer*.json"]
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files))


@pytest.fixture
def folder(tmp_path):
    """Holds a tiny Llama, which a test may spoil."""
    return save_random(tiny_llama(), tmp_path / "model")
