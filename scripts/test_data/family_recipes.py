"""A tiny checkpoint for each family, and for each way in which a reader could go quietly wrong."""

from typing import Any

from tokenizer_styles import VOCAB

SIZES = {
    "num_hidden_layers": 2,
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": VOCAB,
    "max_position_embeddings": 512,
}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
WINDOW = {"use_sliding_window": True, "sliding_window": 37}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 12}
HEAD = {"lm_head.weight": [VOCAB, 24]}
ABSENT = object()


def recipe(family: str, tokenizer: str, files: Any = None, **keys: Any) -> dict[str, Any]:
    config = {"model_type": family} | SIZES | keys
    config = {key: value for key, value in config.items() if value is not ABSENT}
    return {"config": config, "tokenizer": tokenizer} | (files or {})


RECIPES = {
    "llama": recipe("llama", "llama2", rope_theta=500.0, rms_norm_eps=0.01),
    "llama-defaults": recipe("llama", "metaspace", {"dtype": "F16"}, num_key_value_heads=ABSENT),
    "llama-biases": recipe("llama", "smollm", attention_bias=True, mlp_bias=True, head_dim=10),
    "llama3-rope": recipe("llama", "llama3", head_dim=16, rope_theta=5e3, rope_scaling=LLAMA3),
    "nested-rope": recipe(
        "llama",
        "llama3",
        {"dtype": "BF16"},
        rope_parameters=LLAMA3 | {"rope_theta": 300.0},
        rope_scaling=None,
        dtype="bfloat16",
        torch_dtype="float16",
    ),
    "older-rope-wins": recipe(
        "llama",
        "llama3",
        rope_parameters={"rope_type": "default", "rope_theta": 300.0},
        rope_scaling={"type": "linear", "factor": 3.0},
        rope_theta=2000.0,
    ),
    "tied": recipe("llama", "smollm", tie_word_embeddings=True),
    "tied-and-stored": recipe(
        "llama",
        "smollm",
        {"tensors": HEAD, "copies": {"lm_head.weight": "model.embed_tokens.weight"}},
        tie_word_embeddings=True,
    ),
    "tied-but-different": recipe("llama", "smollm", {"tensors": HEAD}, tie_word_embeddings=True),
    "shards": recipe(
        "llama",
        "llama2",
        {"shards": 3, "tensors": {"model.layers.0.self_attn.rotary_emb.inv_freq": [3]}},
    ),
    "qwen2": recipe("qwen2", "qwen", sliding_window=37, max_window_layers=0),
    "qwen2-kv-default": recipe(
        "qwen2", "qwen", num_attention_heads=64, num_key_value_heads=ABSENT, head_dim=2
    ),
    "qwen2-window": recipe("qwen2", "qwen", max_window_layers=1, **WINDOW),
    "qwen3": recipe("qwen3", "qwen"),
    "qwen3-layer-types": recipe(
        "qwen3",
        "qwen",
        head_dim=8,
        attention_bias=True,
        layer_types=["sliding_attention", "full_attention"],
        max_window_layers=1,
        **WINDOW,
    ),
    "qwen3-moe": recipe(
        "qwen3_moe",
        "qwen",
        num_experts=5,
        hidden_size=32,
        num_attention_heads=8,
        num_key_value_heads=ABSENT,
        **EXPERTS,
    ),
    "qwen3-moe-fused": recipe(
        "qwen3_moe",
        "qwen",
        {"fused": True},
        num_local_experts=5,
        norm_topk_prob=True,
        max_window_layers=1,
        **EXPERTS,
        **WINDOW,
    ),
    "qwen3-moe-dense-layers": recipe(
        "qwen3_moe",
        "qwen",
        num_hidden_layers=4,
        num_experts=3,
        decoder_sparse_step=2,
        mlp_only_layers=[3],
        **EXPERTS,
    ),
    "granitemoe": recipe(
        "granitemoe",
        "smollm",
        num_local_experts=5,
        num_experts_per_tok=3,
        embedding_multiplier=6.0,
        residual_multiplier=0.4,
        attention_multiplier=0.2,
        logits_scaling=3.0,
        tie_word_embeddings=True,
    ),
    "granitemoe-defaults": recipe(
        "granitemoe", "smollm", num_key_value_heads=ABSENT, attention_bias=True
    ),
}
