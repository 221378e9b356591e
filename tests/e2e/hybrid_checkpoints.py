"""Saves a tiny checkpoint of each family, and prints what Transformers itself holds for it."""

import json

import torch
import transformers

POSITIONS = 40
SIZES = {"vocab_size": 256, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 4}
SIZES |= {"head_dim": 16, "num_attention_heads": 4, "num_key_value_heads": 2}
DELTA = {"linear_key_head_dim": 8, "linear_value_head_dim": 16}
DELTA |= {"linear_num_key_heads": 1, "linear_num_value_heads": 2}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
FAMILIES = {
    "gemma3_text": {"sliding_window": 8, "num_hidden_layers": 6},
    "gemma4_text": {"sliding_window": 8, "num_hidden_layers": 6, "global_head_dim": 32}
    | {"vocab_size_per_layer_input": 256, "hidden_size_per_layer_input": 8},
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 8},
    "qwen3_5_text": DELTA,
    "qwen3_5_moe_text": DELTA | EXPERTS | {"num_experts": 4, "shared_expert_intermediate_size": 16},
    "lfm2": {"full_attn_idxs": [1, 3], "head_dim": 8},
    "nemotron_h": {"layers_block_type": ["mamba", "attention", "mlp", "moe"], "n_groups": 2}
    | {"mamba_num_heads": 4, "mamba_head_dim": 16, "ssm_state_size": 8, "n_routed_experts": 4}
    | {"moe_shared_expert_intermediate_size": 16, **EXPERTS},
    "deepseek_v3": {"kv_lora_rank": 16, "q_lora_rank": 16, "qk_rope_head_dim": 8, "head_dim": 8}
    | {"qk_nope_head_dim": 16, "v_head_dim": 16, "num_key_value_heads": 4, "n_routed_experts": 4}
    | {"n_group": 1, "topk_group": 1, "first_k_dense_replace": 1, **EXPERTS},
}


def bytes_in(held):
    if isinstance(held, dict | list):
        return sum(map(bytes_in, held.values() if isinstance(held, dict) else held))
    return held.numel() * held.element_size() if isinstance(held, torch.Tensor) else 0


def facts_of(kind, own):
    config = transformers.AutoConfig.for_model(kind, **SIZES | own)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(kind)
    with torch.no_grad():
        cache = model(torch.arange(POSITIONS)[None], use_cache=True).past_key_values
    facts = {"parameters": model.num_parameters(), "kv_bytes": 0, "state_bytes": 0}
    for layer in cache.layers:
        if (keys := getattr(layer, "keys", None)) is not None and keys.numel():
            # Between steps, a window lacks the position that the next step adds.
            held = keys.shape[-2] + getattr(layer, "is_sliding", False)
            facts["kv_bytes"] += bytes_in([keys, layer.values]) // keys.shape[-2] * held
        for name in ("conv_states", "recurrent_states"):
            facts["state_bytes"] += bytes_in(getattr(layer, name, None))
    return facts


torch.manual_seed(0)
print(json.dumps({kind: facts_of(kind, own) for kind, own in FAMILIES.items()}))
