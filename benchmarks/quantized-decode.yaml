# Times a decode step in q8_0, q4_0 and q4_k_m beside llama.cpp, on the same weights.
engines: [ridgeline, llama.plain, llama.flash]
models: [HuggingFaceTB/SmolLM2-135M, HuggingFaceTB/SmolLM2-360M, llama-3.2-1b]
weights: random
precisions: [q8_0, q4_0, q4_k_m]
phases: [decode]
sequence_lengths: [16]
batch_sizes: [1, 2, 4, 8]
new_tokens: 8
measure: {warmup: 1, runs: 6}
