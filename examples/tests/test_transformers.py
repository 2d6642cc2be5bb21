"""Models of Transformers on quern's attention, against their stock implementation."""

import copy
import re
from pathlib import Path

import pytest
import torch
import transformers

import quern.transformers

SMALL = {
    "vocab_size": 300,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "initializer_range": 0.3,  # so that the weights of attention differ widely
}
RANDOM_MODELS = {
    "llama": transformers.LlamaConfig(**SMALL),
    "gemma2": transformers.Gemma2Config(
        **SMALL, sliding_window=6, attn_logit_softcapping=2.0, query_pre_attn_scalar=8
    ),
}
DEVICE = "cuda" if quern.spaces[0] in ("Cuda", "HIP") else "cpu"


@pytest.fixture(scope="module", params=["gpt2", *RANDOM_MODELS])
def model(request):
    torch.manual_seed(0)
    if request.param == "gpt2":
        folder = request.getfixturevalue("published_gpt2")
        made = transformers.GPT2LMHeadModel.from_pretrained(folder, attn_implementation="quern")
    else:
        config = RANDOM_MODELS[request.param]
        made = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="quern")
    return made.to(DEVICE).eval()


@pytest.fixture
def both_ways(monkeypatch):
    """Gives what a call returns on quern and on the stock attention, having seen which one ran."""
    attention, calls = quern._core.attention, []
    monkeypatch.setattr(quern._core, "attention", lambda *a: calls.append(a) or attention(*a))

    def run(model, call):
        results = []
        for name in ("quern", "eager"):
            model.set_attn_implementation(name)
            calls.clear()
            with torch.no_grad():
                results.append(call())
            assert bool(calls) == (name == "quern")
        return results

    return run


def batch_of(*lengths):
    """Padded at the left."""
    longest = max(lengths)
    mask = torch.arange(longest) >= longest - torch.tensor(lengths)[:, None]
    ids = torch.randint(3, 300, mask.shape, generator=torch.Generator().manual_seed(1))
    return {"input_ids": (ids * mask).to(DEVICE), "attention_mask": mask.long().to(DEVICE)}


every_padding = pytest.mark.parametrize("lengths", [(19, 19), (19, 1, 7)], ids=["even", "padded"])


def assert_close(ours, stock):
    torch.testing.assert_close(ours, stock, rtol=0, atol=1e-3)


@every_padding
def test_the_logits_of_a_batch(model, both_ways, lengths):
    batch = batch_of(*lengths)
    real = batch["attention_mask"].bool()
    assert_close(*both_ways(model, lambda: model(**batch).logits[real]))


@every_padding
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_cached_generation(model, both_ways, lengths, cache):
    options = {"max_new_tokens": 6, "cache_implementation": cache, "disable_compile": True}
    options |= {"output_logits": True, "return_dict_in_generate": True, "pad_token_id": 0}
    ours, stock = both_ways(model, lambda: model.generate(**batch_of(*lengths), **options))
    assert torch.equal(ours.sequences, stock.sequences)
    assert_close(ours.logits, stock.logits)


def test_several_tokens_after_a_cache(model, both_ways):
    ids = batch_of(12)["input_ids"]

    def in_two_steps():
        return model(ids[:, 7:], past_key_values=model(ids[:, :7]).past_key_values).logits

    assert_close(*both_ways(model, in_two_steps))


def test_a_mask_of_the_callers_own_is_added(model, both_ways):
    mask = torch.randn(1, 1, 5, 5, device=DEVICE)
    ids = batch_of(5)["input_ids"]
    assert_close(*both_ways(model, lambda: model(ids, attention_mask=mask).logits))


def test_an_encoder_and_a_decoder_with_a_position_bias():
    def logits(name):
        torch.manual_seed(0)
        config = transformers.T5Config(vocab_size=300, d_model=32, d_kv=8, d_ff=48, num_layers=2)
        made = transformers.AutoModelForSeq2SeqLM.from_config(config, attn_implementation=name)
        with torch.no_grad():
            decoded = batch_of(5, 5)["input_ids"]
            return made.to(DEVICE).eval()(**batch_of(9, 4), decoder_input_ids=decoded).logits

    assert_close(logits("quern"), logits("eager"))


def test_dropout_draws_anew_from_pytorchs_generator():
    q, v = torch.zeros(1, 1, 64, 8), torch.eye(64)[None, None]
    first, second = (
        quern.transformers.attention_forward(None, q, q, v, None, 0.25, is_causal=False)[0]
        for _ in range(2)
    )
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.04)
    assert not torch.equal(first, second)


def test_ten_steps_of_fine_tuning_follow_those_of_sdpa(model):
    batch = batch_of(9, 4)
    # What the padding predicts means nothing, and that includes a sequence's first token.
    labels = batch["input_ids"].masked_fill(batch["attention_mask"].cumsum(1) <= 1, -100)

    def losses(name):
        trained = copy.deepcopy(model)
        trained.set_attn_implementation(name)
        optimiser = torch.optim.SGD(trained.parameters(), lr=1e-3)
        for _ in range(10):
            optimiser.zero_grad()
            loss = trained(**batch, labels=labels).loss
            loss.backward()
            optimiser.step()
            yield loss.item()

    stock = "eager" if model.config.model_type == "gemma2" else "sdpa"  # which has no cap
    ours = list(losses("quern"))
    assert ours[-1] < ours[0]
    assert ours == pytest.approx(list(losses(stock)), rel=1e-4)


def test_the_weights_as_an_output_are_refused():
    q = torch.ones(1, 1, 2, 8)
    with pytest.raises(ValueError, match="output_attentions"):
        quern.transformers.attention_forward(None, q, q, q, None, output_attentions=True)


def test_a_plain_causal_mask_is_never_built(model, monkeypatch):
    attention, biases = quern._core.attention, []
    monkeypatch.setattr(quern._core, "attention", lambda *a: biases.append(a[7]) or attention(*a))
    model.set_attn_implementation("quern")
    with torch.no_grad():
        model(**batch_of(5, 5))
    assert biases == [None] * model.config.num_hidden_layers


@every_padding
def test_a_float32_model_under_autocast(lengths):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**SMALL | {"initializer_range": 0.1})
    model = transformers.AutoModelForCausalLM.from_config(config).to(DEVICE).eval()
    batch, logits = batch_of(*lengths), {}
    for name in ("quern", "sdpa"):
        model.set_attn_implementation(name)
        with torch.no_grad(), torch.autocast(DEVICE, torch.bfloat16):
            logits[name] = model(**batch).logits[batch["attention_mask"].bool()]
    torch.testing.assert_close(logits["quern"], logits["sdpa"], rtol=0, atol=0.1)


def bert_over_mpnet(implementation):
    torch.manual_seed(0)
    encoder = transformers.MPNetConfig(**SMALL)
    config = transformers.EncoderDecoderConfig.from_encoder_decoder_configs(
        encoder, transformers.BertConfig(**SMALL)
    )
    model = transformers.EncoderDecoderModel._from_config(
        config, attn_implementation=implementation
    )
    return model.to(DEVICE).eval()


@pytest.mark.parametrize("asked", ["quern", {"encoder": "quern", "decoder": "quern"}], ids=str)
def test_a_part_that_cannot_take_quern_is_refused_and_nothing_changes(asked):
    with pytest.raises(ValueError, match="MPNetModel computes attention itself"):
        bert_over_mpnet(asked)
    model = bert_over_mpnet("eager")
    with pytest.raises(ValueError, match="MPNetModel computes attention itself"):
        model.set_attn_implementation(asked)
    parts = model, model.encoder, model.decoder
    assert [part.config._attn_implementation for part in parts] == ["eager"] * 3


def test_the_other_parts_may_take_it():
    model = bert_over_mpnet({"encoder": "eager", "decoder": "quern"})
    assert model.decoder.config._attn_implementation == "quern"
    inputs = batch_of(9, 4) | {"decoder_input_ids": batch_of(5, 5)["input_ids"]}
    with torch.no_grad():
        assert_close(model(**inputs).logits, bert_over_mpnet("eager")(**inputs).logits)


def test_a_checkpoint_is_refused_when_it_loads(tmp_path):
    config = transformers.BloomConfig(vocab_size=30, hidden_size=16, n_layer=1, n_head=2)
    transformers.BloomForCausalLM(config).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="BloomForCausalLM computes attention itself"):
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path, attn_implementation="quern")


def test_the_docs_sample_generates_text(published_gpt2):
    page = Path(__file__).parents[2] / "docs" / "examples.md"
    (sample,) = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    names = {}
    exec(sample.replace("openai-community/gpt2", str(published_gpt2)), names)
    assert names["ids"][0, -8:].tolist() == [1757, 13, 314, 1101, 257, 6260, 11, 290]
