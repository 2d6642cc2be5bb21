"""The GPT-2 example, against Transformers and on files that are wrong."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

from bench import gpt2 as benchmark


def run(programs, *arguments):
    command = [programs / "quern_gpt2", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=False)


@pytest.mark.parametrize(
    "text",
    [
        "Hello",
        "In a small café by the river, a mathematician and a physicist were arguing about the"
        " nature of time — “an illusion”, said one.\nThe other",
    ],
    ids=["one token", "long"],
)
def test_logits_and_greedy_tokens_are_those_of_transformers(
    programs, published_gpt2, tmp_path, text
):
    tokenizer = AutoTokenizer.from_pretrained(published_gpt2)
    prompt = tokenizer(text, return_tensors="pt")
    expected = GPT2LMHeadModel.from_pretrained(published_gpt2).generate(
        **prompt,
        max_new_tokens=32,
        eos_token_id=None,
        output_logits=True,
        return_dict_in_generate=True,
    )
    ids = expected.sequences[0].tolist()

    done = run(programs, published_gpt2, "--logits", tmp_path / "logits", *ids[:-32])
    assert done.returncode == 0, done.stderr
    continued, _, report = done.stdout.decode().rpartition("\n\nids: ")
    our_ids, rate = report.splitlines()
    assert list(map(int, our_ids.split())) == ids
    assert continued == tokenizer.decode(ids, clean_up_tokenization_spaces=False)
    assert " tokens a second on " in rate
    logits = np.fromfile(tmp_path / "logits", np.float32).reshape(32, -1)
    np.testing.assert_allclose(logits, torch.cat(expected.logits), rtol=0, atol=1e-3)


@pytest.fixture(scope="module")
def small_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    config = GPT2Config(vocab_size=256, n_positions=300, n_embd=16, n_layer=2, n_head=2)
    benchmark.write_random_model(folder, config)
    return folder


@pytest.fixture
def folder(small_model, tmp_path):
    return shutil.copytree(small_model, tmp_path / "model")


def test_every_byte_is_printed_as_itself(programs, published_gpt2, folder):
    """The published vocabulary begins with the single bytes: first the visible ones."""
    published = json.loads((published_gpt2 / "vocab.json").read_text())
    (folder / "vocab.json").write_text(json.dumps({s: i for s, i in published.items() if i < 256}))
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    expected = bytes(visible + [byte for byte in range(256) if byte not in visible])
    assert run(programs, folder, "--tokens", 1, *range(256)).stdout[:256] == expected


def assert_refused(programs, folder, arguments, *phrases):
    logits = folder / "logits"
    done = run(programs, folder, "--logits", logits, *arguments)
    assert (done.returncode, done.stdout, logits.exists()) == (1, b"", False)
    for phrase in phrases:
        assert phrase in done.stderr.decode()


def with_header(header):
    text = json.dumps(header).encode()
    return lambda old: len(text).to_bytes(8, "little") + text + old


def with_entry(**changes):
    entry = {"dtype": "F32", "shape": [256, 16], "data_offsets": [0, 16384]}
    return with_header({"wte.weight": entry | changes})


def with_settings(**changes):
    return lambda old: json.dumps(json.loads(old) | changes).encode()


WEIGHTS = "model.safetensors"
SPOILED = [
    (WEIGHTS, None, "cannot be opened"),
    (WEIGHTS, lambda old: b"", "truncated: it has no header"),
    (WEIGHTS, lambda old: old[:100], "truncated within its header"),
    (WEIGHTS, lambda old: old[:-1], "truncated: it ends before"),
    (WEIGHTS, lambda old: b"<html>Not found</html>", "not a safetensors file"),
    (WEIGHTS, lambda old: old[:8] + b"?" + old[9:], "parse error"),
    (WEIGHTS, with_header([1, 2]), "must be object"),
    (WEIGHTS, with_header({"wte.weight": {}}), "data_offsets"),
    (WEIGHTS, with_header({}), "no tensor wte.weight"),
    (WEIGHTS, with_entry(dtype="F16"), "as F16, not F32"),
    (WEIGHTS, with_entry(shape=[16, 256]), "[16,256], not [256,16]"),
    (WEIGHTS, with_entry(data_offsets=[0, 64]), "wrong offsets"),
    (WEIGHTS, with_entry(data_offsets=[-1, 16383]), "wrong offsets for wte.weight"),
    ("config.json", None, "cannot be opened"),
    ("config.json", lambda old: old[:50], "parse error"),
    ("config.json", with_settings(model_type="llama"), 'model_type must be "gpt2"'),
    ("config.json", with_settings(activation_function="relu"), "activation_function must be"),
    ("config.json", with_settings(n_head=0), "n_head must be from 1"),
    ("config.json", with_settings(n_head=3), "n_head must divide"),
    ("vocab.json", None, "cannot be opened"),
    ("vocab.json", lambda old: old[:50], "parse error"),
    ("vocab.json", with_settings(extra=256), "256 is beyond"),
    ("vocab.json", lambda old: b'{"\\u4e2d": 3}', "not a spelling"),
]


@pytest.mark.parametrize(("name", "spoil", "phrase"), SPOILED, ids=[s[2] for s in SPOILED])
def test_a_wrong_file_is_named_with_its_fault(programs, folder, name, spoil, phrase):
    path = folder / name
    if spoil is None:
        path.unlink()
    else:
        path.write_bytes(spoil(path.read_bytes()))
    assert_refused(programs, folder, [1, 2], str(path), phrase)


def test_weights_of_nan_are_refused(programs, folder):
    tensors = load_file(folder / WEIGHTS)
    save_file({name: tensor * torch.nan for name, tensor in tensors.items()}, folder / WEIGHTS)
    assert_refused(programs, folder, [1], "NaN")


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
        (["--logits", "/", 1], "/ cannot be written"),
    ],
)
def test_a_wrong_argument_is_refused(programs, folder, arguments, phrase):
    assert_refused(programs, folder, arguments, phrase)


def test_the_benchmark_sets_the_example_beside_transformers(programs, capsys):
    benchmark.main([str(programs / "quern_gpt2"), "--layers=1", "--tokens=3", "--rounds=1"])
    rows = capsys.readouterr().out.splitlines()[2:]
    assert [row.split("|")[3].strip() for row in rows] == ["yes"] * 3
