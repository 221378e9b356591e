# How many zeros a sparse product needs to beat a dense one, and what they do to the model.
models: [gpt2-small]
sparsities: [none, "2:4", 50%, 80%, 90%, 95%]
phases: [prefill, decode]
sequence_lengths: [128]
batch_sizes: [1]
new_tokens: 8
quality: true
measure:
  max_seconds: 3
