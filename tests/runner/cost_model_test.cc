#include "measure/memory_needed.h"
#include "model/families/family.h"

#include <gtest/gtest.h>
#include <map>

namespace ridgeline {
namespace {

const Architecture& Small() { return FindNamedModel("gpt2")->shape; }
const Architecture& Medium() { return FindNamedModel("gpt2-medium")->shape; }

TEST(CostModelTest, CountsThePublishedModels) {
  EXPECT_EQ(Parameters(Small()), 124'439'808);
  EXPECT_EQ(MatrixWeights(Small()), 123'532'032);
  EXPECT_EQ(Parameters(Medium()), 354'823'168);
  EXPECT_EQ(MatrixWeights(Medium()), 353'453'056);
  const Work largest{Phase::kForward, 256, 8};
  EXPECT_EQ(CostOf(Small(), Precision::kFp32, largest).flops(), 515'688'628'224);
  EXPECT_EQ(CostOf(Medium(), Precision::kFp32, largest).flops(), 1'473'614'184'448);
}

TEST(CostModelTest, DecodeReadsTheWeightsOnceAndEachSequencesCache) {
  const auto bytes = [](int64_t length, int64_t batch) {
    return CostOf(Small(), Precision::kFp32, {Phase::kDecode, length, batch, 1}).bytes();
  };
  EXPECT_NEAR(bytes(1, 1) / (4.0 * MatrixWeights(Small())), 1, 0.01);
  EXPECT_EQ(bytes(101, 3) - bytes(1, 3), 100.0 * 3 * 12 * 2 * 768 * 4);
}

TEST(CostModelTest, HalvesTheBytesInBf16) {
  const Work c{Phase::kGenerate, 64, 2, 8};
  EXPECT_EQ(CostOf(Small(), Precision::kBf16, c).bytes() * 2,
            CostOf(Small(), Precision::kFp32, c).bytes());
}

TEST(CaseTest, CountsTokensAsEachPhaseDefines) {
  EXPECT_EQ(TokensPerLatency({Phase::kForward, 16, 4}), 64);
  EXPECT_EQ(TokensPerLatency({Phase::kPrefill, 16, 4}), 64);
  EXPECT_EQ(TokensPerLatency({Phase::kDecode, 16, 4, 8}), 4);
  EXPECT_EQ(TokensPerLatency({Phase::kGenerate, 16, 4, 8}), 32);
}

TEST(CaseTest, FitsTheContextExactly) {
  EXPECT_EQ(ContextOverflow({Phase::kDecode, 992, 1, 32}, Small()), std::nullopt);
  EXPECT_EQ(ContextOverflow({Phase::kDecode, 1000, 1, 64}, Small()),
            "sequence length (1000) + new_tokens (64) exceeds the 1024-token context; lower either "
            "by 40");
}

TEST(CostModelTest, MemoryCoversTheGatesLongerPass) {
  const Architecture& shape = FindNamedModel("gpt2-small")->shape;
  const double logits_bytes = 4.0 * 2048 * kGateLength * shape.vocab;
  EXPECT_GT(MemoryNeeded(shape, Precision::kFp32, Kernels::kTuned, {Phase::kForward, 1, 2048}),
            logits_bytes);
}

TEST(CostModelTest, CountsTheParametersOfEachPublishedShape) {
  for (const auto& [name, count] : std::map<std::string, int64_t>{{"llama-3.2-1b", 1'235'814'400},
                                                                  {"llama-3.1-8b", 8'030'261'248},
                                                                  {"llama-2-7b", 6'738'415'616},
                                                                  {"qwen3-0.6b", 596'049'920},
                                                                  {"qwen3-30b-a3b", 30'532'122'624},
                                                                  {"smollm2-135m", 134'515'008},
                                                                  {"smollm2-360m", 361'821'120}})
    EXPECT_EQ(Parameters(FindNamedModel(name)->shape), count) << name;
}

TEST(CostModelTest, ReadsTheFewestExpertsUnlessMoreWereSeen) {
  const Architecture& shape = FindNamedModel("qwen3-30b-a3b")->shape;
  const auto bytes = [&](const RoutedExperts& routed) {
    return CostOf(shape, Precision::kBf16, {Phase::kDecode, 1, 4, 1}, routed).bytes();
  };
  const double embedding = 151'936.0 * 2048;
  EXPECT_NEAR(bytes({}) / (2 * (3'353'032'704 - embedding)), 1, 0.01);
  EXPECT_EQ(bytes({.step = 9}) - bytes({}), 2.0 * 48 * 3 * 2048 * 768);
}

TEST(CostModelTest, MemoryGrowsLinearlyWithTheContext) {
  for (const Kernels kernels : {Kernels::kTuned, Kernels::kPlain}) {
    const auto bytes = [&](int64_t length) {
      return MemoryNeeded(FindNamedModel("llama-3.2-1b")->shape, Precision::kFp32, kernels,
                          {Phase::kPrefill, length, 1});
    };
    EXPECT_LT(bytes(131'072), 4 * bytes(32'768));
  }
}

TEST(CostModelTest, ADeepDecodeNeedsLittleBeyondItsWeightsAndCache) {
  const Architecture& shape = FindNamedModel("llama-3.1-8b")->shape;
  const double cache_bytes = 2.0 * 32 * 1024 * 65'568 * 2;
  const double needed =
      MemoryNeeded(shape, Precision::kQ4KM, Kernels::kTuned, {Phase::kDecode, 65'536, 1, 32});
  EXPECT_GT(needed, 4.9e9 + cache_bytes);
  EXPECT_LT(needed, 14e9);
}

TEST(CostModelTest, AGpuNeedsWhatIsStoredAndNothingForLoading) {
  const Architecture& shape = FindNamedModel("llama-3.1-8b")->shape;
  const Work c{Phase::kDecode, 512, 1, 128};
  for (const Holder holder : {Holder::kGgml, Holder::kServer})
    EXPECT_NEAR(MemoryNeeded(shape, Precision::kQ4KM, Kernels::kTuned, c, {holder}), 5.2e9, 0.3e9);
  EXPECT_NEAR(MemoryNeeded(shape, Precision::kFp16, Kernels::kTuned, c, {Holder::kServer, 5.7e9}),
              6.1e9, 0.2e9)
      << "a file in blocks that Ridgeline has no precision for";
}

TEST(CostModelTest, SumsAQuantizedModelTensorByTensor) {
  const auto gibibytes = [](const char* name, Recipe recipe) {
    const Architecture& model = FindNamedModel(name)->shape;
    double bytes = 0;
    ForEachTensor(model, [&](const TensorId& id) {
      bytes += EncodedBytes(EncodingIn(recipe, model, id), SizeOf(model, id).numbers());
    });
    return bytes / (1 << 30);
  };
  EXPECT_NEAR(gibibytes("llama-2-7b", Recipe::kQ4_0), 3.56, 0.005);
  EXPECT_NEAR(gibibytes("llama-3.1-8b", Recipe::kQ4KM), 4.58, 0.005);
  const double embedding = 32'000.0 * 4096 * 18 / 32;
  EXPECT_NEAR(
      CostOf(FindNamedModel("llama-2-7b")->shape, Precision::kQ4_0, {Phase::kDecode, 1, 1, 1})
              .bytes() /
          (gibibytes("llama-2-7b", Recipe::kQ4_0) * (1 << 30) - embedding),
      1, 0.005);
}

TEST(CostModelTest, CountsEachKvTypesBytes) {
  for (const auto& [type, bytes] :
       {std::pair(KvType::kFp32, 4.0), {KvType::kFp16, 2}, {KvType::kQ8_0, 34.0 / 32}}) {
    const auto cost = [&](int64_t depth) {
      return CostOf(FindNamedModel("llama-3.2-1b")->shape, {Precision::kQ4_0, type},
                    {Phase::kDecode, depth, 1, 1});
    };
    EXPECT_NEAR(cost(8193).bytes() - cost(1).bytes(), 8192 * 16 * 2 * 512 * bytes, 1);
  }
}

TEST(RemediesCostTest, CountsBothModelsZerosAndTheWayBack) {
  const Architecture large{4, 64, 2, 32, 256, 100, 512};
  const Architecture small{1, 32, 1, 32, 128, 100, 512};
  const auto of = [](const Cost& cost, Operator op) {
    std::pair<double, double> total;
    for (const OperatorCost& entry : cost.operators) {
      if (entry.op == op)
        total = {total.first + entry.launches, total.second + entry.launches * entry.flops};
    }
    return total;
  };
  // After the first token, four rounds give three each, and have four proposals.
  const Cost drafted = CostOf(large, {}, {Phase::kGenerate, 8, 1, 13}, {}, Drafting{small, 4, 0.5});
  EXPECT_EQ(of(drafted, Operator::kHead),
            std::pair(1.0 + 4 + 1 + 16, 2.0 * 100 * (64 * (1 + 4 * 5) + 32 * 17)));

  const Cost forward = CostOf(large, {}, {Phase::kForward, 8, 2});
  const Cost train = CostOf(large, {}, {Phase::kTrain, 8, 2});
  EXPECT_EQ(train.flops(), 3 * forward.flops());
  EXPECT_GT(train.bytes(), 3 * forward.bytes() + 28 * Parameters(large));
  EXPECT_GT(MemoryNeeded(large, {}, Kernels::kTuned, {Phase::kTrain, 8, 2}),
            200e6 + 16 * Parameters(large));

  Formats sparse;
  sparse.density = 0.25;
  const Cost pruned = CostOf(large, sparse, {Phase::kForward, 8, 2});
  EXPECT_EQ(4 * of(pruned, Operator::kMlpUp).second, of(forward, Operator::kMlpUp).second);
  EXPECT_EQ(of(pruned, Operator::kHead), of(forward, Operator::kHead));
}

}  // namespace
}  // namespace ridgeline
