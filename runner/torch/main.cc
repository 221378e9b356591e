#include "runner/measure/runner.h"
#include "runner/torch/torch_engine.h"

int main() { return ridgeline::RunnerMain(*ridgeline::NewTorchEngine()); }
