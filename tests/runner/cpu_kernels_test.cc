#include <gmock/gmock.h>

#include <map>

#include "runner/torch/cpu/multiplier.h"
#include "runner/torch/cpu/tuned_operators.h"

namespace ridgeline {
namespace {

at::Tensor Random(at::IntArrayRef sizes) {
  return PlainOperators(at::kFloat)->Allocate(sizes).uniform_(-1, 1);
}

double RelativeError(const at::Tensor& actual, const at::Tensor& expected) {
  return (actual.to(at::kFloat).sub(expected).norm().item<double>() /
          expected.norm().item<double>());
}

TEST(CpuKernelsTest, ProductsMatchTheStockOneAtEveryRowCountAndEpilogue) {
  const std::map<Precision, double> tolerances = {{Precision::kFp32, 1e-6},
                                                  {Precision::kFp16, 1e-3},
                                                  {Precision::kBf16, 8e-3},
                                                  {Precision::kInt8, 8e-3}};
  const auto plain = PlainOperators(at::kFloat);
  // Two chunks deep, and neither size fills its last group or panel.
  const at::Tensor weight = Random({411, 202});
  const at::Tensor bias = Random({202});
  for (const Precision precision : TunedCpuPrecisions()) {
    if (RecipeOf(precision)) continue;
    const at::ScalarType type = ActivationType(precision);
    const auto tuned = TunedCpuOperators(precision, CpuProducts::kPanels);
    for (const Epilogue epilogue :
         {Epilogue::kNone, Epilogue::kGelu, Epilogue::kGatedSilu, Epilogue::kAddResidual}) {
      const Linear packed = tuned->PrepareLinear({weight, bias, epilogue});
      const Linear stock = plain->PrepareLinear({weight, bias, epilogue});
      for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 8, 11, 12, 13, 19, 25, 64, 132, 133, 300}) {
        const at::Tensor x = Random({rows, 411});
        const at::Tensor residual = Random({rows, epilogue == Epilogue::kGatedSilu ? 101 : 202});
        const at::Tensor expected = plain->Multiply(x, stock, residual);
        EXPECT_LT(RelativeError(tuned->Multiply(x.to(type), packed, residual.to(type)), expected),
                  tolerances.at(precision))
            << Name(precision) << ", " << rows << " rows";
      }
    }
  }
}

TEST(CpuKernelsTest, AnOutlierCostsInt8OnlyItsOwnGroupsAccuracy) {
  const at::Tensor weight = Random({96, 64});
  weight[0].fill_(1000);
  weight.narrow(0, 64, 32).zero_();
  const at::Tensor x = Random({1, 96});
  x.narrow(1, 0, 32).zero_();
  const auto tuned = TunedCpuOperators(Precision::kInt8);
  const at::Tensor result =
      tuned->Multiply(x, tuned->PrepareLinear({weight}), tuned->Allocate({1, 64}));
  EXPECT_LT(RelativeError(result, x.mm(weight)), 8e-3);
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
