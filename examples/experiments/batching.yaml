# Batching shares the weights among sequences, and each sequence brings its own KV cache.
# The largest case needs 8 GB. Every round fills the cache anew, which takes a minute on two cores.
models: [gpt2-small]
sequence_lengths: [32, 256, 992]
batch_sizes: [1, 4, 16, 64]
phases: [decode]
new_tokens: [16]
measure:
  max_seconds: 1
  min_runs: 3 # 6 would give intervals, in twice the time.
timeout_seconds: 1800
