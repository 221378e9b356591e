"""ONNX Runtime as an engine. A checkpoint's folder must also hold the model as model.onnx."""

import numpy
import onnxruntime
from ridgeline_runner import Placement, Runner, Setup, Tensor, Unsupported, serve


class OnnxRunner(Runner):
    version = f"ONNX Runtime {onnxruntime.__version__}"

    def load(self, setup: Setup) -> Placement:
        file = setup.model / "model.onnx"
        if not file.exists():
            raise Unsupported(f"there is no {file}; export the model there, with no KV cache")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = setup.threads
        self.session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self.inputs = [given.name for given in self.session.get_inputs()]
        output = self.session.get_outputs()[0].type
        return Placement("cpu", "fp32" if output == "tensor(float)" else output)

    def forward(self, tokens: Tensor) -> Tensor:
        known = {
            "input_ids": tokens,
            "attention_mask": numpy.ones_like(tokens),
            "position_ids": numpy.indices(tokens.shape)[1],
        }
        return self.session.run(["logits"], {name: known[name] for name in self.inputs})[0]


serve(OnnxRunner())
