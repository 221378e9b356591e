"""A model as Transformers computes it, and how far other logits are from that."""

from typing import Any

import numpy as np
import torch
import transformers

GPT2_SMALL = "openai-community/gpt2"


def load(name: str) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()


def cached_file(name: str, file: str) -> str:
    return str(transformers.utils.cached_file(name, file))


def cached_folder(name: str) -> str:
    """The checkpoint's folder in the Hugging Face cache, with its tokenizer."""
    cached_file(name, "tokenizer.json")
    return cached_file(name, "model.safetensors").rsplit("/", 1)[0]


def logits(model: Any, tokens: Any) -> Any:
    with torch.inference_mode():
        return model(torch.as_tensor(tokens), use_cache=False).logits.numpy()


def greedy(model: Any, prompts: Any, count: int) -> Any:
    """The prompts with `count` more tokens each. Uses no KV cache, and does not stop early."""
    tokens = np.array(prompts)
    for _ in range(count):
        tokens = np.hstack([tokens, logits(model, tokens)[:, -1:].argmax(-1)])
    return tokens


def logit_error(actual: Any, expected: Any) -> float:
    """Relative RMS error after subtracting each position's mean."""
    actual, expected = (np.asarray(x, dtype=np.float64) for x in (actual, expected))
    actual, expected = (x - x.mean(-1, keepdims=True) for x in (actual, expected))
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
