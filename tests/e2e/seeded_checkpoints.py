"""Writes a checkpoint whose every number follows from its tensor's name."""

import json
import math
import random
import struct


def values_of(name, dims):
    numbers = random.Random(name)
    if len(dims) == 1:
        centre, spread = (0 if name.endswith("bias") else -1 if name.endswith("ssm_a") else 1), 0.3
    else:
        centre, spread = 0, 2.5 / math.sqrt(dims[-1])
    return [centre + spread * (2 * numbers.random() - 1) for _ in range(math.prod(dims))]


def encoded(values, dtype):
    if dtype == "BF16":
        return b"".join(struct.pack("<f", value)[2:] for value in values)
    return struct.pack(f"<{len(values)}{'e' if dtype == 'F16' else 'f'}", *values)


def write_safetensors(file, tensors, dtype, copies):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, dims in tensors.items():
        start = len(data)
        data += encoded(values_of(copies.get(name, name), dims), dtype)
        header[name] = {"dtype": dtype, "shape": dims, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    file.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_checkpoint(folder, recipe, tokenizer):
    """`recipe` has `config` and `tensors`, and may have `dtype`, `copies` and `shards`."""
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(recipe["config"]))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    shards = recipe.get("shards", 1)
    files = {
        name: f"model-{index % shards}.safetensors" if shards > 1 else "model.safetensors"
        for index, name in enumerate(recipe["tensors"])
    }
    for file in set(files.values()):
        tensors = {name: dims for name, dims in recipe["tensors"].items() if files[name] == file}
        write_safetensors(
            folder / file, tensors, recipe.get("dtype", "F32"), recipe.get("copies", {})
        )
    if shards > 1:
        index = {"metadata": {}, "weight_map": files}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder
