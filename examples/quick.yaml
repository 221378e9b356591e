# A first look at this machine, in well under a minute once the model is downloaded.
models: [gpt2-small]
sequence_lengths: [16, 128]
batch_sizes: [1, 2]
phases: [forward, decode]
new_tokens: [16]
measure:
  max_seconds: 2
