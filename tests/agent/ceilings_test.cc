#include <gmock/gmock.h>

#include "agent/runners/memory_levels.h"
#include "agent/runners/roof_checker.h"
#include "common/rpc/conversions.h"
#include "model/families/family.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class CeilingsTest : public ::testing::Test, public LeaseListener {
 protected:
  static std::vector<ProbeSample> Samples(double flops) {
    return {{kCompute, "", 0, flops}, {kLaunch, "", 0, 1e9}, {"main", "", 0, 1e15}};
  }

  // The FLOP/s ceiling afterwards, if 100e9 was stored.
  double Establish(bool check) {
    EXPECT_TRUE(keeper_.Establish(BestOf({{"main"}}, Samples(100e9)), check).ok());
    return keeper_.ceilings().flops_per_second;
  }

  void SetActivity(const std::string&) override {}
  void SetProgress(const v1::Attempt&, double) override {}
  void Report(const v1::Attempt&, v1::Result result) override {
    reported_.push_back(result.ceilings().flops_per_second());
  }

  double device_flops_ = 100e9;
  bool busy_ = false;
  std::vector<int64_t> passes_;
  std::vector<double> reported_;
  CeilingKeeper keeper_{{{"main"}}, 6, [this](int64_t passes) {
                          passes_.push_back(passes);
                          return CeilingKeeper::ProbeRun{Samples(device_flops_), busy_};
                        }};
};

TEST_F(CeilingsTest, AreMeasuredIfNoneAreStored) {
  ASSERT_TRUE(keeper_.Establish(std::nullopt, false).ok());
  EXPECT_THAT(passes_, ElementsAre(6));
  EXPECT_TRUE(keeper_.are_new());
}

TEST(ProbePassesTest, AreAsManyAsTheEnvironmentSays) {
  setenv("RIDGELINE_PROBE_PASSES", "0", 1);
  EXPECT_TRUE(absl::IsInvalidArgument(ProbePassesOfEnvironment().status()));
  setenv("RIDGELINE_PROBE_PASSES", "12", 1);
  EXPECT_EQ(*ProbePassesOfEnvironment(), 12);
  unsetenv("RIDGELINE_PROBE_PASSES");
  EXPECT_EQ(*ProbePassesOfEnvironment(), 6);
}

TEST_F(CeilingsTest, AreKeptUnlessABriefCheckContradictsThem) {
  device_flops_ = 76e9;
  EXPECT_EQ(Establish(/*check=*/false), 100e9);
  EXPECT_THAT(passes_, IsEmpty());
  EXPECT_EQ(Establish(/*check=*/true), 100e9);
  EXPECT_THAT(passes_, ElementsAre(2));
  EXPECT_FALSE(keeper_.are_new());
  for (const double changed : {74e9, 106e9}) {
    device_flops_ = changed;
    EXPECT_EQ(Establish(/*check=*/true), changed);
  }
}

TEST_F(CeilingsTest, OtherLoadNeitherReplacesThemNorLeavesLowOnesInUse) {
  busy_ = true;
  device_flops_ = 40e9;
  EXPECT_EQ(Establish(/*check=*/true), 100e9);
  ASSERT_TRUE(keeper_.Establish(std::nullopt, false).ok());
  EXPECT_TRUE(keeper_.ceilings().contended);
  busy_ = false;
  device_flops_ = 100e9;
  ASSERT_TRUE(keeper_.Establish(keeper_.ceilings(), false).ok());
  EXPECT_EQ(keeper_.ceilings().flops_per_second, 100e9);
  EXPECT_FALSE(keeper_.ceilings().contended);
}

TEST_F(CeilingsTest, AResultAboveItsRoofWaitsForNewOnes) {
  Establish(/*check=*/false);
  const Work work{Phase::kForward, 256, 8};  // 516 GFLOP
  v1::Attempt attempt;
  *attempt.mutable_work() = ToProto(work);
  RoofChecker checker(keeper_, ridgeline::Setup(), *this);
  for (const double latency_s : {4.92, 4.9, 10.0}) {
    v1::Result result;
    result.set_status("ok");
    *result.mutable_shape() = ToProto(FindNamedModel("gpt2")->shape);
    result.add_samples()->set_latency_s(latency_s);
    checker.Report(attempt, result);
  }
  ASSERT_TRUE(checker.holds_results());
  device_flops_ = 120e9;
  ASSERT_TRUE(keeper_.Raise().ok());
  checker.Release();
  EXPECT_THAT(reported_, ElementsAre(100e9, 120e9, 120e9));
  device_flops_ = 50e9;
  for (int i = 0; i < 400; ++i) ASSERT_TRUE(keeper_.Raise().ok());
  EXPECT_LT(keeper_.ceilings().samples.size(), 510);
  EXPECT_EQ(keeper_.ceilings().flops_per_second, 120e9);
}

TEST(LevelsTest, HoldWhatTheThreadsInUseCanReach) {
  const std::vector<CacheLevel> caches = {{2, 16, 16 << 20}, {3, 2, 128 << 20}};
  const std::vector<MemoryLevel> one = LevelsToProbe(caches, 1, std::nullopt);
  EXPECT_EQ(one.at(0).capacity_bytes, 1 << 20);
  EXPECT_EQ(one.at(1).capacity_bytes, 64 << 20);
  EXPECT_EQ(one.at(2).probe_bytes, 8 * (65 << 20));
  const std::vector<MemoryLevel> all = LevelsToProbe(caches, 32, 1 << 20);
  EXPECT_EQ(all.at(0).capacity_bytes, 16 << 20);
  EXPECT_EQ(all.at(2).probe_bytes, 4 * (144 << 20)) << "never so small that caches could serve it";
}

TEST(LevelsTest, OverflowTheInnerCaches) {
  EXPECT_EQ(LevelsToProbe({{2, 28, 28 << 20}, {3, 1, 38 << 20}}, 28, {}).at(1).probe_bytes,
            56 << 20);
  EXPECT_EQ(LevelsToProbe({{2, 28, 56 << 20}, {3, 1, 38 << 20}}, 28, {}).at(1).name, "main");
}

}  // namespace
}  // namespace ridgeline
