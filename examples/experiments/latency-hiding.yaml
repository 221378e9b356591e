# A naive and a tiled matrix product: on Vulkan in one workgroup of more and more warps, and then on
# the whole device; on the CPU over threads. Remove `software` to leave lavapipe out.
workload: matmul
kernels: [naive, tiled]
warps: [1, 2, 4, 8, 16, 32, all]
threads: [1, 2, 4, 8, 16, 32, all]
devices:
  kind: [cpu, integrated-gpu, discrete-gpu, software]
  backend: [cpu, vulkan]
measure:
  max_seconds: 1
