# Times the Vulkan runner beside llama.cpp's Vulkan back end, on lavapipe and the same weights.
engines: [ridgeline, llama.lavapipe-plain, llama.lavapipe-flash]
models: [smollm2-135m]
weights: random
precisions: [q4_0]
phases: [prefill, decode]
sequence_lengths: [32]
batch_sizes: [1]
new_tokens: 3
devices: {kind: software}
measure: {warmup: 0, runs: 9}
