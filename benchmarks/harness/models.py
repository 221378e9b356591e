"""The checkpoints that are benchmarked, and the work that they do."""

from dataclasses import dataclass
from pathlib import Path

from harness.programs import ROOT


@dataclass(frozen=True)
class Checkpoint:
    name: str
    hub_id: str
    layers: int
    width: int

    def matrix_weights(self) -> int:
        return 12 * self.layers * self.width**2 + VOCAB * self.width

    def forward_flops(self, length: int, batch: int) -> int:
        attention = self.layers * self.width * (length + 1)
        return 2 * batch * length * (self.matrix_weights() + attention)

    def fp32_decode_bytes(self, context: int) -> int:
        """Of a step at batch 1. It leaves activations out, and so errs low."""
        return 4 * (self.matrix_weights() + 2 * self.layers * self.width * context)

    def converted(self, suffix: str) -> Path:
        """Where a peer's copy is kept. It goes when the peers are installed anew."""
        folder = ROOT / ".env" / "peers" / "converted"
        folder.mkdir(exist_ok=True)
        return folder / f"{self.name}{suffix}"


VOCAB = 50257
CHECKPOINTS = {
    checkpoint.name: checkpoint
    for checkpoint in (
        Checkpoint("gpt2-small", "openai-community/gpt2", 12, 768),
        Checkpoint("gpt2-medium", "openai-community/gpt2-medium", 24, 1024),
    )
}
