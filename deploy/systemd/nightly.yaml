# The timer compares sweeps of this name, so keep it.
name: nightly
models:
  - gpt2-small
  # The timer divides the others' results by this one's, which cancels the machine's drift. Keep it as it is.
  - {name: pin, layers: 4, width: 768, heads: 12}
sequence_lengths: [16, 128]
batch_sizes: [1, 8]
phases: [forward, decode]
