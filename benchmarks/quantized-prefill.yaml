# Times a prefill in q8_0, q4_0 and q4_k_m beside llama.cpp, on the same weights.
engines: [ridgeline, llama.plain, llama.flash]
models: [gpt2-medium, HuggingFaceTB/SmolLM2-360M, llama-3.2-1b]
weights: random
precisions: [q8_0, q4_0, q4_k_m]
phases: [prefill]
sequence_lengths: [512]
batch_sizes: [1]
measure: {warmup: 0, runs: 3} # The correctness gate has just read every weight.
