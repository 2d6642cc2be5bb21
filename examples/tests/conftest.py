"""These tests need the built examples and download GPT-2: `./dev check examples` runs them."""

import os
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download


@pytest.fixture(scope="session")
def programs():
    return Path(os.environ["QUERN_EXAMPLES"])


@pytest.fixture(scope="session")
def published_gpt2():
    files = ["config.json", "model.safetensors", "vocab.json", "merges.txt", "tokenizer*.json"]
    return Path(snapshot_download("openai-community/gpt2", allow_patterns=files))
