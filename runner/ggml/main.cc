#include "runner/ggml/ggml_engine.h"
#include "runner/measure/runner.h"

int main() { return ridgeline::RunnerMain(*ridgeline::NewGgmlEngine()); }
