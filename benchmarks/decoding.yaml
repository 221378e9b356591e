# Times prefill and decode in fp32 beside llama.cpp.
engines: [ridgeline, llama.plain, llama.flash, llama.packaged]
models: [gpt2-small, HuggingFaceTB/SmolLM2-135M-Instruct]
kv_types: [fp16] # llama.cpp's default.
phases: [prefill, decode]
sequence_lengths: [32, 256]
batch_sizes: [1]
new_tokens: 16
measure: {warmup: 1, runs: 5}
