"""Writes tests/data: tiny checkpoints, and what Transformers computes for them and for real ones.

Run it with the peers' Python, which `benchmarks/run accuracy` installs:
    PYTHONPATH=benchmarks:tests/e2e .env/peers/bin/python scripts/test_data/make.py
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from family_recipes import RECIPES
from harness import oracle
from seeded_checkpoints import write_checkpoint
from tokenizer_styles import train_each_style

DATA = Path(__file__).resolve().parents[2] / "tests" / "data"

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
LONG = 290  # More than the 256 positions after which a wrong angle shows clearly.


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
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if not Path(name).exists():
        # Transformers' GPT-2 class drops the step for digits that SmolLM2's tokenizer.json has.
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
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
        "greedy_text": tokenizer.decode(tokens[0, LENGTH:]),
        "columns": columns,
        # [row, position, column], over the prompt and then its first greedy tokens.
        "logits": logits[:, :, columns].astype(float).round(6).tolist(),
    }


def tokenizer_reference(tokenizer: Any) -> dict[str, Any]:
    text = " ".join(PROMPTS * 3)
    while len(tokenizer.encode(text).ids) > LONG:
        text = text[:-1]
    prompt = tokenizer.encode(text).ids
    return {
        "file": json.loads(tokenizer.to_str()),
        "texts": [{"text": text, "ids": tokenizer.encode(text).ids} for text in TEXTS],
        "long": {"text": text, "prompts": [prompt, prompt[::-1]]},
    }


def stored_tensors(recipe: dict[str, Any], folder: Path) -> dict[str, list[int]]:
    """As Transformers saves them, or with `fused` as it holds them."""
    (folder / "config.json").write_text(json.dumps(recipe["config"]))
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.from_pretrained(folder)
    )
    model.save_pretrained(folder, save_original_format=not recipe.get("fused"))
    saved = (folder / "model.safetensors").read_bytes()
    header = json.loads(saved[8 : 8 + int.from_bytes(saved[:8], "little")])
    del header["__metadata__"]
    shapes = {name: entry["shape"] for name, entry in header.items()}
    return {**shapes, **recipe.get("tensors", {})}


def family_reference(recipe: dict[str, Any], style: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        recipe = recipe | {"tensors": stored_tensors(recipe, Path(folder))}
        model = oracle.load(str(write_checkpoint(Path(folder) / "seeded", recipe, style["file"])))
    length = len(style["long"]["prompts"][0])
    tokens = oracle.greedy(model, style["long"]["prompts"], 8)
    positions = [*range(3, length - 1, 47), *range(length - 1, length + STEPS_WITH_LOGITS)]
    columns = [round(i * (model.config.vocab_size - 1) / 7) for i in range(8)]
    logits = oracle.logits(model, tokens)[:, positions][:, :, columns]
    return recipe | {
        "greedy": tokens[0, length:].tolist(),
        "positions": positions,
        "columns": columns,
        "logits": logits.astype(float).round(6).tolist(),
    }


def write(name: str, entries: dict[str, Any]) -> None:
    lines = (f'"{key}": {json.dumps(value)}' for key, value in entries.items())
    (DATA / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    styles = {
        name: tokenizer_reference(tokenizer)
        for name, tokenizer in train_each_style(PROMPTS + TEXTS).items()
    }
    write("tokenizers", styles)
    write("families", {k: family_reference(v, styles[v["tokenizer"]]) for k, v in RECIPES.items()})
    write_tiny_checkpoint(DATA / "tiny-gpt2")
    for file, name in {
        "tiny-gpt2": str(DATA / "tiny-gpt2"),
        "gpt2-small": oracle.GPT2_SMALL,
        "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "granite": "ibm-granite/granite-3.1-1b-a400m-instruct",
    }.items():
        write(file, reference(name))


if __name__ == "__main__":
    main()
