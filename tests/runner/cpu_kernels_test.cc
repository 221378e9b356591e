#include <gmock/gmock.h>

#include <cmath>
#include <span>

#include "model/split_mix.h"
#include "runner/cpu/kernels.h"
#include "runner/cpu/multiplier.h"
#include "runner/torch/cpu/tuned_operators.h"

namespace ridgeline {
namespace {

// Two chunks deep, and neither size fills its last group or panel.
constexpr int64_t kInputs = 411;
constexpr int64_t kOutputs = 202;

// Uniform in [-1, 1).
at::Tensor Random(SplitMix& random, at::IntArrayRef sizes) {
  const at::Tensor values = PlainOperators(at::kFloat)->Allocate(sizes);
  for (float& value : std::span(values.data_ptr<float>(), values.numel()))
    value = random.NextSigned();
  return values;
}

// In 128ths. Every type holds those exactly, and fp32 any sum of a few hundred of their products.
at::Tensor Coarse(SplitMix& random, at::IntArrayRef sizes) {
  return Random(random, sizes).mul(127).round().div(128);
}

// Each group reaches 127 of its steps, so int8 holds them too. Neighbours' scales differ.
at::Tensor CoarseWeights(SplitMix& random) {
  const at::Tensor weight = Coarse(random, {kInputs, kOutputs});
  for (int64_t first = 0; first < kInputs; first += cpu::kGroupDepth) {
    weight[first].fill_(127.0 / 128);
    weight.slice(0, first, first + cpu::kGroupDepth).slice(1, first % 3, kOutputs, 3).mul_(0.5);
  }
  return weight;
}

// The most that rounding to the type changes a number, as a share of it.
double RoundoffOf(at::ScalarType type) {
  return type == at::kBFloat16 ? 0x1p-8 : type == at::kHalf ? 0x1p-11 : 0x1p-24;
}

// Uniform weights are off by a step over √12, and their own RMS is 127 steps over √3.
constexpr double kInt8Rounding = 1.0 / 254;

double RelativeError(const at::Tensor& actual, const at::Tensor& expected) {
  return actual.to(at::kDouble).sub(expected).norm().item<double>() /
         expected.norm().item<double>();
}

TEST(CpuKernelsTest, ProductsMatchTheStockOneAtEveryRowCountAndEpilogue) {
  SplitMix random(1);
  const auto plain = PlainOperators(at::kFloat);
  const at::Tensor weight = CoarseWeights(random);
  const at::Tensor bias = Coarse(random, {kOutputs});
  for (const Precision precision : cpu::Precisions()) {
    if (RecipeOf(precision)) continue;
    const at::ScalarType type = ActivationType(precision);
    const auto tuned = TunedCpuOperators(precision, CpuProducts::kPanels);
    for (const Epilogue epilogue :
         {Epilogue::kNone, Epilogue::kGelu, Epilogue::kGatedSilu, Epilogue::kAddResidual}) {
      // The sums are exact, so only the result is rounded, and any exponential on the way to it.
      const bool activates = epilogue == Epilogue::kGelu || epilogue == Epilogue::kGatedSilu;
      const double bound = RoundoffOf(type) + (activates ? 4 * RoundoffOf(at::kFloat) : 0);
      const Linear packed = tuned->PrepareLinear({weight, bias, epilogue});
      const Linear stock = plain->PrepareLinear({weight, bias, epilogue});
      for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 8, 11, 12, 13, 19, 25, 64, 132, 133, 300}) {
        const at::Tensor x = Coarse(random, {rows, kInputs});
        const at::Tensor residual =
            Coarse(random, {rows, epilogue == Epilogue::kGatedSilu ? kOutputs / 2 : kOutputs});
        const at::Tensor expected = plain->Multiply(x, stock, residual.clone());
        EXPECT_LT(RelativeError(tuned->Multiply(x.to(type), packed, residual.to(type)), expected),
                  bound)
            << Name(precision) << ", " << rows << " rows";
      }
    }
  }
}

TEST(CpuKernelsTest, ProductsOfAnyNumbersRoundNoMoreThanTheirTypesMust) {
  SplitMix random(2);
  const at::Tensor weight = Random(random, {kInputs, 10 * kOutputs});
  for (const Precision precision : cpu::Precisions()) {
    if (RecipeOf(precision)) continue;
    const at::ScalarType type = ActivationType(precision);
    const auto tuned = TunedCpuOperators(precision, CpuProducts::kPanels);
    const Linear packed = tuned->PrepareLinear({weight});
    // Each rounding has an RMS of at most the roundoff over √3, and they add in quadrature: those
    // of both operands and the result, and of the sums on the way, which have half of its square.
    const double bound =
        std::hypot(RoundoffOf(type), RoundoffOf(at::kFloat) * std::sqrt(kInputs / 6.0),
                   precision == Precision::kInt8 ? kInt8Rounding : 0);
    for (const int64_t rows : {4, 13, 64}) {
      const at::Tensor x = Random(random, {rows, kInputs});
      const at::Tensor result =
          tuned->Multiply(x.to(type), packed, tuned->Allocate({rows, weight.size(1)}));
      EXPECT_LT(RelativeError(result, x.to(at::kDouble).mm(weight.to(at::kDouble))), bound)
          << Name(precision) << ", " << rows << " rows";
    }
  }
}

TEST(CpuKernelsTest, AnOutlierCostsInt8OnlyItsOwnGroupsAccuracy) {
  SplitMix random(3);
  const at::Tensor weight = Random(random, {96, 640});
  weight[0].fill_(1000);
  weight.narrow(0, 64, 32).zero_();
  const at::Tensor x = Random(random, {32, 96});
  x.narrow(1, 0, 32).zero_();
  const auto tuned = TunedCpuOperators(Precision::kInt8);
  const at::Tensor result =
      tuned->Multiply(x, tuned->PrepareLinear({weight}), tuned->Allocate({32, 640}));
  EXPECT_LT(RelativeError(result, x.mm(weight)), kInt8Rounding);
}

TEST(CpuKernelsTest, BothMatmulKernelsFillTheirSlice) {
  const Operands operands = MatmulOperands();
  const auto multiplier = NewCpuMultiplier(operands);
  for (const MatmulKernel kernel : {MatmulKernel::kNaive, MatmulKernel::kTiled}) {
    multiplier->Prepare({kernel}, {32, 64});
    EXPECT_EQ(ProductError(operands, {32, 64}, multiplier->Result()), 1) << "it starts as zeros";
    multiplier->Multiply();
    EXPECT_LT(ProductError(operands, {32, 64}, multiplier->Result()), 1e-5);
  }
}

}  // namespace
}  // namespace ridgeline
