"""The checkpoints that are benchmarked, and the work that they do."""

from dataclasses import dataclass
from pathlib import Path

from harness.programs import ROOT

VOCAB = 50257  # GPT-2's.


@dataclass(frozen=True)
class Checkpoint:
    name: str
    hub_id: str
    layers: int
    width: int
    kv_width: int
    mlp_width: int  # Of all its matrices together.
    vocab: int = VOCAB
    random: bool = False  # Its maker's weights need a licence. `hub_id` then lends its tokenizer.

    def matrix_weights(self) -> int:
        in_a_layer = 2 * self.width + 2 * self.kv_width + self.mlp_width
        return self.width * (self.layers * in_a_layer + self.vocab)

    def forward_flops(self, length: int, batch: int) -> int:
        attention = self.layers * self.width * (length + 1)
        return 2 * batch * length * (self.matrix_weights() + attention)

    def fp32_decode_bytes(self, context: int) -> int:
        """Of a step at batch 1. It leaves activations out, and so errs low."""
        return 4 * (self.matrix_weights() + 2 * self.layers * self.kv_width * context)

    def converted(self, suffix: str) -> Path:
        """Where a peer's copy is kept. It goes when the peers are installed anew."""
        folder = ROOT / ".env" / "peers" / "converted"
        folder.mkdir(exist_ok=True)
        return folder / f"{self.name}{suffix}"


CHECKPOINTS = {
    checkpoint.name: checkpoint
    for checkpoint in (
        Checkpoint("gpt2-small", "openai-community/gpt2", 12, 768, 768, 2 * 3072),
        Checkpoint("gpt2-medium", "openai-community/gpt2-medium", 24, 1024, 1024, 2 * 4096),
        Checkpoint(
            "smollm2-135m", "HuggingFaceTB/SmolLM2-135M-Instruct", 30, 576, 192, 3 * 1536, 49152
        ),
        Checkpoint("smollm2-360m", "HuggingFaceTB/SmolLM2-360M", 32, 960, 320, 3 * 2560, 49152),
        Checkpoint(
            "llama-3.2-1b",
            "HuggingFaceTB/SmolLM2-360M",
            16,
            2048,
            512,
            3 * 8192,
            128256,
            random=True,
        ),
    )
}
