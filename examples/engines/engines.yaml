# Give this to `agent run --engines`, or to `coordinator submit --engines` with no server.
# The programs are looked for on PATH; `path` and `python` can name others.
llama: {kind: llama.cpp}
torch: {kind: transformers}
onnx: {kind: runner, command: [python3, onnx_runner.py]}
passive: {kind: ridgeline, env: {OMP_WAIT_POLICY: passive}, record: [OMP_WAIT_POLICY]}
