"""Sets the FLOP/s ceiling beside the best fp32 matrix product of every installed library."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from harness.programs import SPECK, SPIN_SECONDS, describe, scratch_database, this_cpu

SHAPES = [(256, 768, 768), (512, 768, 3072), (1024, 1024, 1024), (2048, 768, 2304), (2048,) * 3]
ROUNDS = 5
PASSES = 3


def products(rows: int, inner: int, columns: int, threads: int) -> dict[str, Callable[[], Any]]:
    """Each library's best way to multiply by a constant matrix."""
    x, weight, out = torch.rand(rows, inner), torch.rand(inner, columns), torch.empty(rows, columns)
    linear = weight.t().contiguous()
    onednn = torch.ops.mkldnn._reorder_linear_weight(linear, rows)
    mkl = torch.ops.mkl._mkl_reorder_linear_weight(linear, rows)

    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("MatMul", ["x", "weight"], ["y"])],
        "product",
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [rows, inner])],
        [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [rows, columns])],
        [onnx.numpy_helper.from_array(weight.numpy(), "weight")],
    )
    model = onnx.helper.make_model(
        graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 17)]
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return {
        "torch.mm": lambda: torch.mm(x, weight, out=out),
        "MKL, packed": lambda: torch.ops.mkl._mkl_linear(x, mkl, linear, None, rows),
        "oneDNN, packed": lambda: torch.ops.mkldnn._linear_pointwise(
            x, onednn, None, "none", [], ""
        ),
        "NumPy": lambda: np.matmul(x.numpy(), weight.numpy(), out=out.numpy()),
        "ONNX Runtime": lambda: session.run(None, {"x": x.numpy()}),
    }


def runs_per_second(product: Callable[[], Any]) -> float:
    """Over at least 20 ms, as Ridgeline's probes take it."""
    product()
    start, runs = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 0.02:
        product()
        runs += 1
    return runs / elapsed


def main() -> None:
    cpu = this_cpu()
    torch.set_num_threads(cpu["usable_cores"])
    contenders = {shape: products(*shape, cpu["usable_cores"]) for shape in SHAPES}
    print(describe(cpu))
    print("GFLOP/s. Each round calibrates in a new database, then takes each library's best.\n")
    names = list(contenders[SHAPES[0]])
    print(f"{'ceiling':>8}" + "".join(f"{name:>16}" for name in names) + f"{'ratio':>8}")
    rounds = []
    for _ in range(ROUNDS):
        with scratch_database() as database:
            (row,) = database.submit(models=[SPECK], sequence_lengths=16, batch_sizes=1)
        best: dict[str, float] = defaultdict(float)
        for name in names:
            for shape in SHAPES * PASSES:
                gflops = 2 * np.prod(shape) * runs_per_second(contenders[shape][name]) / 1e9
                best[name] = max(best[name], gflops)
            time.sleep(SPIN_SECONDS)
        ceiling, library = row["peak_gflops_per_sec"], max(best.values())
        rounds.append((ceiling, library))
        print(f"{ceiling:8.0f}" + "".join(f"{best[name]:16.0f}" for name in names), end="")
        print(f"{ceiling / library:8.2f}")
    ceiling, library = map(max, zip(*rounds, strict=True))
    print(f"\nBest ceiling over best library: {ceiling / library:.2f}")


if __name__ == "__main__":
    main()
