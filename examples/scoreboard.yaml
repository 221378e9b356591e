# The case that llama.cpp's public scoreboards use: Llama 2 7B in Q4_0, as pp512 and tg128.
# Random weights need no download and no licence. It takes 4.5 GB of memory, and on two cores about
# six minutes.
#
# pp512 is the prefill of 512, and tg128 the decode from 1. To set them beside a llama-bench table:
#   coordinator import theirs.md
#   coordinator compare theirs scoreboard
models: [llama-2-7b]
weights: random
precisions: [q4_0]
phases: [prefill, decode]
sequence_lengths: [1, 512]
new_tokens: 128
batch_sizes: [1]
measure:
  warmup: 0 # The correctness gate has just run the same kernels.
  runs: 2
timeout_seconds: 1800
