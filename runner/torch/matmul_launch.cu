#include "runner/torch/matmul_kernels.h"
#include "runner/torch/matmul_launch.h"

namespace ridgeline {

cudaError_t LaunchMatmul(bool tiled, float* matrices, unsigned size, dim3 corner, dim3 blocks,
                         dim3 threads, cudaStream_t stream) {
  const size_t numbers = size_t{size} * size;
  const MatmulPart part{matrices, matrices + numbers, matrices + 2 * numbers,
                        size,     corner.y,           corner.x};
  (tiled ? TiledMatmul : NaiveMatmul)<<<blocks, threads, 0, stream>>>(part);
  return cudaGetLastError();
}

}  // namespace ridgeline
