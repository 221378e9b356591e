// The runner for CUDA on the CPU, through ATen's twins of its kernels, as an RTX 3060 with 8 GB.
//
// STAND_IN_CONTEXT names a file that stands for the one context of an exclusive card.
// STAND_IN_FAULT is "wrong kernel", or the text of an error for passes over 3 sequences of 16
// tokens.

#include <ATen/Parallel.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/gelu.h>
#include <fcntl.h>
#include <sys/file.h>
#include <torch/library.h>

#include <cstdlib>

#include "runner/sdk/runner.h"
#include "runner/torch/gpu_driver.h"
#include "runner/torch/torch_engine.h"
#include "tests/support/replaying_processor.h"

namespace ridgeline {
namespace {

class StandInGpu : public Gpu {
 public:
  StandInGpu() {
    const char* const file = std::getenv("STAND_IN_CONTEXT");
    TORCH_CHECK(
        file == nullptr || flock(open(file, O_CREAT | O_RDWR, 0600), LOCK_EX | LOCK_NB) == 0,
        "CUDA error: CUDA-capable device(s) is/are busy or unavailable");
  }

  c10::Device device() const override { return at::kCPU; }
  void ResetPeakMemory() override {}
  int64_t PeakMemoryBytes() override { return 1 << 20; }
  std::unique_ptr<Recorder> NewRecorder() override { return graphs_.NewRecorder(); }
  std::unique_ptr<Tracer> NewTracer(std::vector<Span>& spans) override {
    return graphs_.NewTracer(spans);
  }

 private:
  ReplayingProcessor graphs_;
};

Backend DescribeCard() {
  using enum Precision;
  return {"cuda",
          "a stand-in",
          {{.key = "0",
            .precisions = {kFp32, kFp16, kBf16, kQ8_0, kQ4_0, kQ4KM, kTf32},
            .name = "NVIDIA GeForce RTX 3060",
            .kind = "discrete-gpu",
            .vendor = "nvidia",
            .uuid = "GPU-3060aaaa-0000-1111-2222-333344445555",
            .memory_bytes = int64_t{8} << 30,
            .facts = {{"multiprocessors", "28"}}}}};
}

// In the GPU's form of GELU.
at::Tensor ProductWithGelu(const at::Tensor& bias, const at::Tensor& x, const at::Tensor& weight,
                           const at::Scalar&, const at::Scalar&, bool) {
  const char* const variable = std::getenv("STAND_IN_FAULT");
  const std::string fault = variable != nullptr ? variable : "";
  if (fault == "wrong kernel") return at::addmm(bias, x, weight);
  TORCH_CHECK(fault.empty() || x.size(0) != 48, fault);
  return at::gelu(at::addmm(bias, x, weight), "tanh");
}

}  // namespace
}  // namespace ridgeline

int main() {
  using namespace ridgeline;
  at::set_num_threads(1);
  torch::Library kernels(torch::Library::IMPL, "aten", c10::DispatchKey::CPU, __FILE__, __LINE__);
  kernels.impl("_addmm_activation", ProductWithGelu);
  const auto open = [](int) -> std::unique_ptr<Gpu> { return std::make_unique<StandInGpu>(); };
  return RunnerMain(*NewGpuEngine({DescribeCard, open}));
}
