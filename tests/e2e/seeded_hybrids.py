"""Tiny GGUF files of families that only llama.cpp runs: with windows, recurrences and experts."""

from seeded_gguf import tokenizer_keys

WIDTH = 256


def matrices(**rows):
    return {f"{name}.weight": [count, WIDTH] for name, count in rows.items()}


def norms(names, width=WIDTH):
    return {f"{name}.weight": [width] for name in names.split()}


ATTENTION = matrices(attn_q=WIDTH, attn_k=64, attn_v=64, attn_output=WIDTH)
HEAD_NORMS = norms("attn_q_norm attn_k_norm", 64)
MLP = matrices(ffn_gate=WIDTH, ffn_up=WIDTH, ffn_down=WIDTH)


def gemma3():
    layer = ATTENTION | HEAD_NORMS | MLP
    layer |= norms("attn_norm post_attention_norm ffn_norm post_ffw_norm")
    return {"attention.sliding_window": 8}, [layer] * 6  # The sixth has no window.


def gpt_oss():
    layer = ATTENTION | norms("attn_norm post_attention_norm") | matrices(ffn_gate_inp=4)
    layer |= {"attn_sinks.weight": [4], "attn_output.bias": [WIDTH], "ffn_gate_inp.bias": [4]}
    for name, (rows, columns) in {
        "gate": (32, WIDTH),
        "up": (32, WIDTH),
        "down": (WIDTH, 32),
    }.items():
        layer |= {f"ffn_{name}_exps.weight": [4, rows, columns], f"ffn_{name}_exps.bias": [4, rows]}
    keys = {"expert_count": 4, "expert_used_count": 2, "expert_feed_forward_length": 32}
    return keys | {"attention.sliding_window": 8}, [layer, layer]


def lfm2():
    shared = norms("attn_norm ffn_norm") | MLP
    convolution = matrices(**{"shortconv.in_proj": 3 * WIDTH, "shortconv.out_proj": WIDTH})
    convolution["shortconv.conv.weight"] = [WIDTH, 3]
    keys = {"attention.head_count_kv": [0, 1], "shortconv.l_cache": 3}
    return keys, [shared | convolution, shared | ATTENTION | HEAD_NORMS]


def qwen35():
    shared = norms("attn_norm post_attention_norm") | MLP
    delta = matrices(attn_qkv=512, attn_gate=WIDTH, ssm_alpha=4, ssm_beta=4, ssm_out=WIDTH)
    delta |= {"ssm_conv1d.weight": [512, 4], "ssm_dt.bias": [4], "ssm_a": [4]}
    gated = ATTENTION | HEAD_NORMS | matrices(attn_q=2 * WIDTH)
    keys = {"full_attention_interval": 2, "rope.dimension_count": 16}
    keys |= {"rope.dimension_sections": [3, 3, 2, 0], "ssm.conv_kernel": 4, "ssm.group_count": 2}
    keys |= {"ssm.inner_size": WIDTH, "ssm.state_size": 64, "ssm.time_step_rank": 4}
    return keys, [shared | delta | norms("ssm_norm", 64), shared | gated]


FAMILIES = {"gemma3": gemma3, "gpt-oss": gpt_oss, "lfm2": lfm2, "qwen35": qwen35}


def contents_of_hybrid(family, tokenizer="qwen3"):
    """For write_gguf."""
    own, layers = FAMILIES[family]()
    sizes = {"block_count": len(layers), "context_length": 512, "embedding_length": WIDTH}
    sizes |= {"feed_forward_length": WIDTH, "attention.layer_norm_rms_epsilon": 1e-5}
    sizes |= {"attention.head_count": 4, "attention.head_count_kv": 1}
    sizes |= {"attention.key_length": 64, "attention.value_length": 64}
    keys = tokenizer_keys(tokenizer) | {"general.architecture": family, "general.file_type": 0}
    vocab = len(keys["tokenizer.ggml.tokens"])
    tensors = matrices(token_embd=vocab, output=vocab)
    tensors |= norms("token_embd_norm" if family == "lfm2" else "output_norm")
    for index, layer in enumerate(layers):
        tensors |= {f"blk.{index}.{name}": dims for name, dims in layer.items()}
    return keys | {f"{family}.{name}": value for name, value in (sizes | own).items()}, tensors
