"""Writes a tiny fp32 GGUF file of any family, whose numbers follow from its tensors' names."""

import math
import struct

from seeded_checkpoints import encoded, values_of
from transformers_reference import reference

TOKENIZERS = reference("tokenizers")
LAYERS, WIDTH, HEAD, EXPERTS = 2, 256, 32, 8
# Each family's style of tokenizer, and llama.cpp's name for it.
STYLES = {
    "gpt2": ("smollm", "smollm"),
    "llama": ("llama3", "llama-bpe"),
    "qwen2": ("qwen", "qwen2"),
    "qwen3": ("llama2", None),
    "qwen3moe": ("qwen", "qwen2"),
    "granitemoe": ("smollm", "refact"),
}
TYPES = {bool: (7, "?"), int: (4, "I"), float: (6, "f")}


def text(value):
    return struct.pack("<Q", len(value.encode())) + value.encode()


def typed(value):
    if isinstance(value, str):
        return struct.pack("<I", 8) + text(value)
    if not isinstance(value, list):
        return struct.pack("<I" + TYPES[type(value)][1], TYPES[type(value)][0], value)
    items = [typed(item) for item in value]
    inner = struct.pack("<I", 5) if isinstance(value[0], int) else items[0][:4]
    return (
        struct.pack("<I", 9)
        + inner
        + struct.pack("<Q", len(items))
        + b"".join(i[4:] for i in items)
    )


def tokenizer_keys(family):
    style, pre = STYLES[family]
    model = TOKENIZERS[style]["file"]["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    kinds = [3 if i < 2 else 6 if t.startswith("<0x") else 1 for i, t in enumerate(tokens)]
    keys = {"tokens": tokens, "token_type": kinds, "bos_token_id": 1, "eos_token_id": 0}
    if pre:
        keys |= {"model": "gpt2", "pre": pre, "merges": [" ".join(m) for m in model["merges"]]}
    else:
        keys |= {"model": "llama", "scores": [float(-i) for i in range(len(tokens))]}
    return {f"tokenizer.ggml.{name}": value for name, value in keys.items()}


def layer_of(family):
    """Each tensor's dims, the outermost first, and whether it has a bias."""
    if family == "gpt2":
        matrices = {"attn_qkv": [3 * WIDTH, WIDTH], "attn_output": [WIDTH, WIDTH]}
        matrices |= {"ffn_up": [96, WIDTH], "ffn_down": [WIDTH, 96]}
        return {
            k: (v, True)
            for k, v in (matrices | {"attn_norm": [WIDTH], "ffn_norm": [WIDTH]}).items()
        }
    biased = family in ("llama", "qwen2")
    layer = {
        f"attn_{n}": ([rows, WIDTH], biased) for n, rows in zip("qkv", (WIDTH, 64, 64), strict=True)
    }
    plain = {"attn_output": [WIDTH, WIDTH], "attn_norm": [WIDTH], "ffn_norm": [WIDTH]}
    if "qwen3" in family:
        plain |= {"attn_q_norm": [HEAD], "attn_k_norm": [HEAD]}
    if "moe" in family:
        plain |= {"ffn_gate_inp": [EXPERTS, WIDTH], "ffn_down_exps": [EXPERTS, WIDTH, 32]}
        plain |= {f"ffn_{name}_exps": [EXPERTS, 32, WIDTH] for name in ("gate", "up")}
    else:
        plain |= {f"ffn_{name}": [WIDTH, WIDTH] for name in ("gate", "up", "down")}
    return layer | {name: (dims, False) for name, dims in plain.items()}


def contents_of(family):
    keys = tokenizer_keys(family)
    vocab = len(keys["tokenizer.ggml.tokens"])
    own = {"block_count": LAYERS, "context_length": 512, "embedding_length": WIDTH}
    own["attention.head_count"] = WIDTH // HEAD
    parts = {"token_embd": ([vocab, WIDTH], False), "output_norm": ([WIDTH], family == "gpt2")}
    if family == "gpt2":
        own |= {"feed_forward_length": 96, "attention.layer_norm_epsilon": 1e-5}
        parts["position_embd"] = ([512, WIDTH], False)
    else:
        own |= {"feed_forward_length": 32 if "moe" in family else WIDTH, "rope.freq_base": 900.0}
        own |= {"attention.head_count_kv": 2, "attention.layer_norm_rms_epsilon": 1e-3}
    if family == "llama":
        parts |= {"output": ([vocab, WIDTH], False), "rope_freqs": ([HEAD // 2], False)}
    if "moe" in family:
        own |= {"expert_count": EXPERTS, "expert_used_count": 3, "expert_feed_forward_length": 32}
    if family == "granitemoe":
        own |= {"embedding_scale": 6.0, "residual_scale": 0.5, "logit_scale": 3.0}
        own["attention.scale"] = 0.1
    for layer in range(LAYERS):
        parts |= {f"blk.{layer}.{name}": part for name, part in layer_of(family).items()}
    tensors = {f"{name}.weight": dims for name, (dims, _) in parts.items()}
    tensors |= {f"{name}.bias": dims[:1] for name, (dims, biased) in parts.items() if biased}
    keys |= {"general.architecture": family, "general.file_type": 0}
    return keys | {f"{family}.{name}": value for name, value in own.items()}, tensors


def header_of(keys, tensors):
    """With the length of the data that follows it."""
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys))
    header += b"".join(text(name) + typed(value) for name, value in keys.items())
    size = 0
    for name, dims in tensors.items():
        header += text(name) + struct.pack(f"<I{len(dims)}QIQ", len(dims), *dims[::-1], 0, size)
        size += math.ceil(math.prod(dims) / 8) * 32
    return header + bytes(-len(header) % 32), size


def write_gguf(file, keys, tensors):
    data = bytearray(header_of(keys, tensors)[0])
    for name, dims in tensors.items():
        data += encoded(values_of(name, dims), "F32")
        data += bytes(-len(data) % 32)
    file.write_bytes(data)
    return file
