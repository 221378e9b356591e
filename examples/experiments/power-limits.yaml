# The power limit with the fewest joules a token. It needs an agent that was started with
# --allow-power-limits, and skips a limit outside the device's range.
models: [llama-3.2-1b]
weights: random
precisions: [fp16]
power_limits_w: [none, 100, 150, 200, 250]
phases: [prefill, decode]
sequence_lengths: [512]
batch_sizes: [1]
devices: {kind: discrete-gpu}
measure:
  max_seconds: 20 # Each turn starts with a second in which the device settles.
