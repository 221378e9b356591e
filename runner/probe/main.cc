#include "runner/probe/cpu_probes.h"
#include "runner/sdk/runner.h"

int main() { return ridgeline::RunnerMain(*ridgeline::NewCpuProber()); }
