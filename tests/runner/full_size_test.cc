// Published models at their real size, through the GPU's graph on a device that holds no numbers.

#include <ATen/ops/empty.h>
#include <ATen/record_function.h>
#include <gmock/gmock.h>

#include "measure/memory_needed.h"
#include "model/families/family.h"
#include "runner/sdk/phases.h"
#include "runner/torch/nibble_products.h"
#include "runner/torch/torch_model.h"
#include "tests/support/meta_device.h"
#include "tests/support/replaying_processor.h"

namespace ridgeline {
namespace {

constexpr int64_t kMultiprocessorsOfH100 = 132;

class WeightsWithoutNumbers : public HostWeights {
 public:
  using HostWeights::HostWeights;
  at::Tensor Floats(const std::vector<TensorId>&, at::IntArrayRef sizes) const override {
    return at::empty(sizes, at::kMeta);
  }
};

// Notes the furthest element that any of ATen's operators is given or makes.
class IndexWatch {
 public:
  IndexWatch() { furthest = 0; }
  IndexWatch(const IndexWatch&) = delete;
  ~IndexWatch() { at::removeCallback(handle_); }

  static inline int64_t furthest = 0;

 private:
  static void Note(const at::RecordFunction& call, at::ObserverContext*) {
    for (const c10::IValue& output : call.outputs()) {
      if (!output.isTensor() || !output.toTensor().defined()) continue;
      const at::Tensor& tensor = output.toTensor();
      int64_t last = 0;
      for (int64_t i = 0; i < tensor.dim(); ++i) last += (tensor.size(i) - 1) * tensor.stride(i);
      furthest = std::max({furthest, last, tensor.numel()});
    }
  }

  at::CallbackHandle handle_ =
      at::addThreadLocalCallback(at::RecordFunctionCallback(nullptr, Note).needsOutputs(true));
};

class FullSizeTest : public ::testing::TestWithParam<std::tuple<std::string, Precision>> {
 protected:
  std::unique_ptr<Model> Load() {
    Meta().experts = shape_.experts;
    TorchOptions options{&processor_, true, {}, kMultiprocessorsOfH100};
    if (RecipeOf(precision_)) {
      options.packer.pack = [this](const HostLinear& host) {
        const Encoding encoding = EncodingIn(*RecipeOf(precision_), shape_, {host.part});
        const int64_t rows = host.weight.size(1);
        Linear linear = products_.For({rows, host.in, FormatOf(encoding).bits > 4, at::kMeta});
        linear.in = host.in;
        linear.epilogue = host.epilogue;
        return FormatOf(encoding).quantized() ? std::optional(linear) : std::nullopt;
      };
    }
    const auto source = SeededTensors(shape_, 0);
    return NewTorchModel(WeightsWithoutNumbers(*source),
                         FusedOperators(at::TensorOptions(at::kMeta).dtype(at::kBFloat16),
                                        {.cache_type = CacheTypeOf(OwnKvType(precision_))}),
                         options);
  }

  const Architecture& shape_ = FindNamedModel(std::get<0>(GetParam()))->shape;
  Precision precision_ = std::get<1>(GetParam());
  ReplayingProcessor processor_;
  NibbleProducts products_{at::kMeta};
};

TEST_P(FullSizeTest, FitsIndicesOf32BitsAndItsEstimateOfMemoryAndFillsTheCard) {
  const std::unique_ptr<Model> model = Load();
  for (const Work& c : {Work{Phase::kForward, 8192, 1}, Work{Phase::kPrefill, 8192, 1},
                        Work{Phase::kDecode, 8192, 1, 2}}) {
    SCOPED_TRACE(Name(c.phase));
    Meta().peak_bytes = 0;
    const IndexWatch watch;
    const Trial rehearsed(*model, c, std::vector<Token>(c.prompt_end()));
    EXPECT_GT(IndexWatch::furthest, c.sequence_length * shape_.width);
    EXPECT_LT(IndexWatch::furthest, int64_t{1} << 31);
    const double needed =
        MemoryNeeded(shape_, precision_, Kernels::kTuned, c, {OwnHolderOn("cuda")});
    const double share = needed / static_cast<double>(Meta().peak_bytes);
    RecordProperty(Concat("estimate_", Name(c.phase)), std::to_string(share));
    EXPECT_NEAR(share, 1, 0.1);
    if (c.phase != Phase::kDecode) continue;
    ASSERT_EQ(Meta().attention_blocks.has_value(), model->Replays(c));
    if (!model->Replays(c)) continue;
    EXPECT_GE(Meta().attention_blocks, kMultiprocessorsOfH100);
  }
}

INSTANTIATE_TEST_SUITE_P(OnMeta, FullSizeTest,
                         ::testing::Combine(::testing::Values("llama-3.1-8b", "qwen3-30b-a3b"),
                                            ::testing::Values(Precision::kBf16, Precision::kQ8_0,
                                                              Precision::kQ4_0)));

}  // namespace
}  // namespace ridgeline
