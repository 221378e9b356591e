// What runs on CUDA and ROCm, through ATen's CPU twins of its kernels.

#include <ATen/record_function.h>
#include <gmock/gmock.h>

#include <set>

#include "model/text/prompts.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/late_gate.h"
#include "runner/sdk/phases.h"
#include "runner/sdk/quantizer.h"
#include "runner/torch/packed_integers.h"
#include "runner/torch/torch_model.h"
#include "tests/support/architectures.h"
#include "tests/support/replaying_processor.h"

namespace ridgeline {
namespace {

class GpuOperatorsTest : public ::testing::Test {
 protected:
  std::unique_ptr<Model> Load(const TensorSource& weights, Precision precision) {
    if (!RecipeOf(precision))
      return NewTorchModel(weights, FusedOperators(ActivationType(precision)), {&processor_, true});
    return NewTorchModel(weights, FusedOperators(at::kBFloat16, {.cache_type = at::kHalf}),
                         {&processor_, true, IntegerPacker(at::kCPU)});
  }

  static std::vector<Token> PromptsFor(const Work& c) {
    return SyntheticPrompts(nullptr, TinyOf("llama").vocab, c.batch_size, c.prompt_end());
  }

  // ATen's operators that a step calls, but for those that only make a view or allocate.
  std::vector<std::string> LaunchesOfAStep(Architecture shape, int64_t layers,
                                           Precision precision) {
    static std::vector<std::string> names;
    static int depth = 0;
    const auto begin = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
      // Those that may copy count by what they call.
      static const std::set<std::string> wrappers = {"reshape", "to", "contiguous", "flatten"};
      static const std::set<std::string> views = {
          "view",       "t",         "transpose",        "narrow",        "slice",
          "select",     "chunk",     "split_with_sizes", "unflatten",     "unsqueeze",
          "empty_like", "new_empty", "_unsafe_view",     "_reshape_alias"};
      const std::string name = std::string(call.name()).substr(sizeof "aten:");
      if (wrappers.contains(name)) return nullptr;
      if (depth++ == 0 && !views.contains(name)) names.push_back(name);
      struct Counted : at::ObserverContext {};
      return std::make_unique<Counted>();
    };
    const auto end = [](const at::RecordFunction&, at::ObserverContext* counted) {
      if (counted != nullptr) --depth;
    };
    shape.layers = layers;
    const auto model = Load(*InPrecision(SeededTensors(shape, 0), precision), precision);
    const Work step{Phase::kDecode, 8, 1, 1};
    Trial trial(*model, step, PromptsFor(step));
    const at::CallbackHandle watching =
        at::addThreadLocalCallback(at::RecordFunctionCallback(begin, end));
    trial.Run();
    at::removeCallback(watching);
    return std::exchange(names, {});
  }

  ReplayingProcessor processor_;
};

TEST_F(GpuOperatorsTest, OneRecordingServesEveryStep) {
  for (const Architecture& shape : TinyOfEachKind()) {
    const auto model = Load(*SeededTensors(shape, 0), Precision::kFp32);
    const Work c{Phase::kGenerate, 1, 1, 40};
    ReplayingProcessor::recordings = 0;
    Trial trial(*model, c, PromptsFor(c));
    trial.Run();
    EXPECT_EQ(ReplayingProcessor::recordings, 2) << "the prompt's, and the steps'";
    EXPECT_NO_THROW(
        CheckLatePositions([&](const TensorSource& small) { return Load(small, Precision::kFp32); },
                           shape, {Phase::kDecode, 20, 2, 30}, Precision::kFp32));
  }
}

TEST_F(GpuOperatorsTest, AStepHasFewLaunchesInALayer) {
  // On a GPU, GELU is part of its product.
  for (const auto& [family, precision, launches] : {std::tuple("gpt2", Precision::kFp32, 11),
                                                    {"llama", Precision::kFp32, 11},
                                                    {"llama", Precision::kQ4_0, 15}}) {
    const Architecture shape = InWholeBlocks(TinyOf(family));
    const std::vector<std::string> two = LaunchesOfAStep(shape, 2, precision);
    EXPECT_EQ(std::ssize(two) - std::ssize(LaunchesOfAStep(shape, 1, precision)), launches)
        << ::testing::PrintToString(two);
  }
}

TEST_F(GpuOperatorsTest, PackedIntegersPassTheGate) {
  for (const Precision precision : {Precision::kQ8_0, Precision::kQ4_0, Precision::kQ4KM}) {
    for (const char* family : {"gpt2", "qwen3", "granitemoe"}) {
      const auto weights = InPrecision(SeededTensors(InWholeBlocks(TinyOf(family)), 0), precision);
      RightLogits right(*weights);
      const auto model = Load(*weights, precision);
      const Work c{Phase::kDecode, 12, 2, 4};
      EXPECT_LT(LogitError(*model, right, c, PromptsFor(c), Precision::kFp16), 0.05)
          << family << Name(precision);
      EXPECT_EQ(model->Conditions().at("bytes_per_weight_attention_output"),
                weights->EncodingOf({Part::kAttentionOutput}) == Encoding::kQ8_0 ||
                        weights->EncodingOf({Part::kAttentionOutput}) == Encoding::kQ5K
                    ? 1.25
                    : 0.625);
    }
  }
}

}  // namespace
}  // namespace ridgeline
