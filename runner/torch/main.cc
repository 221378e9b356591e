#include "runner/sdk/runner.h"
#include "runner/torch/gpu_driver.h"
#include "runner/torch/torch_engine.h"

int main() {
  using namespace ridgeline;
#if defined(RIDGELINE_CUDA) || defined(RIDGELINE_ROCM)
  const auto open = [](int index) { return OpenAtenGpu(index, NewGraphRecorder); };
#endif
#if defined(RIDGELINE_CUDA)
  return RunnerMain(*NewGpuEngine({DescribeGpus, open, NewCudaMultiplier}));
#elif defined(RIDGELINE_ROCM)
  return RunnerMain(*NewGpuEngine({DescribeGpus, open}));
#else
  return RunnerMain(*NewCpuEngine());
#endif
}
