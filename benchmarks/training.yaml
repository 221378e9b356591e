# Times a training step beside the same step in Transformers.
engines: [ridgeline, transformers]
models: [gpt2-small]
phases: [train]
sequence_lengths: [128]
batch_sizes: [2]
measure: {warmup: 1, runs: 6}
