# Times the Vulkan runner beside llama.cpp's Vulkan back end, on lavapipe and the same weights.
engines: [ridgeline, llama.lavapipe-plain, llama.lavapipe-flash]
models:
  # Three of SmolLM2-135M's layers, since lavapipe is slow.
  - {name: smol-3, family: llama, layers: 3, width: 576, heads: 9, kv_heads: 3, mlp_width: 1536, vocab: 4096}
precisions: [fp16, q4_0]
phases: [prefill, decode]
sequence_lengths: [128]
batch_sizes: [1]
new_tokens: 4
devices: {kind: software}
measure: {warmup: 1, runs: 8}
