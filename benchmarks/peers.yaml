# Times the fp32 forward pass beside four other engines, on the study's grid.
engines: [ridgeline, onnx.plain, onnx.fused, openvino, compiled, transformers]
models: [gpt2-small]
sequence_lengths: [16, 32, 64, 128, 256]
batch_sizes: [1, 2, 4, 8]
measure: {warmup: 1, runs: 3}
