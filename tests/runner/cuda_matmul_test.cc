// CUDA's matmul kernels on the CPU, with a thread for each of a block's.

#include <gtest/gtest.h>

#include <barrier>
#include <thread>

#include "measure/matmul.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): CUDA's own names.
namespace {
struct Index {
  unsigned x;
  unsigned y;
};
thread_local Index threadIdx;
Index blockIdx;
Index blockDim;
std::barrier<>* block_barrier = nullptr;
void __syncthreads() { block_barrier->arrive_and_wait(); }
}  // namespace
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#include "runner/torch/matmul_kernels.h"

namespace ridgeline {
namespace {

TEST(CudaMatmulTest, BothKernelsGiveTheirBlockOfTheProduct) {
  constexpr unsigned kSize = 96;
  std::vector<float> left(kSize * kSize);
  std::vector<float> right(left.size());
  for (size_t i = 0; i < left.size(); ++i) left[i] = i % 7, right[i] = i % 11;

  for (const auto kernel : {NaiveMatmul, TiledMatmul}) {
    for (const int64_t warps : {1, 4, 0}) {
      const Workgroup group = WorkgroupFor({.warps = warps}, 32, 1024);
      blockDim = {group.columns, group.rows};
      blockIdx = {1, 2};
      std::barrier barrier(group.columns * group.rows);
      block_barrier = &barrier;
      std::vector<float> result(left.size());
      std::vector<std::jthread> threads(group.columns * group.rows);
      for (unsigned i = 0; i < threads.size(); ++i) {
        threads[i] = std::jthread([&, i] {
          threadIdx = {i % group.columns, i / group.columns};
          kernel({left.data(), right.data(), result.data(), kSize, 3, 5});
        });
      }
      threads.clear();

      std::vector<float> expected(left.size());
      for (unsigned row = 3 + 2 * group.rows; row < 3 + 3 * group.rows; ++row) {
        for (unsigned column = 5 + group.columns; column < 5 + 2 * group.columns; ++column) {
          for (unsigned k = 0; k < kSize; ++k)
            expected[row * kSize + column] += left[row * kSize + k] * right[k * kSize + column];
        }
      }
      EXPECT_EQ(result, expected) << warps;
    }
  }
}

}  // namespace
}  // namespace ridgeline
