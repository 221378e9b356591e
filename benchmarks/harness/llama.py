"""llama.cpp on the CPU, with the same weights as Ridgeline."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from harness import oracle
from harness.models import Checkpoint
from harness.programs import ROOT

TOOLS = ROOT / ".env" / "build" / "bin"


def run(program: str, *arguments: object) -> str:
    command = [str(TOOLS / program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def write_gguf(checkpoint: Checkpoint, file: Path) -> None:
    model = oracle.load(checkpoint.hub_id)
    folder = Path(oracle.cached_folder(checkpoint.hub_id))
    tokenizer = json.loads((folder / "tokenizer.json").read_text())["model"]
    writer = gguf.GGUFWriter(file, "gpt2")
    writer.add_block_count(checkpoint.layers)
    writer.add_context_length(model.config.n_positions)
    writer.add_embedding_length(checkpoint.width)
    writer.add_feed_forward_length(4 * checkpoint.width)
    writer.add_head_count(model.config.n_head)
    writer.add_layer_norm_eps(model.config.layer_norm_epsilon)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["merges"]])
    writer.add_bos_token_id(model.config.bos_token_id)
    writer.add_eos_token_id(model.config.eos_token_id)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, checkpoint.layers)
    for name, tensor in model.named_parameters():
        values = tensor.detach().numpy()
        transposed = values.ndim == 2 and ".h." in name
        writer.add_tensor(
            names.get_name(name.removeprefix("transformer."), try_suffixes=(".weight", ".bias")),
            np.ascontiguousarray(values.T) if transposed else values,
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Llama:
    def __init__(self, checkpoint: Checkpoint, precision: str, threads: int) -> None:
        f32, q8 = checkpoint.converted(".f32.gguf"), checkpoint.converted(".q8_0.gguf")
        if not q8.exists():
            write_gguf(checkpoint, f32)
            run("llama-quantize", f32, q8, "Q8_0")
        file = q8 if precision == "int8" else f32
        self.options = ["-m", file, "-t", threads, "-dev", "none", "-ngl", 0]

    def last_logits(self, text: str) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            saving = ["--save-logits", "--logits-output-dir", folder]
            run("llama-debug", *self.options, "-p", text, *saving)
            (file,) = (f for f in Path(folder).glob("*.bin") if not f.stem.endswith("tokens"))
            return np.fromfile(file, np.float32)

    def latency(self, phase: str, length: int, new_tokens: int, runs: int) -> float:
        """Ridgeline's `latency_s`, with or without flash attention, whichever is faster."""
        sizes = ["-p", length, "-n", 0]
        if phase == "decode":
            sizes = ["-p", 0, "-n", new_tokens, "-d", length]
        output = run("llama-bench", *self.options, *sizes, "-fa", "0,1", "-r", runs, "-o", "json")
        best = min(float(np.median(test["samples_ns"])) for test in json.loads(output))
        return best / 1e9 / (new_tokens if phase == "decode" else 1)
