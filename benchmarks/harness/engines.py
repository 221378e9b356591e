"""The forward pass on each Python peer, in each of the settings that may be its best."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import Any

os.environ["CI"] = "true"  # OpenVINO then sends no telemetry.
os.environ["CXX"] = f"{sys.prefix}/bin/x86_64-conda-linux-gnu-g++"

import nncf
import numpy as np
import onnxruntime
import openvino
import torch
import torch._inductor.config
import transformers
from onnxruntime.transformers.optimizer import optimize_model

from harness import oracle
from harness.models import VOCAB, Checkpoint

# Takes tokens as [batch, length], and prepares for their shape. Its result computes their logits.
Engine = Callable[[Any], Callable[[], Any]]


class LogitsOnly(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, positions: int = 0) -> None:
        """Of the last so many positions, or of all."""
        super().__init__()
        self.model, self.positions = model, positions

    def forward(self, tokens: Any) -> Any:
        return self.model(tokens, use_cache=False, logits_to_keep=self.positions).logits


def versions() -> str:
    return (
        f"Transformers {transformers.__version__}, PyTorch {torch.__version__}, "
        f"ONNX Runtime {onnxruntime.__version__}, OpenVINO {openvino.__version__.split('-')[0]}"
    )


def export_onnx(module: Any, plain: Path, fused: Path) -> None:
    if fused.exists():
        return
    with redirect_stdout(sys.stderr):
        program = torch.onnx.export(
            module,
            (torch.zeros(2, 16, dtype=torch.long),),
            input_names=["tokens"],
            output_names=["logits"],
            dynamic_shapes=({0: "batch", 1: "length"},),
            opset_version=23,  # The first with attention as one operator.
            verbose=False,
        )
        program.save(plain, external_data=True)
        config = module.model.config
        optimized = optimize_model(str(plain), "gpt2", config.n_head, config.n_embd, opt_level=0)
        optimized.save_model_to_file(str(fused), use_external_data_format=True)


def on_torch(module: Any) -> Engine:
    def run(tokens: Any) -> Any:
        with torch.no_grad():
            return module(tokens).numpy()

    return lambda tokens: partial(run, torch.as_tensor(tokens))


def compiled(module: Any, each_shape: bool) -> Engine:
    """For fixed shapes it packs the weights too, at the price of a compilation for each."""
    torch._inductor.config.freezing = True
    if not each_shape:
        return on_torch(torch.compile(module, dynamic=True))

    def prepare(tokens: Any) -> Callable[[], Any]:
        torch._dynamo.reset()
        return on_torch(torch.compile(module, dynamic=False))(tokens)

    return prepare


def on_onnx_runtime(file: Path, threads: int) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])

    def prepare(tokens: Any) -> Callable[[], Any]:
        logits = np.ones((*tokens.shape, VOCAB), np.float32)
        binding = session.io_binding()
        binding.bind_cpu_input("tokens", tokens)
        binding.bind_ortvalue_output("logits", onnxruntime.OrtValue.ortvalue_from_numpy(logits))
        return lambda: session.run_with_iobinding(binding) or logits

    return prepare


def on_openvino(module: Any, threads: int, each_shape: bool) -> Engine:
    core = openvino.Core()
    with redirect_stdout(sys.stderr):
        example = torch.zeros(2, 16, dtype=torch.long)
        model = openvino.convert_model(module, example_input=example, input=[[-1, -1]])
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # It would take bf16 where the CPU has that.
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
    }

    def new_request() -> Any:
        return core.compile_model(model, "CPU", settings).create_infer_request()

    shared_request = cache(new_request)

    def prepare(tokens: Any) -> Callable[[], Any]:
        if each_shape:
            model.reshape(list(tokens.shape))
        request = new_request() if each_shape else shared_request()
        return lambda: request.infer([tokens], share_inputs=True, share_outputs=True)[0]

    return prepare


def openvino_prefill(checkpoint: Checkpoint, threads: int, length: int) -> Callable[[], Any]:
    """With 8-bit weights, and activations that it rounds to 8 bits where it finds that faster."""
    file = checkpoint.converted(".int8.xml")
    tokens = torch.randint(1000, (1, length))
    if not file.exists():
        with redirect_stdout(sys.stderr):
            module = LogitsOnly(oracle.model_of(checkpoint), positions=1).eval()
            model = openvino.convert_model(module, example_input=tokens, input=[[1, length]])
            compressed = nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT8_ASYM)
            openvino.save_model(compressed, file, compress_to_fp16=False)
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    settings |= {"ENABLE_HYPER_THREADING": True, "DYNAMIC_QUANTIZATION_GROUP_SIZE": 32}
    request = openvino.Core().compile_model(file, "CPU", settings).create_infer_request()
    request.infer([tokens.numpy()])
    return lambda: request.infer([tokens.numpy()], share_inputs=True, share_outputs=True)


def peers_of(
    checkpoint: Checkpoint, threads: int, each_shape: bool
) -> dict[str, dict[str, Engine]]:
    """By peer, and then by setting."""
    torch.set_num_threads(threads)
    module = LogitsOnly(oracle.load(checkpoint.hub_id)).eval()
    plain, fused = checkpoint.converted(".onnx"), checkpoint.converted(".fused.onnx")
    export_onnx(module, plain, fused)
    shapes = "fixed shapes" if each_shape else "any shape"
    return {
        "ONNX Runtime": {
            "as exported": on_onnx_runtime(plain, threads),
            "with transformer fusions": on_onnx_runtime(fused, threads),
        },
        "OpenVINO": {shapes: on_openvino(module, threads, each_shape)},
        "torch.compile": {shapes: compiled(module, each_shape)},
        "Transformers": {"eager": on_torch(module)},
    }
