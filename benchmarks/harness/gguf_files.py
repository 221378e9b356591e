"""Writes a Transformers model as an fp32 GGUF file, with llama.cpp's own Python package."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np


def add_tokenizer(writer: Any, config: Any, file: Path) -> None:
    tokenizer = json.loads(file.read_text())
    vocab, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    added = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocab, key=vocab.get)
    tokens += [f"[unused {index}]" for index in range(len(tokens), config.vocab_size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2" if config.model_type == "gpt2" else "smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in added else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(False)


def as_llama_cpp_has_it(name: str, values: Any, config: Any) -> Any:
    if config.model_type == "gpt2":
        return values.T if ".h." in name else values
    if "q_proj" in name or "k_proj" in name:  # It rotates neighbours, and not a head's halves.
        halves = values.reshape(-1, 2, config.head_dim // 2, values.shape[1])
        return halves.swapaxes(1, 2).reshape(values.shape)
    return values


def write_gguf(model: Any, tokenizer: Path, file: Path) -> None:
    config = model.config
    writer = gguf.GGUFWriter(file, config.model_type)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    if config.model_type == "gpt2":
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    else:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
        writer.add_vocab_size(config.vocab_size)
    add_tokenizer(writer, config, tokenizer)
    names = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH[config.model_type.upper()], config.num_hidden_layers
    )
    for name, tensor in model.named_parameters():
        writer.add_tensor(
            names.get_name(name.removeprefix("transformer."), try_suffixes=(".weight", ".bias")),
            np.ascontiguousarray(as_llama_cpp_has_it(name, tensor.detach().numpy(), config)),
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
