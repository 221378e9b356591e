#include "runner/ggml/ggml_engine.h"
#include "runner/sdk/runner.h"

int main() { return ridgeline::RunnerMain(*ridgeline::NewGgmlEngine()); }
