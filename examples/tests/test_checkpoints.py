"""The examples' reader of weights and settings, on sound and damaged files."""

import json
import os

import pytest
import torch
from language_models import WEIGHTS, save_random, tiny_llama, update_json

INDEX = "model.safetensors.index.json"
TABLE = "model.embed_tokens.weight"


def joined(header, data=b""):
    return len(header).to_bytes(8, "little") + header + data


def split(contents):
    end = 8 + int.from_bytes(contents[:8], "little")
    return contents[8:end], contents[end:]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_each_type_is_read_at_any_alignment(llama, tmp_path, dtype):
    path = save_random(tiny_llama(), tmp_path, dtype) / WEIGHTS
    llama.assert_agrees(tmp_path)
    aligned = llama.generate(tmp_path, [1, 2])[2]
    header, data = split(path.read_bytes())
    for offset in (1, 2):
        path.write_bytes(joined(header + b" " * offset, data))
        assert (llama.generate(tmp_path, [1, 2])[2] == aligned).all()


def only(name, data=b"", **changes):
    """A file of one tensor."""
    entry = {"dtype": "F32", "shape": [len(data) // 4], "data_offsets": [0, len(data)]} | changes
    return lambda old: joined(json.dumps({name: entry}).encode(), data)


def with_entry(name, **changes):
    def spoil(old):
        header, data = split(old)
        entries = json.loads(header)
        entries[name] |= changes
        return joined(json.dumps(entries).encode(), data)

    return spoil


DEEP = b'{"a":' + b"[" * 1_000_000 + b"]" * 1_000_000 + b"}"
DAMAGED_WEIGHTS = {
    "is truncated: it has no header": lambda old: b"",
    "is truncated within its header": lambda old: old[:100],
    "tensor model.norm.weight: the file is truncated": lambda old: old[:-1],
    "is not a safetensors file": lambda old: b"<html>Not found</html>",
    "parse error": lambda old: old[:8] + b"?" + old[9:],
    "its JSON is not an object": lambda old: joined(b"[1, 2]"),
    "its JSON is nested too deeply": lambda old: joined(DEEP),
    "key 'data_offsets' not found": lambda old: joined(b'{"w": {}}'),
    f"has no tensor {TABLE}": only('\\"' + "[" * 100),
    "tensor w: 0 bytes do not fit F32 of the shape [4294967296,4294967296]": only(
        "w", shape=[2**32, 2**32]
    ),
    "tensor w: 4 bytes do not fit F32 of the shape [1000,1000]": only(
        "w", b"four", shape=[1000, 1000]
    ),
    "tensor w: 4 bytes do not fit F32 of the shape [0]": only("w", b"four", shape=[0]),
    "tensor w: the file is truncated": only("w", shape=[2**60], data_offsets=[0, 2**62]),
    "tensor w: it ends before it begins": only("w", b"four", data_offsets=[4, 0]),
    "tensor w: -1 is no natural number": only("w", b"four", data_offsets=[-1, 3]),
    "tensor w: 1.5 is no natural number": only("w", b"four", shape=[1.5]),
    r"tensor \x1b[2J\x00\x0a\xc2\x9b: 0 bytes": only("\x1b[2J\0\n\x9b", shape=[1]),
    "ww...: 0 bytes do not fit": only("w" * 100_000, shape=[1]),
    r"it is \x07, not F32": with_entry(TABLE, dtype="\a"),
    f"tensor {TABLE}: it is I32, not F32, F16 or BF16": with_entry(TABLE, dtype="I32"),
    "its shape is [48,256], but config.json implies [256,48]": with_entry(TABLE, shape=[48, 256]),
    "tensor model.norm.weight: it overlaps": with_entry("model.norm.weight", data_offsets=[4, 196]),
}


@pytest.mark.parametrize(("phrase", "spoil"), DAMAGED_WEIGHTS.items(), ids=DAMAGED_WEIGHTS)
def test_damaged_weights_are_named_with_their_fault(llama, folder, phrase, spoil):
    path = folder / WEIGHTS
    path.write_bytes(spoil(path.read_bytes()))
    llama.assert_refuses(folder, path, phrase)


@pytest.mark.parametrize(
    ("contents", "phrase"),
    [(b'{"vocab_size": ', "parse error"), (DEEP, "too deeply"), (b'{"\xff\x9b', r"\xff")],
    ids=["truncated", "deep", "binary"],
)
def test_damaged_settings_are_named_with_their_fault(llama, folder, contents, phrase):
    (folder / "config.json").write_bytes(contents)
    llama.assert_refuses(folder, folder / "config.json", phrase)


@pytest.mark.parametrize("name", [WEIGHTS, "config.json"])
def test_a_missing_file_or_a_pipe_is_named(llama, folder, name):
    (folder / name).unlink()
    llama.assert_refuses(folder, f"{folder / name}: cannot be opened")
    os.mkfifo(folder / name)
    llama.assert_refuses(folder, f"{folder / name}: cannot be opened")


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"vocab_size": 2**24, "hidden_size": 2**24}, f"tensor {TABLE}: its shape"),
        ({"num_attention_heads": 2**24, "head_dim": 1024}, "q_proj.weight: its shape"),
        ({"num_hidden_layers": 2**24}, "has no tensor model.layers.2."),
    ],
)
def test_nothing_is_allocated_on_the_word_of_the_settings(llama, folder, changes, phrase):
    update_json(folder / "config.json", **changes)
    llama.assert_refuses(folder, folder / WEIGHTS, phrase)


@pytest.fixture
def sharded(tmp_path):
    return save_random(tiny_llama(), tmp_path, max_shard_size="50KB")


def test_shards_are_found_through_their_index(llama, sharded):
    assert len(list(sharded.glob("*.safetensors"))) > 2
    llama.assert_agrees(sharded)


def test_a_wrong_index_is_named_with_its_fault(llama, sharded):
    files = json.loads((sharded / INDEX).read_text())["weight_map"]
    other = files["model.norm.weight"]
    for file, message in {
        other: f"{sharded / other}: has no tensor {TABLE}",
        "absent": f"{sharded / 'absent'}: cannot be opened",
        f"../{sharded.name}/{files[TABLE]}": "is not the name of a file in the folder",
        "\x1b[2J": rf"{sharded / INDEX}: \x1b[2J is not the name of a file",
    }.items():
        update_json(sharded / INDEX, weight_map=files | {TABLE: file})
        llama.assert_refuses(sharded, message)
