"""The text that the examples print."""

import json

import pytest
from tokenizers import Tokenizer, decoders, models


def test_without_a_tokenizer_there_are_only_ids(llama, folder):
    assert llama.run(folder, 1, 2).stdout.startswith(b"ids: 1 2 ")


def test_every_byte_is_printed_as_itself(llama, published_gpt2, folder):
    """The published vocabulary begins with the single bytes: first the visible ones."""
    published = json.loads((published_gpt2 / "vocab.json").read_text())
    (folder / "vocab.json").write_text(json.dumps({s: i for s, i in published.items() if i < 256}))
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    expected = bytes(visible + [byte for byte in range(256) if byte not in visible])
    assert llama.generate(folder, range(256), "--tokens", 1)[0][:256] == expected


def test_sentencepiece_spellings_and_added_tokens(llama, folder):
    pieces = ["▁two▁▁words", "<0xC3>", "<0xA9>", "<0x0A>", "中", "<0xZZ>"]
    tokenizer = Tokenizer(models.BPE({s: i for i, s in enumerate(pieces)}, [], byte_fallback=True))
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    tokenizer.add_special_tokens(["<end>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    text, ids, _ = llama.generate(folder, [*range(7), 200], "--tokens", 1)
    assert text.decode() == tokenizer.decode(ids, skip_special_tokens=False)
    assert text.decode().startswith(" two  wordsé\n中<0xZZ><end>")


@pytest.mark.parametrize(
    ("name", "contents", "phrase"),
    [
        ("vocab.json", '{"a": ', "parse error"),
        ("vocab.json", '{"a": 256}', "256 is beyond"),
        ("vocab.json", '{"\\u4e2d": 3}', "not a spelling"),
        ("tokenizer.json", '{"model": {"type": "Unigram"}}', 'type must be "BPE"'),
        ("tokenizer.json", '{"model": {"vocab": {}}, "decoder": null}', "its decoder must be"),
    ],
)
def test_a_wrong_vocabulary_is_named_with_its_fault(llama, folder, name, contents, phrase):
    (folder / name).write_text(contents)
    llama.assert_refuses(folder, folder / name, phrase)
