#include <ggml.h>
#include <gmock/gmock.h>

#include <ATen/Version.h>

#include <cmath>
#include <numeric>
#include "model/split_mix.h"
#include "model/text/prompts.h"
#include "runner/cpu/integer_packing.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/late_gate.h"
#include "runner/sdk/phases.h"
#include "runner/sdk/quantizer.h"
#include "runner/torch/cpu/tuned_operators.h"
#include "runner/torch/torch_model.h"
#include "tests/support/architectures.h"

namespace ridgeline {
namespace cpu {
// clang-format off
namespace avx2 { extern const IntegerKernels kIntegerKernels; }
namespace avx512 { extern const IntegerKernels kIntegerKernels; }
namespace emulated { extern const IntegerKernels kIntegerKernels; }
// clang-format on
}  // namespace cpu

namespace {

// Each 16 numbers have a size and a centre of their own, so that no two scales are alike.
std::vector<float> UnevenNumbers(int64_t count, uint64_t seed) {
  SplitMix random(seed);
  std::vector<float> values;
  while (std::ssize(values) < count) {
    const float size = 1.1F + random.NextSigned();
    const float centre = random.NextSigned() / 2;
    for (int i = 0; i < 16; ++i) values.push_back(centre + size * random.NextSigned());
  }
  return values;
}

EncodedRows ByGgml(const BlockFormat& format, const std::vector<float>& values, int64_t columns) {
  EncodedRows rows{format.encoding,
                   std::vector<std::byte>(EncodedBytes(format.encoding, std::ssize(values)))};
  ggml_quantize_chunk(static_cast<ggml_type>(format.encoding), values.data(), rows.bytes.data(), 0,
                      std::ssize(values) / columns, columns, nullptr);
  return rows;
}

TEST(EncodingsTest, DecodeAsGgmlDoes) {
  for (const BlockFormat& format : std::span(kBlockFormats).subspan(1)) {
    const EncodedRows rows = ByGgml(format, UnevenNumbers(1024, 0), 512);
    std::vector<float> ours(1024);
    std::vector<float> theirs(1024);
    Decode(format.encoding, rows.bytes, ours);
    ggml_get_type_traits(static_cast<ggml_type>(format.encoding))
        ->to_float(rows.bytes.data(), theirs.data(), 1024);
    EXPECT_EQ(ours, theirs) << format.name;
  }
}

class IntegerKernelsTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!cpu::HasAvx2()) GTEST_SKIP() << "these kernels need AVX2";
  }

  static constexpr int64_t kIn = 512;
  static constexpr int64_t kOut = 70;

  // With activations that are whole numbers already, so that only sums in fp32 are rounded.
  static void ExpectExactProducts(const BlockFormat& format, const std::vector<float>& values,
                                  const std::vector<float>& x, const cpu::IntegerKernels& kernels) {
    const EncodedRows encoded = ByGgml(format, values, kIn);
    std::vector<float> weights(values.size());
    Decode(format.encoding, encoded.bytes, weights);
    const int64_t panel_bytes = cpu::IntegerPanelBytes(format.encoding, kIn);
    std::vector<char> packed(2 * panel_bytes);
    cpu::PackIntegers(encoded, kIn, /*gated=*/false, packed.data());
    std::vector<float> result(x.size() / kIn * kOut);
    const cpu::Product product{.x = x.data(),
                               .weights = {cpu::Packing::kIntegers, packed.data(), panel_bytes, kIn,
                                           kOut, format.encoding},
                               .result = result.data(),
                               .result_stride = kOut,
                               .rows = std::ssize(x) / kIn};
    cpu::MultiplyIntegers({&product, 1}, kernels);
    for (size_t i = 0; i < result.size(); i += 3) {
      const float* const row = &x[i / kOut * kIn];
      const double expected = std::inner_product(row, row + kIn, &weights[i % kOut * kIn], 0.0);
      ASSERT_NEAR(result[i], expected, 0.05 + 1e-5 * std::abs(expected))
          << format.name << " on " << kernels.name << ", " << product.rows << " rows, at " << i;
    }
  }

  static std::vector<const cpu::IntegerKernels*> EachKind() {
    if (at::get_cpu_capability() != "AVX512") return {&cpu::avx2::kIntegerKernels};
    return {&cpu::avx2::kIntegerKernels, &cpu::avx512::kIntegerKernels,
            &cpu::emulated::kIntegerKernels, &cpu::FastestIntegerKernels()};
  }
};

TEST_F(IntegerKernelsTest, MultiplyEveryBlockTypeExactly) {
  for (const int64_t rows : {1, 7, 16, 35, 70}) {
    SplitMix random(rows);
    std::vector<float> x(rows * kIn);
    for (size_t i = 0; i < x.size(); ++i) {
      const float step = i / kGroupNumbers % 3 == 0 ? 1 : 0.25;
      x[i] = step * (i % kGroupNumbers == 5 ? 127 : std::round(127 * random.NextSigned()));
    }
    for (const BlockFormat& format : std::span(kBlockFormats).subspan(3)) {
      for (const cpu::IntegerKernels* kernels : EachKind())
        ExpectExactProducts(format, UnevenNumbers(kIn * kOut, 1), x, *kernels);
    }
  }
}

TEST_F(IntegerKernelsTest, NeverOverflow) {
  std::vector<float> extremes(kIn * kOut, 1);
  for (size_t i = 0; i < extremes.size(); i += 16) extremes[i] = -1.01F;
  for (const BlockFormat& format : std::span(kBlockFormats).subspan(3)) {
    for (const cpu::IntegerKernels* kernels : EachKind()) {
      for (const float x : {127.0F, -127.0F})
        ExpectExactProducts(format, extremes, std::vector<float>(16 * kIn, x), *kernels);
    }
  }
}

// Doubles the scale of the first block in each row of the layers' matrices.
class WrongScales : public TensorSource {
 public:
  explicit WrongScales(const TensorSource& right) : right_(right) {}

  const Architecture& architecture() const override { return right_.architecture(); }
  Encoding EncodingOf(const TensorId& id) const override { return right_.EncodingOf(id); }

  EncodedRows Read(const TensorId& id, int64_t first_row, int64_t rows) const override {
    EncodedRows read = right_.Read(id, first_row, rows);
    if (id.part != Part::kDown || !FormatOf(read.encoding).quantized()) return read;
    const size_t exponent = read.encoding == Encoding::kQ6K ? 209 : 1;
    for (size_t row = 0; row < read.bytes.size(); row += read.bytes.size() / rows)
      read.bytes[row + exponent] = std::byte(std::to_integer<int>(read.bytes[row + exponent]) + 4);
    return read;
  }

 private:
  const TensorSource& right_;
};

double GateError(const TensorSource& weights, RightLogits& right, const Formats& formats,
                 const Work& work) {
  const auto prompts =
      SyntheticPrompts(nullptr, right.architecture().vocab, work.batch_size, work.prompt_end());
  return LogitError(*NewTorchModel(weights, TunedCpuOperators(formats)), right, work, prompts,
                    formats);
}

TEST_F(IntegerKernelsTest, PassTheGateAndFailItWithAWrongScale) {
  for (const Precision precision : {Precision::kQ8_0, Precision::kQ4_0, Precision::kQ4KM}) {
    for (const char* family : {"gpt2", "qwen2", "granitemoe"}) {
      const auto weights = InPrecision(SeededTensors(InWholeBlocks(TinyOf(family)), 0), precision);
      RightLogits right(*weights);
      for (const Work& work : {Work{Phase::kForward, 40, 2}, {Phase::kDecode, 20, 3, 2}}) {
        EXPECT_LT(GateError(*weights, right, precision, work), ToleranceOf(precision) / 2)
            << family << " " << Name(precision);
        EXPECT_GT(GateError(WrongScales(*weights), right, precision, work), ToleranceOf(precision))
            << family << " " << Name(precision);
      }
    }
  }
}

// Puts in fp16 what is in blocks, so that no product rounds its activations.
class WithoutBlocks : public TensorSource {
 public:
  explicit WithoutBlocks(const TensorSource& mixed) : mixed_(mixed) {}

  const Architecture& architecture() const override { return mixed_.architecture(); }
  Encoding EncodingOf(const TensorId& id) const override {
    return FormatOf(mixed_.EncodingOf(id)).quantized() ? Encoding::kF16 : mixed_.EncodingOf(id);
  }

  EncodedRows Read(const TensorId& id, int64_t first_row, int64_t rows) const override {
    EncodedRows read = mixed_.Read(id, first_row, rows);
    if (!FormatOf(read.encoding).quantized()) return read;
    std::vector<float> values(read.bytes.size() / EncodedBytes(read.encoding, kGroupNumbers) *
                              kGroupNumbers);
    Decode(read.encoding, read.bytes, values);
    return ByGgml(FormatOf(Encoding::kF16), values, std::ssize(values) / rows);
  }

 private:
  const TensorSource& mixed_;
};

// With the reference taking the engine's experts where rounding decides between them.
double ErrorBeyondTies(const TensorSource& weights, const Formats& formats) {
  RightLogits right(weights);
  const Work work{Phase::kForward, right.length(), 2};
  const auto model = NewTorchModel(weights, TunedCpuOperators(formats));
  Routing routing(weights.architecture(), work.batch_size, work.positions());
  const auto batch = StartBatch(*model, work, right.tokens(), &routing);
  batch->Extend(work.sequence_length);
  const std::span<const float> expected = right.Following(routing, /*tie=*/0.1);
  const int64_t vocab = weights.architecture().vocab;
  LogitDistance distance;
  for (int64_t i = 0; i < 2 * right.length(); ++i) {
    distance.Add(batch->ReadLogits(i / right.length(), i % right.length()),
                 expected.subspan(i * vocab, vocab));
  }
  return distance.relative();
}

TEST_F(IntegerKernelsTest, LeaveRowsThatAreNoWholeBlocksInFp16) {
  for (const char* family : {"llama", "qwen3_moe"}) {
    Architecture shape = TinyOf(family);
    EXPECT_THROW(InPrecision(SeededTensors(shape, 0), Precision::kQ4_0), Error) << "none would be";
    shape.width = 64;
    const auto weights = InPrecision(SeededTensors(shape, 0), Precision::kQ4_0);
    EXPECT_EQ(weights->EncodingOf({Part::kQuery}), Encoding::kQ4_0);
    EXPECT_EQ(weights->EncodingOf({Part::kDown}), Encoding::kF16);
    const Formats formats(Precision::kQ4_0, KvType::kFp32);
    const WithoutBlocks in_fp16(*weights);
    RightLogits right(in_fp16);
    EXPECT_LT(GateError(in_fp16, right, formats, {Phase::kForward, 20, 2}), 1e-5) << family;

    // A group's largest activation is about 2.3 deviations and 127 steps, and rounding errs by a
    // step over √12. That happens twice a layer and before the head, and adds in quadrature.
    const double rounding = 2.3 / 127 / std::sqrt(12) * std::sqrt(2 * shape.layers + 1);
    EXPECT_LT(ErrorBeyondTies(*weights, formats), rounding) << family;
  }
}

TEST(KvTypesTest, EachRoundsAsMuchAsItShould) {
  const auto weights = SeededTensors(InWholeBlocks(TinyOf("llama")), 0);
  RightLogits right(*weights);
  for (const auto& [type, least, most] : {std::tuple(KvType::kFp32, 0.0, 1e-5),
                                          {KvType::kFp16, 5e-5, 2e-3},
                                          {KvType::kQ8_0, 2e-3, 2e-2}}) {
    const Formats formats(Precision::kFp32, type);
    const Work work{Phase::kDecode, 50, 2, 3};
    EXPECT_THAT(GateError(*weights, right, formats, work),
                ::testing::AllOf(::testing::Gt(least), ::testing::Lt(most)))
        << Name(type);
    const auto load = [&](const TensorSource& small) {
      return NewTorchModel(small, TunedCpuOperators(formats));
    };
    EXPECT_NO_THROW(CheckLatePositions(load, weights->architecture(), work, formats));
  }
}

}  // namespace
}  // namespace ridgeline
