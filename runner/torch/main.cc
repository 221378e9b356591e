#include "runner/sdk/runner.h"
#include "runner/torch/gpu_driver.h"
#include "runner/torch/torch_engine.h"

int main() {
  using namespace ridgeline;
#if defined(RIDGELINE_CUDA)
  return RunnerMain(*NewGpuEngine({DescribeGpus, NewGraphRecorder, NewCudaMultiplier}));
#elif defined(RIDGELINE_ROCM)
  return RunnerMain(*NewGpuEngine({DescribeGpus, NewGraphRecorder}));
#else
  return RunnerMain(*NewCpuEngine());
#endif
}
