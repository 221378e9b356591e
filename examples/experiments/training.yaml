# What a training step costs beside a forward pass, and what mixed precision saves.
models: [gpt2-small]
weights: random
precisions: [fp32, bf16, fp16]
phases: [forward, train]
sequence_lengths: [128]
batch_sizes: [2]
