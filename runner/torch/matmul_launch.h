#pragma once

#include <cuda_runtime_api.h>

namespace ridgeline {

// Enqueues one of the kernels of matmul_kernels.h. `matrices` are the left, the right and the
// result, one after the other, and `corner` is a column and a row.
cudaError_t LaunchMatmul(bool tiled, float* matrices, unsigned size, dim3 corner, dim3 blocks,
                         dim3 threads, cudaStream_t stream);

}  // namespace ridgeline
