"""The Llama example, against Transformers."""

import llama as benchmark
import numpy as np
import pytest
import torch
from language_models import WEIGHTS, logits_of_transformers, save_random, tiny_llama, update_json
from safetensors.torch import load_file, save_file


def test_logits_and_greedy_tokens_are_those_of_transformers(llama, published_llama):
    question = "Why is the sky blue — and a café's “crème” white?"
    prompt = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
    llama.assert_continues(published_llama, prompt)


# Of a head's six pairs, this keeps one, interpolates three, and slows two.
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 6.0,
    "original_max_position_embeddings": 64,
}

SHAPES = {
    "tied": {"tie_word_embeddings": True},
    "a key head each": {"num_key_value_heads": 4},
    "one key head": {"num_key_value_heads": 1},
    "wide heads": {"head_dim": 34},
    "narrow heads": {"head_dim": 2},
    "eps": {"rms_norm_eps": 0.1},
    "theta": {"rope_parameters": {"rope_type": "default", "rope_theta": 100.0}},
    "llama3": {"rope_parameters": LLAMA3 | {"rope_theta": 100.0}},
}


@pytest.mark.parametrize("changes", SHAPES.values(), ids=SHAPES)
def test_each_setting_is_followed(llama, tmp_path, changes):
    llama.assert_agrees(save_random(tiny_llama(**changes), tmp_path))


@pytest.mark.parametrize("scaling", [None, LLAMA3, {"type": "linear", "factor": 4.0}], ids=str)
def test_rope_as_transformers_4_writes_it(llama, folder, scaling):
    update_json(folder / "config.json", rope_parameters=None, rope_theta=100, rope_scaling=scaling)
    llama.assert_agrees(folder)


def test_absent_settings_have_the_defaults_of_transformers(llama, tmp_path):
    save_random(tiny_llama(num_key_value_heads=4), tmp_path)
    (tmp_path / "config.json").write_text(
        """{"model_type": "llama", "vocab_size": 256, "num_hidden_layers": 2, "hidden_size": 48,
            "intermediate_size": 40, "num_attention_heads": 4}"""
    )
    llama.assert_agrees(tmp_path)


@pytest.mark.parametrize("length", [1, 268], ids=["one token", "all the room"])
def test_a_prompt_of_any_length(llama, folder, length):
    llama.assert_agrees(folder, [7 * i % 256 for i in range(length)])


@pytest.mark.parametrize("name", ["bfloat16", "float16"])
def test_the_type_sets_the_precision(llama, folder, name):
    _, ids, logits = llama.generate(folder, [3, 1, 4], "--type", name)
    error = np.abs(logits - logits_of_transformers(folder, ids, 32)).max()
    assert 0.5 < error / torch.finfo(getattr(torch, name)).eps < 20
    assert ids[3:] == logits.argmax(-1).tolist()


def test_logits_of_nan_are_refused_even_at_one_step(llama, tmp_path):
    """Token 0 leads to token 1, and that to 2, whose last MLP overflows. The cache stays finite."""
    save_random(tiny_llama(num_hidden_layers=1), tmp_path)
    tensors = load_file(tmp_path / WEIGHTS)
    tensors = {name: torch.full_like(t, "norm" in name) for name, t in tensors.items()}
    tensors["model.embed_tokens.weight"] = torch.eye(256, 48)
    tensors["lm_head.weight"] = torch.eye(256, 48).roll(1, 0)
    for part in ("gate", "up"):
        tensors[f"model.layers.0.mlp.{part}_proj.weight"][0, 2] = 1e30
    save_file(tensors, tmp_path / WEIGHTS)
    assert llama.generate(tmp_path, [0], "--tokens", 2)[1] == [0, 1, 2]
    done = llama.run(tmp_path, "--tokens", 4, 0)
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"NaN logits" in done.stderr


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"model_type": "qwen2"}, 'model_type must be "llama", not "qwen2"'),
        ({"hidden_act": "gelu"}, "hidden_act must be"),
        ({"attention_bias": True}, "attention_bias must be false"),
        ({"mlp_bias": True}, "mlp_bias must be false"),
        ({"quantization_config": {"bits": 4}}, "quantization_config must be null"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor must be 1"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor must be 1"),
        ({"rope_parameters": {"rope_type": "yarn"}}, 'linear or llama3, not "yarn"'),
        ({"rope_scaling": {"type": "dynamic"}}, 'linear or llama3, not "dynamic"'),
        ({"rope_scaling": "llama3"}, "the settings of RoPE must be an object"),
        ({"rope_scaling": LLAMA3 | {"factor": None}}, "factor must be above 0"),
        ({"rope_scaling": LLAMA3 | {"high_freq_factor": 1}}, "must exceed low_freq_factor"),
        ({"num_key_value_heads": 3}, "num_key_value_heads must divide"),
        ({"head_dim": 7}, "head_dim must be even"),
        ({"head_dim": 2048}, "at most 1024"),
        ({"hidden_size": 2**64 - 1}, "hidden_size must be from 1"),
        ({"rms_norm_eps": "small"}, "rms_norm_eps must be above 0"),
    ],
)
def test_another_model_is_refused(llama, folder, changes, phrase):
    update_json(folder / "config.json", **changes)
    llama.assert_refuses(folder, folder / "config.json", phrase)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ([], "at least one token id"),
        (["hello"], "'hello' is no token id"),
        ([-1], "'-1' is no token id"),
        ([2**40], "is no token id"),
        ([1, "--tokens"], "'--tokens' is no token id"),
        ([256], "there is no token 256"),
        (["--tokens", 0, 1], "at least 1"),
        (["--tokens", 299, 1, 2], "room for 300 tokens"),
        (["--type", "int32", 1], "'int32' is no type to compute in\nusage: quern_llama FOLDER"),
        (["--logits", "/", 1], "/ cannot be written"),
    ],
)
def test_a_wrong_argument_is_refused(llama, folder, arguments, phrase):
    llama.assert_refuses(folder, phrase, arguments=arguments)


def test_the_benchmark_sets_the_example_beside_transformers(llama, capsys):
    benchmark.main([str(llama.path), "--shape=135M", "--layers=1", "--tokens=3", "--rounds=1"])
    rows = capsys.readouterr().out.splitlines()[-3:]
    assert [row.split("|")[4].strip() for row in rows] == ["3"] * 3
