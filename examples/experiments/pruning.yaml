# What removing whole layers, heads or MLP width would buy. Random weights take the same time as real ones.
models:
  - gpt2-small
  - {name: half-layers, layers: 6, width: 768, heads: 12}
  - {name: half-heads, layers: 12, width: 768, heads: 6, head_width: 64}
  - {name: half-mlp, layers: 12, width: 768, heads: 12, mlp_width: 1536}
weights: random
sequence_lengths: [128]
batch_sizes: [1]
phases: [forward, decode]
measure:
  max_seconds: 3
