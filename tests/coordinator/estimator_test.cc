#include "coordinator/analysis/estimator.h"

#include <gtest/gtest.h>

#include "model/headers/published_shapes.h"

namespace ridgeline {
namespace {

TEST(EstimatorTest, NoPublishedRunPassesItsDatasheet) {
  const Estimator estimator;
  for (const PublishedRun& run : PublishedRuns()) {
    EXPECT_GT(run.latency_s, estimator.Estimate(run.model_case, run.precision, *run.device).floor_s)
        << run.device->name;
  }
}

TEST(EstimatorTest, HoldsNineInTenRunsOfDevicesThatItHasNotSeen) {
  double held = 0;
  for (const Datasheet& device : Datasheets()) {
    const Estimator estimator([&](const PublishedRun& run) { return run.device != &device; });
    for (const PublishedRun& run : PublishedRuns()) {
      if (run.device != &device) continue;
      const auto [low, high] = estimator.Estimate(run.model_case, run.precision, device).interval;
      held += low <= run.latency_s && run.latency_s <= high ? 1 : 0;
      EXPECT_TRUE(run.model_case.work.phase != Phase::kDecode || high / low <= 1.5 * 1.5);
    }
  }
  EXPECT_GE(held / PublishedRuns().size(), 0.9);
}

TEST(PublishedShapesTest, HaveThePublishedCountsOfParameters) {
  const std::map<std::string_view, double> counts = {
      {"gpt-oss-120b", 116'829'156'672},
      {"qwen3.6-35b-a3b", 34'660'610'688},
      {"gemma-4-26b-a4b", 25'233'142'046},
      {"glm-4.7-flash", 29'943'393'920},
      {"nemotron-3-super-120b-a12b", 120'668'707'840},
      {"lfm2.5-8b-a1b", 8'467'856'832}};
  for (const auto& [name, count] : counts)
    EXPECT_EQ(FindPublishedShape(name)->ledger.parameters, count) << name;
}

}  // namespace
}  // namespace ridgeline
