# Cycles, instructions and last-level cache misses beside the modelled bytes, where Linux allows.
models: [gpt2-small]
sequence_lengths: [128]
batch_sizes: [1]
phases: [forward, decode]
profile: true
devices: {kind: cpu}
measure:
  max_seconds: 2
