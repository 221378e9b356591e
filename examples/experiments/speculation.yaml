# Whether a small model's proposals speed a large one up, and up to which batch. It downloads 3.6 GB.
models: [gpt2-large]
drafts: [none, distilgpt2]
draft_tokens: [4]
phases: [generate]
sequence_lengths: [32]
new_tokens: 48
batch_sizes: [1, 4]
measure: {warmup: 0, runs: 3}
