#include "measure/roofline.h"
#include "model/families/family.h"

#include <gtest/gtest.h>

namespace ridgeline {
namespace {

const Roofs kUnit = {1, 1, 1};

Cost Of(std::vector<OperatorCost> operators) { return {std::move(operators)}; }

Cost CostOnSmall(const Work& c) {
  return CostOf(FindNamedModel("gpt2")->shape, Precision::kFp32, c);
}

TEST(RooflineTest, SumsEachOperatorsLargestFloor) {
  const Floors floors = FloorsOf(
      Of({{Operator::kQkv, 2, 100, 30}, {Operator::kNorm, 3, 0, 40}, {Operator::kEmbed, 5, 1, 1}}),
      {10, 5, 2});
  EXPECT_EQ(floors.compute, 2 * 10);
  EXPECT_EQ(floors.memory, 3 * 8);
  EXPECT_EQ(floors.overhead, 5 * 2);
}

TEST(RooflineTest, NamesARoofOnlyIfItSurvivesAMovedCeiling) {
  const auto roof = [](double flops, double bytes) {
    return Judge(Of({{Operator::kQkv, 1, flops, bytes}}), kUnit, 1).roof;
  };
  EXPECT_EQ(roof(134, 100), "compute");
  EXPECT_EQ(roof(132, 100), "mixed");
  EXPECT_EQ(roof(100, 132), "mixed");
  EXPECT_EQ(roof(100, 134), "memory");
  EXPECT_EQ(roof(0.7, 0.7), "overhead");

  const auto with_share = [](double compute) {
    return Judge(Of({{Operator::kQkv, 1, compute, 0}, {Operator::kNorm, 1, 0, 100}}), kUnit, 1)
        .roof;
  };
  EXPECT_EQ(with_share(270), "compute");
  EXPECT_EQ(with_share(260), "mixed");
}

TEST(RooflineTest, BlamesSoftwareUnderHalfTheRoof) {
  const Cost cost = Of({{Operator::kQkv, 1, 100, 1}});
  EXPECT_EQ(Judge(cost, kUnit, 200).bound, "compute");
  EXPECT_EQ(Judge(cost, kUnit, 201).bound, "software");
  EXPECT_EQ(Judge(cost, kUnit, 50).roof_fraction, 2);
}

TEST(RooflineTest, FollowsTheCeilingsAndNotThePhase) {
  const Cost decode = CostOnSmall({Phase::kDecode, 128, 1, 32});
  const Cost forward = CostOnSmall({Phase::kForward, 256, 8});
  EXPECT_EQ(Judge(decode, {4e11, 5e10, 1e-6}, 1).roof, "memory");
  EXPECT_EQ(Judge(decode, {1e9, 5e10, 1e-6}, 1).roof, "compute");
  EXPECT_EQ(Judge(decode, {1e15, 1e13, 1e-5}, 1).roof, "overhead");
  EXPECT_EQ(Judge(forward, {4e11, 5e10, 1e-6}, 1).roof, "compute");
  EXPECT_EQ(Judge(forward, {1e15, 5e10, 1e-6}, 1).roof, "memory");
}

TEST(RooflineTest, UsesTheSmallestLevelThatHoldsTheWorkingSet) {
  const Ceilings ceilings = BestOf({{"L2", 1000}, {"main"}}, {{kCompute, "a", 0, 3},
                                                              {kCompute, "b", 0, 5},
                                                              {kLaunch, "", 0, 4},
                                                              {"L2", "", 0, 90},
                                                              {"L2", "", 0, 70},
                                                              {"main", "", 0, 10}});
  EXPECT_EQ(ceilings.flops_per_second, 5);
  EXPECT_EQ(ceilings.launch_seconds, 0.25);
  EXPECT_EQ(RoofsFor(ceilings, {.working_set_bytes = 1000}).bytes_per_second, 90);
  // A quarter of twice its size stays in the cache.
  EXPECT_DOUBLE_EQ(RoofsFor(ceilings, {.working_set_bytes = 2000}).bytes_per_second,
                   1 / (0.25 / 90 + 0.75 / 10));
  EXPECT_NEAR(RoofsFor(ceilings, {.working_set_bytes = 100'000}).bytes_per_second, 10, 0.001);
}

TEST(RooflineTest, NoLevelIsSlowerThanOneBehindIt) {
  const Ceilings ceilings = BestOf({{"L2", 10}, {"L3", 1000}, {"main"}}, {{kCompute, "", 0, 1},
                                                                          {kLaunch, "", 0, 1},
                                                                          {"L2", "", 0, 90},
                                                                          {"L3", "", 0, 16},
                                                                          {"main", "", 0, 26}});
  EXPECT_EQ(RoofsFor(ceilings, {.working_set_bytes = 10}).bytes_per_second, 90);
  EXPECT_EQ(RoofsFor(ceilings, {.working_set_bytes = 500}).bytes_per_second, 26);
}

TEST(RooflineTest, JudgesPlainKernelsByAnEagerLaunch) {
  const Ceilings ceilings = BestOf({{"main"}}, {{kCompute, "", 0, 1},
                                                {kLaunch, "", 0, 1e6},
                                                {kEagerLaunch, "", 0, 2e5},
                                                {"main", "", 0, 1}});
  EXPECT_DOUBLE_EQ(AsRun(ceilings, Kernels::kTuned, std::nullopt, "").launch_seconds, 1e-6);
  EXPECT_DOUBLE_EQ(AsRun(ceilings, Kernels::kPlain, std::nullopt, "").launch_seconds, 5e-6);
  EXPECT_DOUBLE_EQ(AsRun(ceilings, Kernels::kTuned, false, "").launch_seconds, 5e-6);
}

TEST(CeilingsTest, ARunIsJudgedByTheFastestArithmeticThatItMayHaveUsed) {
  const Ceilings geforce = BestOf({{"main"}}, {{kCompute, "", 0, 44},
                                               {"compute in fp16-sums", "", 0, 88},
                                               {"compute in int8", "", 0, 176},
                                               {kLaunch, "", 0, 1e9},
                                               {"main", "", 0, 1e9}});
  using Names = std::vector<std::string>;
  EXPECT_EQ(FastestOf(Names{"bf16"}, geforce), "bf16");
  EXPECT_EQ(FastestOf(Names{"fp32", "tf32"}, geforce), "fp32") << "that one was not measured";
  EXPECT_EQ(FastestOf(Names{"bf16", "int8", "fp16-sums"}, geforce), "int8");
  const Cost cost{{{Operator::kQkv, 1, 176}, {Operator::kAttention, 1, 88}}};
  const auto seconds_in = [&](const char* arithmetic) {
    return FloorsOf(cost, RoofsFor(AsRun(geforce, Kernels::kTuned, true, arithmetic), cost)).sum();
  };
  EXPECT_DOUBLE_EQ(seconds_in("bf16"), 4 + 2);
  EXPECT_DOUBLE_EQ(seconds_in("fp16-sums"), 2 + 1);
  EXPECT_DOUBLE_EQ(seconds_in("int8"), 1 + 1);
}

TEST(RooflineTest, JudgesAttentionInFloatsBesideProductsInIntegers) {
  const Ceilings ceilings = BestOf({{"main"}}, {{kCompute, "", 0, 100},
                                                {kFloatCompute, "", 0, 10},
                                                {kLaunch, "", 0, 1e9},
                                                {"main", "", 0, 1}});
  const Cost cost = Of({{Operator::kQkv, 1, 100, 0}, {Operator::kAttention, 1, 100, 0}});
  EXPECT_DOUBLE_EQ(FloorsOf(cost, RoofsFor(ceilings, cost)).compute, 1 + 10);
}

}  // namespace
}  // namespace ridgeline
