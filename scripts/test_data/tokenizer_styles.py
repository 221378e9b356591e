"""Tiny tokenizers with the steps of each family's real ones."""

import json
from typing import Any

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

VOCAB = 400
SPECIAL = ["<|endoftext|>", "<s>"]


def split_before_bytes(digits: str) -> Any:
    pattern = (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    return pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )


def over_bytes(texts: list[str], pre_tokenizer: Any, **options: Any) -> Any:
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB,
        special_tokens=SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def over_characters(texts: list[str]) -> Any:
    trained = Tokenizer(models.BPE(byte_fallback=True))
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    each_byte = [f"<0x{byte:02X}>" for byte in range(256)]
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB, special_tokens=SPECIAL + each_byte, show_progress=False
    )
    trained.train_from_iterator([text for text in texts if text.isascii()], trainer)
    file = json.loads(trained.to_str())
    file |= {"added_tokens": file["added_tokens"][: len(SPECIAL)], "pre_tokenizer": None}
    return Tokenizer.from_str(json.dumps(file))


def train_each_style(texts: list[str]) -> dict[str, Any]:
    digits_first = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Digits(individual_digits=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False),
        ]
    )
    styles = {
        "qwen": over_bytes(texts, split_before_bytes(r"\p{N}")),
        "llama3": over_bytes(texts, split_before_bytes(r"\p{N}{1,3}"), ignore_merges=True),
        "smollm": over_bytes(texts, digits_first),
        "llama2": over_characters(texts),
        "metaspace": over_characters(texts),
    }
    styles["qwen"].normalizer = normalizers.NFC()
    styles["llama2"].normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    styles["metaspace"].pre_tokenizer = pre_tokenizers.Metaspace(
        prepend_scheme="first", split=False
    )
    for name in ("llama3", "llama2", "metaspace"):
        styles[name].post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", 1)]
        )
    return styles
