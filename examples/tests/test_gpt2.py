"""The GPT-2 example, against Transformers."""

import gpt2 as benchmark
import pytest
import torch
from language_models import save_random, update_json
from transformers import GPT2Config


@pytest.mark.parametrize(
    "text",
    [
        "Hello",
        "In a small café by the river, a mathematician and a physicist were arguing about the"
        " nature of time — “an illusion”, said one.\nThe other",
    ],
    ids=["one token", "long"],
)
def test_logits_and_greedy_tokens_are_those_of_transformers(gpt2, published_gpt2, text):
    gpt2.assert_continues(published_gpt2, text)


def tiny_gpt2():
    return GPT2Config(vocab_size=256, n_positions=37, n_embd=16, n_layer=2, n_head=2)


def test_16_bit_weights_are_transposed_and_the_last_position_is_used(gpt2, tmp_path):
    gpt2.assert_agrees(save_random(tiny_gpt2(), tmp_path, torch.bfloat16))


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"model_type": "llama"}, 'model_type must be "gpt2"'),
        ({"activation_function": "relu"}, "activation_function must be"),
        ({"n_head": 0}, "n_head must be from 1"),
        ({"n_head": 3}, "n_head must divide"),
    ],
)
def test_another_model_is_refused(gpt2, tmp_path, changes, phrase):
    tiny_gpt2().save_pretrained(tmp_path)
    update_json(tmp_path / "config.json", **changes)
    gpt2.assert_refuses(tmp_path, tmp_path / "config.json", phrase)


def test_the_benchmark_sets_the_example_beside_transformers(gpt2, capsys):
    benchmark.main([str(gpt2.path), "--layers=1", "--tokens=3", "--rounds=1"])
    rows = capsys.readouterr().out.splitlines()[2:]
    assert [row.split("|")[4].strip() for row in rows] == ["3"] * 3
