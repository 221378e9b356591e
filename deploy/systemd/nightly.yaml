# The timer compares sweeps of this name, so keep it.
name: nightly
models: [gpt2-small]
sequence_lengths: [16, 128]
batch_sizes: [1, 8]
phases: [forward, decode]
