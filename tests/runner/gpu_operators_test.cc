// What runs on CUDA and ROCm, through ATen's CPU twins of its kernels.

#include <ATen/Context.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randint.h>
#include <ATen/record_function.h>
#include <gmock/gmock.h>

#include <set>

#include "model/families/family.h"
#include "model/text/prompts.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/late_gate.h"
#include "runner/sdk/phases.h"
#include "runner/sdk/quantizer.h"
#include "runner/torch/aten_attention.h"
#include "runner/torch/nibble_products.h"
#include "runner/torch/packed_integers.h"
#include "runner/torch/torch_model.h"
#include "tests/support/architectures.h"
#include "tests/support/replaying_processor.h"

namespace ridgeline {
namespace {

class GpuOperatorsTest : public ::testing::Test {
 protected:
  static constexpr int64_t kMultiprocessors = 132;

  std::unique_ptr<Model> Load(const TensorSource& weights, Precision precision) {
    if (!RecipeOf(precision))
      return NewTorchModel(weights, FusedOperators(ActivationType(precision)),
                           {&processor_, true, {}, kMultiprocessors});
    return NewTorchModel(weights, FusedOperators(at::kBFloat16, {.cache_type = at::kHalf}),
                         {&processor_, true, IntegerPacker(at::kCPU), kMultiprocessors});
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

TEST_F(GpuOperatorsTest, AttentionWithSplitKeysIsRightAtEveryDepth) {
  const Work every_step{Phase::kDecode, 1, 2, 330};
  const auto check = [&](const Architecture& shape, const Work& c, Precision precision) {
    const auto load = [&](const TensorSource& small) { return Load(small, precision); };
    EXPECT_GT(LayOutKeys(shape, c.batch_size, c.positions(), kMultiprocessors).parts, 4);
    EXPECT_NO_THROW(CheckLatePositions(load, shape, c, precision))
        << shape.family << Name(precision);
  };
  for (Architecture shape : TinyOfEachKind()) {
    shape.head_width = 16;
    check(shape, every_step, Precision::kFp32);
    if (shape.family != "llama") continue;
    for (const Precision narrow : {Precision::kFp16, Precision::kBf16})
      check(shape, {Phase::kDecode, 250, 1, 12}, narrow);
  }
  check(FindNamedModel("llama-3.1-8b")->shape, {Phase::kDecode, 1080, 1, 12}, Precision::kFp32);
}

TEST_F(GpuOperatorsTest, SplitKeysCheckSeveralTokensOfADraftAtOnce) {
  Architecture shape = TinyOf("llama");
  shape.context = 400;
  shape.head_width = 16;
  const auto weights = SeededTensors(shape, 0);
  const Work c{Phase::kGenerate, 300, 2, 8};
  const std::vector<Token> tokens = SyntheticPrompts(nullptr, shape.vocab, 2, 304);
  const auto logits_of = [&](const std::unique_ptr<Model>& model) {
    const auto batch = model->NewBatch(c);
    batch->SetTokens(0, tokens);
    batch->Extend(300);
    batch->ExtendAndChoose(4);
    return batch->ReadLogits(1, 2);
  };
  LogitDistance distance;
  distance.Add(logits_of(Load(*weights, Precision::kFp32)),
               logits_of(NewTorchModel(*weights, PlainOperators(at::kFloat))));
  EXPECT_LT(distance.relative(), 1e-5);
}

TEST_F(GpuOperatorsTest, RecordsOnlyTimedPassesAndSaysWhetherItDoes) {
  const Work decode{Phase::kDecode, 8, 1, 2};
  const auto dense = Load(*SeededTensors(TinyOf("llama"), 0), Precision::kFp32);
  ReplayingProcessor::recordings = 0;
  Trial(*dense, decode, PromptsFor(decode)).Run();
  EXPECT_EQ(ReplayingProcessor::recordings, 1);

  const auto mixture = Load(*SeededTensors(TinyOf("granitemoe"), 0), Precision::kFp32);
  for (const Work& c : {decode, Work{Phase::kDecode, 8, 20, 2}, Work{Phase::kPrefill, 20, 1}}) {
    ReplayingProcessor::recordings = 0;
    Trial(*mixture, c, PromptsFor(c)).Run();
    EXPECT_EQ(mixture->Replays(c), ReplayingProcessor::recordings > 0);
    EXPECT_EQ(mixture->Replays(c), c == decode);
  }
}

TEST_F(GpuOperatorsTest, LongPassesWidenTheSameWeights) {
  // The last has several pieces, and rows that fill no band.
  for (const auto& [rows, in] : {std::pair(64, 32), {100, 192}, {130, 128}, {33'000, 1024}}) {
    for (const Encoding encoding : {Encoding::kQ4_0, Encoding::kQ8_0}) {
      if (in > 1000 && encoding == Encoding::kQ4_0) continue;
      at::manual_seed(0);
      // Each block has a scale in fp16 and then its integers, which give weights of up to 0.5.
      const int64_t count_of_blocks = int64_t{rows} * in / kGroupNumbers;
      const double step = encoding == Encoding::kQ4_0 ? 1.0 / 16 : 1.0 / 256;
      const at::Tensor bytes =
          at::cat({at::rand({count_of_blocks, 1}).mul_(step).to(at::kHalf).view(at::kByte),
                   at::randint(256, {count_of_blocks, FormatOf(encoding).bytes - 2}, at::kByte)
                       .clamp_min_(1)},
                  1);
      const auto* const first = static_cast<const std::byte*>(bytes.const_data_ptr());
      const EncodedRows blocks{encoding, {first, first + bytes.numel()}};
      const at::Tensor weights = at::empty({rows, in});
      Decode(encoding, blocks.bytes, std::span(weights.data_ptr<float>(), weights.numel()));
      const Linear linear = *IntegerPacker(at::kCPU).pack({.encoded = {blocks}, .in = in});
      // Each row picks one input, so the product has the weights themselves.
      const at::Tensor picked = at::arange(kRowsToDequantize).mul_(37).remainder_(in);
      const at::Tensor x = at::eye(in, at::kBFloat16).index_select(0, picked);
      for (const int64_t count : {int64_t{8}, kRowsToDequantize}) {
        const at::Tensor right = weights.t().index_select(0, picked.narrow(0, 0, count));
        // Three roundings to bf16's 8 bits, of weights of up to 0.5.
        EXPECT_LT(linear.product(x.narrow(0, 0, count)).sub(right).abs().max().item<double>(),
                  3 * 0.5 / 256)
            << rows << " rows, " << count << " at once";
      }
    }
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
