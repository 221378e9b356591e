# One model through three engines, in turns:
#   coordinator submit examples/engines/sweep.yaml --engines examples/engines/engines.yaml
#   coordinator compare engine=llama engine=ridgeline
name: engines
engines: [ridgeline, llama, torch]
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
phases: [prefill, decode]
sequence_lengths: [128]
batch_sizes: [1]
new_tokens: 16
