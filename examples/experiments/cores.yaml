# Speed-up by thread count, for a compute-bound case (forward) and a memory-bound one (decode).
# Counts above a machine's cores are skipped.
models: [gpt2-small]
sequence_lengths: [128]
batch_sizes: [1]
phases: [forward, decode]
threads: [1, 2, 4, 8, 16, 32, all]
devices: {kind: cpu}
measure:
  max_seconds: 3
