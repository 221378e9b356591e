// ROCm's libtorch keeps CUDA's names, in another header.
#ifdef RIDGELINE_ROCM
#include <ATen/hip/HIPGraph.h>
#else
#include <ATen/cuda/CUDAGraph.h>
#endif

#include <ATen/DeviceAccelerator.h>

#include <list>

#include "runner/torch/gpu_driver.h"

namespace ridgeline {
namespace {

class GraphRecorder : public Recorder {
 public:
  std::function<void()> Record(const std::function<void()>& work) override {
    work();  // Libraries allocate and load kernels on first use, which a capture forbids.
    auto graph = std::make_unique<at::cuda::CUDAGraph>();
    if (graphs_.empty()) {
      // The capture has a pool of its own, so what that run left cached would count twice.
      at::accelerator::emptyCache();
      graph->capture_begin();
    } else {
      graph->capture_begin(graphs_.front()->pool());
    }
    try {
      work();
    } catch (...) {
      graph->capture_end();  // Or every later case would find the stream still capturing.
      throw;
    }
    graph->capture_end();
    graphs_.push_back(std::move(graph));
    return [graph = graphs_.back().get()] { graph->replay(); };
  }

 private:
  std::list<std::unique_ptr<at::cuda::CUDAGraph>> graphs_;
};

}  // namespace

std::unique_ptr<Recorder> NewGraphRecorder() { return std::make_unique<GraphRecorder>(); }

}  // namespace ridgeline
