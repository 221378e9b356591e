engines: [shell]
models: [./tiny-gpt2]
precisions: [tf32]
sequence_lengths: [16]
batch_sizes: [1]
devices: {kind: cpu, min_count: 1, wait_seconds: 300}
measure: {warmup: 0, runs: 2}
