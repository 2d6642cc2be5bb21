"""Each language model of Transformers gives the logits of "eager", or is refused when it loads.

A sample runs by default. `QUERN_ARCHITECTURES=all` sweeps all causal and masked language models.
"""

import os

import pytest
import torch
import transformers
from tiny_models import randomise, tiny_config
from transformers.models.auto import modeling_auto

import quern.transformers

DEVICE = "cuda" if quern.spaces[0] in ("Cuda", "HIP") else "cpu"

TASKS = {
    "causal": modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    "masked": modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
}
EVERY_MODEL = [(task, name) for task, names in TASKS.items() for name in names]

RUNS = {
    *("llama", "bert", "modernbert", "jamba", "doge", "bigbird_pegasus"),
    *("gpt_oss", "inkling2_text"),  # sinks of a head, and of a query
    "gemma4_text",  # looks for the name "sdpa"
}
REFUSED = {"bloom", "mpnet", "git", "minimax_m3_vl_text"}
SAMPLE = [(task, name) for task, name in EVERY_MODEL if name in {*RUNS, *REFUSED, "deepseek_v32"}]

LENGTH = 12  # twice the tiny models' windows
IDS = torch.randint(3, 60, (3, LENGTH), generator=torch.Generator().manual_seed(0)).to(DEVICE)
RIGHT = (torch.arange(LENGTH) < torch.tensor([[LENGTH], [5], [9]])).long().to(DEVICE)
PADDINGS = {"unpadded": torch.ones_like(IDS), "left": RIGHT.flip(1), "right": RIGHT}


def load(task, name, implementation):
    architecture = getattr(transformers, TASKS[task][name])
    kind = transformers.CONFIG_MAPPING[name]
    kind = kind if issubclass(kind, architecture.config_class) else architecture.config_class
    config = tiny_config(kind)
    if hasattr(config, "is_decoder"):
        config.is_decoder = task == "causal"
    torch.manual_seed(0)
    model = architecture._from_config(config, attn_implementation=implementation)
    randomise(model)
    return model.to(DEVICE).eval()


def drafter_inputs(model, length):
    """A drafter for speculative decoding attends over another model's keys and values."""
    torch.manual_seed(0)
    layers = [layer.self_attn for layer in model.model.layers]
    shared = {a.layer_type: torch.randn(2, 3, 2, length, a.head_dim).to(DEVICE) for a in layers}
    return {
        "inputs_embeds": torch.randn(3, 1, 2 * model.config.backbone_hidden_size).to(DEVICE),
        "position_ids": torch.full((3, 1), length, device=DEVICE),
        "shared_kv_states": shared,
    }


def inputs_of(model, length, mask):
    is_drafter = model.config.model_type.endswith("_assistant")
    inputs = drafter_inputs(model, length) if is_drafter else {"input_ids": IDS[:, :length]}
    return inputs | {"attention_mask": None if mask is None else mask[:, :length]}


def forward(length, mask, **options):
    return lambda model: model(**inputs_of(model, length, mask), **options).logits


def cached_step(count, mask):
    def step(model):
        cache = model(**inputs_of(model, LENGTH - count, mask), use_cache=True).past_key_values
        return model(input_ids=IDS[:, -count:], attention_mask=mask, past_key_values=cache).logits

    return step


def generation(length, mask, **options):
    options |= {"max_new_tokens": 3, "min_new_tokens": 3, "do_sample": False, "pad_token_id": 0}
    options |= {"output_logits": True, "return_dict_in_generate": True, "disable_compile": True}
    return lambda model: torch.stack(
        model.generate(**inputs_of(model, length, mask), **options).logits
    )


FORWARDS = {
    "no mask": forward(LENGTH, None),
    "within the window": forward(4, None),
    **{name: forward(LENGTH, mask) for name, mask in PADDINGS.items()},
}
DECODINGS = {
    "last logits": forward(4, None, logits_to_keep=2),
    "cached token": cached_step(1, PADDINGS["left"]),
    "cached tokens": cached_step(3, PADDINGS["unpadded"]),
    "generation": generation(3, PADDINGS["unpadded"]),
    "padded generation": generation(LENGTH, PADDINGS["left"]),
    "static cache": generation(3, PADDINGS["unpadded"], cache_implementation="static"),
}


def assert_close(logits, expected, case):
    tolerance = 2e-4 * expected.abs().max().item()
    torch.testing.assert_close(logits, expected, rtol=0, atol=tolerance, msg=f"{case}: {{}}".format)


def has_attention(model):
    return any("Attention" in type(m).__name__ or hasattr(m, "is_causal") for m in model.modules())


@pytest.mark.parametrize(
    ("task", "name"), EVERY_MODEL if os.environ.get("QUERN_ARCHITECTURES") == "all" else SAMPLE
)
@torch.no_grad()
def test_a_model_agrees_with_eager_or_is_refused(task, name, monkeypatch, record_property):
    stock = load(task, name, "eager")
    try:
        ours = load(task, name, "quern")
    except ValueError as refusal:
        assert str(refusal).startswith("quern.transformers:")
        assert name not in RUNS
        with pytest.raises(ValueError, match=r"^quern\.transformers:"):
            stock.set_attn_implementation("quern")
        assert stock.config._attn_implementation == "eager"
        record_property("outcome", "refused")
        return
    assert name not in REFUSED

    for case, call in FORWARDS.items():
        assert_close(call(ours), call(stock), case)
    for case, call in DECODINGS.items() if task == "causal" else []:
        try:
            expected = call(stock)
        except (AttributeError, RuntimeError, TypeError, ValueError):
            assert name not in RUNS
            record_property("not even under eager", case)
        else:
            assert_close(call(ours), expected, case)

    record_property("outcome", "agrees" if has_attention(ours) else "has no attention")
    if has_attention(ours):  # then quern ran, and a fault of its own would have shown
        attention = quern._core.attention
        monkeypatch.setattr(quern._core, "attention", lambda q, *rest: attention(2 * q, *rest))
        with pytest.raises(AssertionError, match="not close"):
            assert_close(FORWARDS["no mask"](ours), FORWARDS["no mask"](stock), "spoilt")
