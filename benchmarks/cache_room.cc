// Times a Vulkan decode step at context 64, in turns between caches with room for 128 and 4,096.

#include <array>
#include <cstdio>

#include "measure/statistics.h"
#include "model/families/family.h"
#include "model/text/prompts.h"
#include "runner/ggml/ggml_engine.h"
#include "runner/sdk/phases.h"
#include "runner/sdk/process_meter.h"

int main() {
  using namespace ridgeline;
  constexpr int64_t kContext = 64;
  // Few weights, so that attention has a large share of a step.
  Architecture shape = FindNamedModel("smollm2-135m")->shape;
  shape.layers = 4;
  shape.vocab = 1024;
  const auto engine = NewGgmlEngine();
  const auto model =
      engine->Load(*SeededTensors(shape, 0), {.backend = "vulkan", .precision = Precision::kFp16});
  const std::vector<Token> prompt = SyntheticPrompts(nullptr, shape.vocab, 1, kContext);
  const auto with_room = [&](int64_t positions) {
    auto batch = StartBatch(*model, {Phase::kDecode, kContext, 1, positions - kContext}, prompt);
    batch->Extend(kContext);
    batch->ChooseTokens();
    return batch;
  };
  const auto time_step = [](Batch& batch) {
    batch.Rewind(kContext);
    const double start = ProcessMeter().Seconds();
    batch.Step();
    batch.Synchronize();
    return ProcessMeter().Seconds() - start;
  };
  const std::array batches = {with_room(128), with_room(4096)};
  std::vector<double> ratios(100);
  for (double& ratio : ratios) {
    const double small = time_step(*batches[0]);
    ratio = time_step(*batches[1]) / small;
  }
  std::printf("%s: a step with room for 4,096 takes %.3f× as long as with room for 128\n",
              engine->Backends().front().devices.front().name.c_str(), Median(ratios));
}
