# A model of today, as a chat uses it: a prompt, a later turn of the same talk, and the answer.
# It downloads 270 MB, and takes about two minutes on two cores.
#
# To size a machine for a larger model, name its shape. That needs no download and no licence:
#   models: [llama-3.1-8b]
#   weights: random
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
phases: [prefill, decode]
sequence_lengths: [128]
cached_tokens: [0, 1024]
new_tokens: 16
batch_sizes: [1, 4]
