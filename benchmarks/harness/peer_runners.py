"""ONNX Runtime and OpenVINO as engines, each in the settings that may be its best."""

import sys
import tempfile
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import torch
from ridgeline_runner import Device, Placement, Runner, Setup, Tensor, serve

from harness import oracle


class LogitsOnly(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, setup: Setup, positions: int = 0) -> None:
        """Of the last so many positions, or of all."""
        super().__init__()
        self.model, self.positions = oracle.load(str(setup.model)), positions
        self.eval()

    def forward(self, tokens: Any) -> Any:
        return self.model(tokens, use_cache=False, logits_to_keep=self.positions).logits


class OnnxRuntime(Runner):
    def __init__(self, fuses: bool) -> None:
        import onnxruntime

        self.runtime, self.fuses = onnxruntime, fuses
        self.version = f"ONNX Runtime {onnxruntime.__version__}"
        self.logits = np.ones((0, 0, 0), np.float32)

    def load(self, setup: Setup) -> Placement:
        from onnxruntime.transformers.optimizer import optimize_model

        module = LogitsOnly(setup)
        self.vocab = module.model.config.vocab_size
        options = self.runtime.SessionOptions()
        options.intra_op_num_threads = setup.threads
        options.graph_optimization_level = self.runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            torch.onnx.export(
                module,
                (torch.zeros(2, 16, dtype=torch.long),),
                input_names=["tokens"],
                output_names=["logits"],
                dynamic_shapes=({0: "batch", 1: "length"},),
                opset_version=23,  # The first with attention as one operator.
            ).save(file.name)
            if self.fuses:
                config = module.model.config
                fused = optimize_model(file.name, "gpt2", config.n_head, config.n_embd, opt_level=0)
                fused.save_model_to_file(file.name)
            self.session = self.runtime.InferenceSession(
                file.name, options, ["CPUExecutionProvider"]
            )
        return Placement("cpu", "fp32")

    def tensor(self, tokens: list[list[int]]) -> Tensor:
        """The output's buffer is made here too, outside the timed run."""
        self.logits = np.ones((len(tokens), len(tokens[0]), self.vocab), np.float32)
        return super().tensor(tokens)

    def forward(self, tokens: Tensor) -> Tensor:
        binding = self.session.io_binding()
        binding.bind_cpu_input("tokens", tokens)
        binding.bind_ortvalue_output(
            "logits", self.runtime.OrtValue.ortvalue_from_numpy(self.logits)
        )
        self.session.run_with_iobinding(binding)
        return self.logits


class OpenVino(Runner):
    """In fp32 it has the forward phase. Its own 8-bit scheme stands for q8_0, and has prefill."""

    def __init__(self) -> None:
        import openvino

        self.openvino = openvino
        self.version = f"OpenVINO {openvino.__version__}"

    def devices(self) -> list[Device]:
        return [Device(precisions=["fp32", "q8_0"])]

    def load(self, setup: Setup) -> Placement:
        quantizes = setup.precision == "q8_0"
        example = torch.zeros(2, 16, dtype=torch.long)
        module = LogitsOnly(setup, positions=1 if quantizes else 0)
        model = self.openvino.convert_model(module, example_input=example, input=[[-1, -1]])
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": setup.threads}
        settings |= {"ENABLE_HYPER_THREADING": True}
        if quantizes:
            import nncf

            model = nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT8_ASYM)
            settings["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = 32
        else:
            settings["INFERENCE_PRECISION_HINT"] = "f32"  # It would take bf16 where the CPU has it.
        self.request = (
            self.openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        )
        return Placement("cpu", setup.precision)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.request.infer([tokens], share_inputs=True, share_outputs=True)[0]

    def extend(self, tokens: Tensor) -> Tensor:
        """It keeps no cache, so `rewind` refuses a decode."""
        return self.forward(tokens)[:, -1]


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        runner = (
            OpenVino() if sys.argv[1] == "openvino" else OnnxRuntime(sys.argv[1] == "onnx-fused")
        )
    serve(runner)
