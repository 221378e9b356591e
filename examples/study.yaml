# A study of GPT-2: a forward pass over a grid, with fixed counts of runs.
# `plain` kernels are eager PyTorch's, and `tuned` ones show what the hardware can do.
# 80 cases, which take about half an hour on two cores.
models: [gpt2-small, gpt2-medium]
sequence_lengths: [16, 32, 64, 128, 256]
batch_sizes: [1, 2, 4, 8]
kernels: [plain, tuned]
measure:
  warmup: 5
  runs: 20
