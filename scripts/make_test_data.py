"""Writes tests/data: a tiny checkpoint, and what Transformers computes for it and for gpt2-small.

Run it with the peers' Python, which any `benchmarks/run` command installs:
    PYTHONPATH=benchmarks .env/peers/bin/python scripts/make_test_data.py
"""

import json
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from harness import oracle

DATA = Path(__file__).resolve().parents[1] / "tests" / "data"

TEXTS = [
    "Hello, world!",
    "Où est le café? Ñandú, Ærø, straße and naïve e\u0301.",
    "Peaks 🏔️ and a family 👨‍👩‍👧 at 🇳🇴 sunrise",
    "I'm sure they've said it's fine; we'll see, he'd go, you're right, don't. I'M, it’s",
    "a  b   c    \n\n  d\t\te \r\n trailing   ",
    "   leading",
    "1234567 3.14159 ½ ٣٤ x²",
    "山の稜線 гребень רכס",
    "no\u00a0break\u2003em\u180emongolian\u0085next\u001cseparator\u200bzero",
    "one<|endoftext|>two <|endoftext|> three <|endof",
    "aaaaaaaaaaaaaaaaa !!!!!!!!!!! ====",
    "",
]
PROMPTS = [
    "The ridge above the valley was first mapped in 1887, when a surveyor and two shepherds spent "
    "nine days on it, sleeping under stones and melting snow for their tea each night.",
    "If the batch doubles and the time doubles too, then the arithmetic is what limits the device; "
    "if the time hardly moves, it was waiting for memory all along, and so",
]
LENGTH = 34  # More than one block of the attention kernel.
NEW_TOKENS = 32
STEPS_WITH_LOGITS = 4


def write_tiny_checkpoint(folder: Path) -> None:
    """Its sizes are multiples of no vector width, and none of its tensors is trivial."""
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(
        PROMPTS + TEXTS, 331, min_frequency=1, special_tokens=["<|endoftext|>"], show_progress=False
    )
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        n_layer=2,
        n_embd=38,
        n_head=2,
        n_inner=50,
        n_positions=160,
        vocab_size=trained.get_vocab_size(),
        bos_token_id=0,
        eos_token_id=0,
    )
    model = transformers.GPT2LMHeadModel(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    trained.save_model(str(folder))


def reference(name: str) -> dict[str, Any]:
    model = oracle.load(name)
    tokenizer = transformers.GPT2Tokenizer.from_pretrained(name)
    prompts = [tokenizer.encode(text)[:LENGTH] for text in PROMPTS]
    tokens = oracle.greedy(model, prompts, NEW_TOKENS)
    logits = oracle.logits(model, tokens[:, : LENGTH + STEPS_WITH_LOGITS])
    vocab = model.config.vocab_size
    columns = [round(i * (vocab - 1) / 23) for i in range(24)]
    return {
        "made_by": f"Transformers {transformers.__version__}, torch {torch.__version__}",
        "texts": [{"text": text, "ids": tokenizer.encode(text)} for text in TEXTS],
        "prompt_texts": [tokenizer.decode(prompt) for prompt in prompts],
        "prompts": prompts,
        "greedy": tokens[:, LENGTH:].tolist(),
        "columns": columns,
        # [row, position, column], over the prompt and then its first greedy tokens.
        "logits": logits[:, :, columns].astype(float).round(6).tolist(),
    }


def main() -> None:
    write_tiny_checkpoint(DATA / "tiny-gpt2")
    for file, name in {
        "tiny-gpt2": str(DATA / "tiny-gpt2"),
        "gpt2-small": oracle.GPT2_SMALL,
    }.items():
        lines = (f'"{key}": {json.dumps(value)}' for key, value in reference(name).items())
        (DATA / f"{file}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
