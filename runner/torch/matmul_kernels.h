#pragma once

// The matmul workload's kernels for CUDA, as runner/ggml/matmul.comp has them for Vulkan. The tests
// compile them for the CPU too, so they use nothing of CUDA but its indices and its barrier.

namespace ridgeline {

// One launch fills the part of `result` that starts at this row and column.
struct MatmulPart {
  const float* left;
  const float* right;
  float* result;
  unsigned size;  // Of the square matrices.
  unsigned row;
  unsigned column;
};

static __global__ void NaiveMatmul(MatmulPart part) {
  const unsigned column = part.column + blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned row = part.row + blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (unsigned k = 0; k < part.size; ++k)
    sum += part.left[row * part.size + k] * part.right[k * part.size + column];
  part.result[row * part.size + column] = sum;
}

// The block, of at most 32 × 32 threads, fetches each number once.
static __global__ void __launch_bounds__(1024) TiledMatmul(MatmulPart part) {
  constexpr unsigned kDepth = 32;
  __shared__ float left[kDepth][kDepth + 1];  // The odd width spreads a column over the banks.
  __shared__ float right[kDepth][kDepth];
  const unsigned x = threadIdx.x;
  const unsigned y = threadIdx.y;
  const unsigned column = part.column + blockIdx.x * blockDim.x + x;
  const unsigned row = part.row + blockIdx.y * blockDim.y + y;
  float sum = 0;
  for (unsigned first = 0; first < part.size; first += kDepth) {
    for (unsigned k = x; k < kDepth; k += blockDim.x)
      left[y][k] = part.left[row * part.size + first + k];
    for (unsigned k = y; k < kDepth; k += blockDim.y)
      right[k][x] = part.right[(first + k) * part.size + column];
    __syncthreads();
    for (unsigned k = 0; k < kDepth; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  part.result[row * part.size + column] = sum;
}

}  // namespace ridgeline
