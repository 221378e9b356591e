# Times an 8-bit prefill beside OpenVINO's.
engines: [ridgeline, openvino]
models: [gpt2-medium]
precisions: [q8_0]
phases: [prefill]
sequence_lengths: [512]
batch_sizes: [1]
measure: {warmup: 1, runs: 5}
