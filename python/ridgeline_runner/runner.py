"""What an engine implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

# An array of NumPy, PyTorch or the like: it has `shape`, `tolist` and indices.
Tensor = Any


class Unsupported(Exception):
    """The case is skipped, with this message."""


@dataclass(frozen=True)
class Device:
    backend: str = "cpu"  # Or cuda, rocm, vulkan, or a name of your own.
    precisions: Sequence[str] = ("fp32",)
    key: str = ""  # It comes back as `Setup.device`.
    name: str = ""
    # Either tells a GPU from its twins.
    uuid: str = ""  # As "GPU-…".
    pci_address: str = ""  # As "0000:c4:00.0".


@dataclass(frozen=True)
class Setup:
    model: Path  # A checkpoint's folder, or a GGUF file.
    backend: str
    device: str
    precision: str
    threads: int  # 0 off the CPU.


class Placement(NamedTuple):
    """Where and how the model really is. The case fails unless that is what it asked for."""

    backend: str
    precision: str
    replayed: bool | None = None  # Whether passes are launched as CUDA graphs.


class Runner(ABC):
    """`forward` gives the forward phase, and `extend` with `rewind` the others."""

    version = ""

    def devices(self) -> Sequence[Device]:
        return [Device()]

    @abstractmethod
    def load(self, setup: Setup) -> Placement: ...

    def forward(self, tokens: Tensor) -> Tensor:
        """From [batch, length] to the logits of every position: [batch, length, vocab]."""
        raise Unsupported("this runner has no forward phase; use prefill")

    def extend(self, tokens: Tensor) -> Tensor:
        """Appends [batch, count] to the KV cache, and gives the last logits: [batch, vocab]."""
        raise Unsupported("this runner has no KV cache, and so only the forward phase")

    def rewind(self, length: int) -> None:
        """Cuts the cache back to so many positions. After 0, the batch size may change."""
        if length > 0:
            raise Unsupported("this runner cannot cut its KV cache back")

    def set_training(self, training: bool) -> None:
        """Comes before each case. Training starts from the checkpoint, with weights in fp32."""
        if training:
            raise Unsupported("this runner has no train phase")

    def train(self, tokens: Tensor) -> None:
        """One step of AdamW, in which each of [batch, length] is to predict the next."""
        raise Unsupported("this runner has no train phase")

    def tensor(self, tokens: list[list[int]]) -> Tensor:
        """Puts tokens on the device."""
        import numpy

        return numpy.array(tokens, dtype=numpy.int64)

    def choose(self, logits: Tensor) -> Tensor:
        """From [batch, vocab] to the likeliest tokens: [batch, 1]."""
        return logits.argmax(-1)[:, None]

    def synchronize(self) -> None:  # noqa: B027
        """Returns once the device has finished."""

    def release_memory(self) -> None:  # noqa: B027
        """Gives a GPU back what a case's untimed part has left cached."""

    def take_peak_memory(self) -> int | None:
        """The most bytes held on a GPU since the last call."""
        return None
