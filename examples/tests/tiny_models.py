"""Shrinks any configuration of Transformers, keeping each kind of layer that it has."""

import dataclasses

import torch
import transformers

VOCABULARY = 128

_SIZES = {
    VOCABULARY: """vocab_size decoder_vocab_size unpadded_vocab_size vocab_size_per_layer_input
        entity_vocab_size pronunciation_vocab_size shape_vocab_size audio_vocab_size codebook_size
        encoder_hash_byte_group_vocab ngram_vocab_size_base""",
    64: """max_position_embeddings n_positions n_ctx max_seq_len context_length
        max_target_positions max_source_positions""",
    48: """intermediate_size intermediate_size_mlp ffn_dim encoder_ffn_dim decoder_ffn_dim d_ff dff
        d_inner dim_ff hidden_dim feed_forward_size ffn_hidden_size expert_ffn_hidden_size mlp_dim
        dense_intermediate_size first_dense_intermediate_size mlp_only_intermediate_size""",
    32: """hidden_size d_model n_embd emb_dim dim embedding_size embedding_dim word_embed_proj_dim
        input_embedding_size output_embedding_size pooler_hidden_size hidden_size_global lru_width
        adapter_in_dim adapter_out_dim adapter_input_size out_hidden_size
        d_latents prediction_head_size entity_emb_size ple_embed_dim""",
    16: """moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size
        shared_experts_intermediate_size moe_shared_expert_intermediate_size q_lora_rank
        kv_lora_rank o_lora_rank index_head_dim indexer_head_dim qk_head_dim""",
    8: """head_dim d_head d_kv dim_head kv_channels attention_head_size swa_head_dim v_head_dim
        global_head_dim qk_nope_head_dim qk_rope_head_dim linear_head_dim linear_key_head_dim
        linear_value_head_dim hidden_size_per_layer_input state_size ssm_state_size mamba_d_state
        mamba_chunk_size chunk_size num_experts num_local_experts n_routed_experts moe_num_experts
        zero_expert_num num_latents hc_lowrank indexer_budget""",
    6: "sliding_window sliding_window_size attention_window_size attention_chunk_size index_topk",
    4: """num_attention_heads n_head n_heads num_heads attention_heads encoder_attention_heads
        decoder_attention_heads num_encoder_attention_heads num_decoder_attention_heads
        swa_num_attention_heads linear_num_heads linear_num_key_heads linear_num_value_heads
        index_n_heads indexer_n_heads rotary_dim""",
    2: """num_key_value_heads num_kv_heads swa_num_key_value_heads num_experts_per_tok moe_topk
        n_layer n_layers num_layers encoder_layers decoder_layers num_encoder_layers
        num_decoder_layers depth num_blocks conf_num_hidden_layers""",
    1: "n_group topk_group first_k_dense_replace",
}
_SIZE_OF = {name: size for size, names in _SIZES.items() for name in names.split()}

_MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16}
_INDEXER = {"indexer_n_heads": 4, "indexer_kv_heads": 1, "indexer_head_dim": 16}
_ALTERNATING = {"num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2}
_ROPE = {"rope_type": "default", "rope_theta": 1e4}
_GEMMA_ASSISTANT = {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0}

_SPECIAL = {
    "bamba": _MAMBA | {"attn_layer_indices": [1]},
    "blt": {"num_hidden_layers": 2},
    "cohere_compass_text": {
        "rope_parameters": {"full_attention": _ROPE | {"mrope_section": [2, 1, 1]}}
    },
    "dbrx": {
        "attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0},
        "ffn_config": {"hidden_size": 32, "ffn_hidden_size": 32},
    },
    "deepseek_v2": {"num_experts_per_tok": 2},
    "dory": _ALTERNATING | {"n_input_layers": 1, "n_recurrent_layers": 2, "n_output_layers": 1},
    "dots3_note_text": {"head_dim": 16, "per_layer_config": {}},
    "dots1": {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "esm": {"vocab_size": VOCABULARY, "pad_token_id": 1, "mask_token_id": 2},
    "falcon_h1": _MAMBA | {"mamba_d_ssm": 64},
    "gemma3n_audio": {"vocab_size": 8, "vocab_offset": 108},
    "gemma3n_text": _ALTERNATING
    | {"num_kv_shared_layers": 2, "intermediate_size": 48, "activation_sparsity_pattern": None},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "granitemoehybrid": _MAMBA | {"layer_types": ["linear_attention", "full_attention"]},
    "hunyuan_v1_dense": {"head_dim": 8},
    "hunyuan_v1_moe": {"head_dim": 8},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "kolibri1_1": {
        "head_dim": 16,
        "index_layers": None,
        "kv_source_layers": None,
        "index_num_heads": 2,
        "index_compression": 2,
        "index_pool_size": 8,
        "index_num_local_tokens": 2,
        "index_num_sink_tokens": 1,
    },
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    "mamba2": {"num_heads": 8},
    "ministral": {"head_dim": 8},
    "musicgen_decoder": {"num_codebooks": 1},
    "musicgen_melody_decoder": {"num_codebooks": 1},
    "nemotron": {"num_key_value_heads": 2},
    "neomme": {"head_dim": 16},
    "qwen4_exp_text": _INDEXER | {"indexer_budget": 8, "indexer_compress_ratio": 2},
    "recurrent_gemma": {"num_hidden_layers": 3},
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local", "local"]},
    "xlstm": {"qk_dim_factor": 1.0, "hidden_size": 64, "embedding_dim": 64},
    "xmod": {"default_language": "en_XX"},
    "zamba": {"num_hidden_layers": 3, "layers_block_type": ["linear_attention", *["hybrid"] * 2]},
}
"""What the sizes above leave wrong, by model type."""


def _fewer_layers(defaults):
    """The first two layers, the last, and the first of each kind."""
    count = defaults.get("num_hidden_layers")
    if not count:
        return {}
    lists = {k: v for k, v in defaults.items() if isinstance(v, list) and len(v) == count > 4}
    kinds = [v for v in lists.values() if isinstance(v[0], str)]
    kept = sorted({0, 1} | {v.index(kind) for v in kinds for kind in v})
    return {"num_hidden_layers": len(kept)} | {k: [v[i] for i in kept] for k, v in lists.items()}


def _settings(config):
    fields = {field.name for field in dataclasses.fields(config)}
    defaults = {name: value for name, value in vars(config).items() if name in fields}
    settings = {}
    for name, value in defaults.items():
        if isinstance(value, transformers.PreTrainedConfig):
            settings[name] = tiny_config(type(value))
        elif type(value) is int and name in _SIZE_OF:
            settings[name] = min(value, _SIZE_OF[name])
        elif type(value) is int and name.endswith("token_id") and value >= VOCABULARY:
            settings[name] = 0
    if defaults.get("num_key_value_heads", 0) == defaults.get("num_attention_heads"):
        settings["num_key_value_heads"] = settings.get("num_attention_heads", 4)
    return settings | _fewer_layers(defaults)


def tiny_config(kind, **more):
    if kind.model_type.endswith("_assistant"):
        text = transformers.CONFIG_MAPPING[kind.model_type.replace("assistant", "text")]
        text_config = tiny_config(text, **_GEMMA_ASSISTANT)
        return kind(text_config=text_config, backbone_hidden_size=32, **more)
    config = kind(**_settings(kind()) | _SPECIAL.get(kind.model_type, {}) | more)
    if kind.model_type == "gemma3n":  # whose own tower, which text never reaches, needs timm
        embedder = {"vocab_size": 8, "vocab_offset": 100, "rms_norm_eps": 1e-6}
        vars(config)["vision_config"] = tiny_config(transformers.SiglipVisionConfig, **embedder)
    return config


def randomise(model):
    """The usual weights are so small that attention is near uniform, or has no effect at all."""
    with torch.no_grad():
        for weight in model.parameters():
            if weight.dim() > 1:
                weight.normal_(0, max(weight.shape[-1], 16) ** -0.5)
            else:
                weight.add_(torch.randn_like(weight), alpha=0.2)
