#include "runner/sdk/runner.h"
#include "runner/torch/gpu_driver.h"
#include "runner/torch/torch_engine.h"

int main() {
#ifdef RIDGELINE_GPU_BUILD
  return ridgeline::RunnerMain(*ridgeline::NewGpuEngine(ridgeline::CudaDriver()));
#else
  return ridgeline::RunnerMain(*ridgeline::NewCpuEngine());
#endif
}
