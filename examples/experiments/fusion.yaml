# What fusing operators and packing weights buys: plain kernels against tuned ones.
models: [gpt2-small]
sequence_lengths: [16, 128]
batch_sizes: [1]
phases: [forward, decode]
new_tokens: [16]
kernels: [plain, tuned]
profile: true
measure:
  max_seconds: 2
