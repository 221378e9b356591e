"""Hugging Face Transformers, on whichever devices this Python's PyTorch has."""

import argparse
import importlib
import importlib.util
import inspect
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import torch
import transformers

from ridgeline_runner import Device, Placement, Runner, Setup, Tensor, Unsupported, serve

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
CUDA_BACKEND = "rocm" if torch.version.hip else "cuda"
# By PyTorch's name for the kind of device.
BACKENDS = {"cpu": "cpu", "cuda": CUDA_BACKEND, "xpu": "xpu", "privateuseone": "directml"}


def find_gpus() -> Iterator[Device]:
    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        precisions = [*DTYPES, *(["tf32"] if CUDA_BACKEND == "cuda" and card.major >= 8 else [])]
        address = ""
        if hasattr(card, "pci_bus_id"):
            address = f"{card.pci_domain_id:04x}:{card.pci_bus_id:02x}:{card.pci_device_id:02x}.0"
        yield Device(CUDA_BACKEND, precisions, f"cuda:{index}", card.name, pci_address=address)
    for index in range(torch.xpu.device_count()):
        yield Device("xpu", list(DTYPES), f"xpu:{index}", torch.xpu.get_device_name(index))
    if importlib.util.find_spec("torch_directml"):
        directml = importlib.import_module("torch_directml")
        for index in range(directml.device_count()):
            name = directml.device_name(index).rstrip("\0")
            yield Device("directml", ["fp32", "fp16"], str(directml.device(index)), name)


class TransformersRunner(Runner):
    version = f"Transformers {transformers.__version__}, PyTorch {torch.__version__}"

    def __init__(self, compiles: bool) -> None:
        self.compiles = compiles
        self.cache: Any = None
        self.cached: list[Tensor] = []  # The tokens that it holds, as they were appended.
        self.model: Any = None
        self.optimizer: Any = None  # Only while it trains.

    def devices(self) -> list[Device]:
        return [Device("cpu", list(DTYPES)), *find_gpus()]

    def load(self, setup: Setup) -> Placement:
        if not setup.model.is_dir():
            raise Unsupported("Transformers would widen a GGUF file's weights; name a checkpoint")
        if setup.backend == "directml":
            importlib.import_module("torch_directml")
        if setup.threads > 0:
            torch.set_num_threads(setup.threads)
        torch.set_grad_enabled(False)
        torch.set_float32_matmul_precision("high" if setup.precision == "tf32" else "highest")
        self.setup, self.dtype = setup, DTYPES.get(setup.precision, torch.float32)
        loaded = self._read(self.dtype)
        found = next(name for name, dtype in DTYPES.items() if dtype == loaded)
        rounds = found == "fp32" and torch.get_float32_matmul_precision() != "highest"
        replayed = False if self.device.type == "cuda" else None
        return Placement(BACKENDS[self.device.type], "tf32" if rounds else found, replayed)

    def _read(self, dtype: Any) -> Any:
        """Gives the type that the weights then have."""
        setup, self.model, self.optimizer = self.setup, None, None
        model, report = transformers.AutoModelForCausalLM.from_pretrained(
            setup.model,
            torch_dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        if report["missing_keys"]:
            raise ValueError(f"the checkpoint lacks {min(report['missing_keys'])}")
        if getattr(model, "is_quantized", False):
            raise Unsupported(f"the checkpoint is quantized, and so is not in {setup.precision}")
        self.device = model.to(setup.device or "cpu").eval().device
        names = inspect.signature(model.forward).parameters
        known = ("cache", "past_key_values", "cache_params")  # By the version and the family.
        self.cache_name = next((name for name in known if name in names), known[1])
        self.keeps = {"logits_to_keep": 1} if "logits_to_keep" in names else {}
        self.model = torch.compile(model) if self.compiles else model
        return model.dtype

    def set_training(self, training: bool) -> None:
        if training or self.optimizer:
            self._read(torch.float32 if training else self.dtype)
        if training:  # Dropout stays off, as in Ridgeline's own engine.
            self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-5, fused=True)
            self.scaler = torch.amp.GradScaler(
                self.device.type, enabled=self.dtype == torch.float16
            )

    def _autocast(self) -> Any:
        mixes = self.optimizer and self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype) if mixes else nullcontext()

    def train(self, tokens: Tensor) -> None:
        while True:  # A step that overflows updates nothing, and only lowers the loss's scale.
            self.optimizer.zero_grad()
            scale = self.scaler.get_scale()
            with torch.enable_grad():
                with self._autocast():
                    loss = self.model(tokens, labels=tokens, use_cache=False).loss
                self.scaler.scale(loss).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            if self.scaler.get_scale() >= scale:
                return
            if scale < 1:
                raise ValueError("the gradients overflow at any scale; try a wider precision")

    def forward(self, tokens: Tensor) -> Tensor:
        with self._autocast():
            self.logits = self.model(tokens, use_cache=False).logits
        return self.logits

    def extend(self, tokens: Tensor) -> Tensor:
        output = self.model(tokens, use_cache=True, **self.keeps, **{self.cache_name: self.cache})
        self.cache, self.logits = output[self.cache_name], output.logits
        self.cached.append(tokens)
        return self.logits[:, -1]

    def rewind(self, length: int) -> None:
        held = torch.cat(self.cached, dim=1) if length > 0 else None
        if held is not None and held.shape[1] == length:
            return
        layers = getattr(self.cache, "layers", [None])
        if held is not None and all(type(layer).__name__ == "DynamicLayer" for layer in layers):
            self.cache.crop(length - held.shape[1])
            self.cached = [held[:, :length]]
        else:  # A recurrence or a window has forgotten what it held, and so reads the tokens again.
            self.cache, self.cached = None, []
            if held is not None:
                self.extend(held[:, :length])
        self.logits = None

    def tensor(self, tokens: list[list[int]]) -> Tensor:
        return torch.tensor(tokens, device=self.device)

    def synchronize(self) -> None:
        if self.device.type in ("cuda", "xpu"):
            getattr(torch, self.device.type).synchronize(self.device)
        elif self.device.type != "cpu" and self.logits is not None:
            self.logits[0, 0, 0].item()  # DirectML has no other way to wait.

    def release_memory(self) -> None:
        if self.device.type in ("cuda", "xpu"):
            getattr(torch, self.device.type).empty_cache()

    def take_peak_memory(self) -> int | None:
        if self.device.type not in ("cuda", "xpu"):
            return None
        runtime = getattr(torch, self.device.type)
        peak = int(runtime.max_memory_reserved(self.device))  # As Ridgeline's own engine counts.
        runtime.reset_peak_memory_stats(self.device)
        return peak


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true")
    serve(TransformersRunner(parser.parse_args().compile))
