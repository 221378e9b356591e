# Speed, memory and logit error in each precision. A device skips those that it lacks.
models: [gpt2-small]
sequence_lengths: [128]
batch_sizes: [1]
phases: [forward, decode]
precisions: [fp32, tf32, fp16, bf16, int8]
measure:
  max_seconds: 3
