#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <c10/cuda/CUDAStream.h>

#include "runner/torch/gpu_driver.h"
#include "runner/torch/matmul_launch.h"
#include "runner/torch/torch_errors.h"

namespace ridgeline {
namespace {

class CudaMultiplier : public Multiplier {
 public:
  CudaMultiplier(at::Device device, const Operands& operands)
      : matrices_(at::zeros({3, kMatmulSize, kMatmulSize}, at::TensorOptions(device))) {
    for (int64_t i = 0; const std::vector<float>* values : {&operands.left, &operands.right})
      matrices_[i++].view(-1).copy_(
          at::from_blob(const_cast<float*>(values->data()), {std::ssize(*values)}));
  }

  void Prepare(const MatmulCase& c, const Slice& slice) override {
    constexpr int64_t kMostThreads = 1024;
    group_ = WorkgroupFor(c, warp_size(), kMostThreads);
    case_ = c;
    slice_ = slice;
    CallTorch([&] { matrices_[2].zero_(); });
  }

  // One block a launch, each of which waits for the last in its stream, or else all in one.
  void Multiply() override {
    const auto columns = static_cast<unsigned>(case_.warps > 0 ? group_.columns : slice_.columns);
    const auto rows = static_cast<unsigned>(case_.warps > 0 ? group_.rows : slice_.rows);
    CallTorch([&] {
      const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
      for (unsigned row = 0; row < slice_.rows; row += rows) {
        for (unsigned column = 0; column < slice_.columns; column += columns) {
          const cudaError_t status = LaunchMatmul(
              case_.kernel == MatmulKernel::kTiled, matrices_.data_ptr<float>(), kMatmulSize,
              {column, row}, {columns / group_.columns, rows / group_.rows},
              {group_.columns, group_.rows}, stream);
          TORCH_CHECK(status == cudaSuccess, "CUDA error: ", cudaGetErrorString(status));
        }
      }
      stream.synchronize();
    });
  }

  std::span<const float> Result() override {
    CallTorch([&] { result_ = matrices_[2].narrow(0, 0, slice_.rows).cpu(); });
    return {result_.const_data_ptr<float>(), static_cast<size_t>(result_.numel())};
  }

  int64_t warp_size() const override { return 32; }
  int64_t device_bytes() const override { return static_cast<int64_t>(matrices_.nbytes()); }

 private:
  at::Tensor matrices_;
  at::Tensor result_;
  MatmulCase case_;
  Slice slice_;
  Workgroup group_;
};

}  // namespace

std::unique_ptr<Multiplier> NewCudaMultiplier(at::Device device, const Operands& operands) {
  return CallTorch([&] { return std::make_unique<CudaMultiplier>(device, operands); });
}

}  // namespace ridgeline
