#include <absl/strings/str_join.h>
#include <gmock/gmock.h>

#include "common/rpc/conversions.h"
#include "coordinator/analysis/differences.h"
#include "coordinator/analysis/explanation_text.h"
#include "coordinator/analysis/typical_ceilings.h"
#include "model/families/family.h"
#include "tests/support/rows.h"

namespace ridgeline {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Cells = NamedCells;

ResultRow RowOf(Cells cells) {
  return RowWith(std::move(cells), {{"status", "ok"},
                                    {"source", "ridgeline"},
                                    {"agent", "a"},
                                    {"model", "m"},
                                    {"model_digest", "d"},
                                    {"kernels", "tuned"},
                                    {"precision", "fp32"}});
}

ResultRow Timed(double latency_s, double error, Cells cells = {}) {
  cells.insert({{"latency_s", latency_s},
                {"latency_low_s", latency_s * (1 - error)},
                {"latency_high_s", latency_s * (1 + error)}});
  return RowOf(cells);
}

std::vector<std::string_view> Verdicts(const std::vector<ResultRow>& a,
                                       const std::vector<ResultRow>& b,
                                       const std::set<std::string>& selected = {}) {
  const absl::StatusOr<std::vector<Pair>> pairs = PairRows(a, b, {selected});
  std::vector<std::string_view> verdicts;
  for (const Pair& pair : pairs.value()) verdicts.push_back(pair.verdict);
  return verdicts;
}

TEST(ComparisonTest, JudgesByIntervalAndMargin) {
  const auto against_one = [](const ResultRow& b) { return Verdicts({Timed(1, 0.01)}, {b}).at(0); };
  EXPECT_EQ(against_one(Timed(1.03, 0.01)), "same");
  EXPECT_EQ(against_one(Timed(1.045, 0.01)), "unclear");
  EXPECT_EQ(against_one(Timed(1.06, 0.01)), "slower");
  EXPECT_EQ(against_one(Timed(0.94, 0.01)), "faster");
  EXPECT_EQ(against_one(Timed(1.2, 0.2)), "unclear");
  EXPECT_EQ(against_one(Timed(1, 0.2)), "unclear");
  EXPECT_EQ(against_one(RowOf({{"latency_s", 2.0}})), "unclear");
  EXPECT_EQ(against_one(RowOf({{"status", "timeout"}})), "broken");
  EXPECT_EQ(against_one(RowOf({{"status", "failed"}, {"model_digest", Cell()}})), "broken");
  EXPECT_EQ(against_one(RowOf({{"status", "skipped"}})), "missing");
}

TEST(ComparisonTest, AllowsForAMachineWhoseProbesVaried) {
  const auto verdict = [](double typical_flops, const char* roof) {
    const Ceilings ceilings = BestOf({{"main"}}, {{kCompute, "p", 0, 100},
                                                  {kCompute, "p", 0, typical_flops},
                                                  {kCompute, "p", 0, typical_flops},
                                                  {kLaunch, "", 0, 1},
                                                  {"main", "", 0, 1}});
    v1::GetResultResponse result;
    *result.mutable_ceilings() = ToProto(ceilings);
    return PairRows({Timed(1, 0.01, {{"roof", roof}})}, {Timed(1.2, 0.01, {{"roof", roof}})},
                    {.provenance = [&](const ResultRow&) { return result; }})
        ->at(0)
        .verdict;
  };
  EXPECT_EQ(verdict(99, "compute"), "slower");
  EXPECT_EQ(verdict(70, "compute"), "unclear");
  EXPECT_EQ(verdict(70, "memory"), "slower");
}

TEST(ComparisonTest, NeverPairsUnlikeModelsOfOneName) {
  EXPECT_EQ(Verdicts({Timed(1, 0)}, {Timed(1, 0, {{"model_digest", "other"}})}, {"model"}).size(),
            2);
  EXPECT_THAT(Verdicts({Timed(1, 0)}, {Timed(1, 0, {{"model_digest", "other"}})}),
              ElementsAre("missing", "unclear"));
}

TEST(ComparisonTest, LeavesOutSelectedColumnsAndWhatFollowsFromThem) {
  EXPECT_THAT(
      Verdicts({Timed(1, 0)}, {Timed(2, 0, {{"model", "n"}, {"model_digest", "e"}})}, {"model"}),
      ElementsAre("slower"));
  const auto on = [](const char* agent, const char* backend, double latency_s) {
    const bool cpu = std::string(backend) == "cpu";
    return Timed(latency_s, 0,
                 {{"agent", agent},
                  {"backend", backend},
                  {"hardware_id", std::string(agent) + backend},
                  {"threads", CountOrNull(cpu ? 8 : 0)}});
  };
  EXPECT_THAT(Verdicts({on("x", "cpu", 1), on("y", "cpu", 4)},
                       {on("y", "vulkan", 2), on("x", "vulkan", 2)}, {"backend"}),
              ElementsAre("slower", "faster"));
}

TEST(ComparisonTest, RefusesAnAmbiguousPairing) {
  const std::vector<ResultRow> unlike = {Timed(1, 0, {{"precision", "fp16"}}),
                                         Timed(1, 0, {{"precision", "bf16"}})};
  EXPECT_THAT(PairRows({Timed(1, 0)}, unlike, {{"precision"}}).status().message(),
              AllOf(HasSubstr("ambiguous: B"), HasSubstr("precision=fp16 and precision=bf16")));
}

TEST(ComparisonTest, TakesGeometricMeansAndFailsALimit) {
  const auto pair = [](const ResultRow& b) { return PairRows({Timed(1, 0)}, {b})->at(0); };
  const Pair broken = pair(RowOf({{"status", "failed"}}));
  EXPECT_DOUBLE_EQ(GeometricMean({pair(Timed(8, 0)), pair(Timed(0.5, 0)), broken})->value, 2);
  EXPECT_TRUE(FailsLimit(broken, 0.1));
  EXPECT_TRUE(FailsLimit(pair(Timed(1.11, 0.01)), 0.1));
  EXPECT_FALSE(FailsLimit(pair(Timed(1.09, 0.01)), 0.1));
  EXPECT_FALSE(FailsLimit(pair(Timed(1.11, 0.2)), 0.1));
  EXPECT_TRUE(FailsLimit(pair(RowOf({{"latency_s", 1.11}})), 0.1));
}

TEST(ComparisonTest, BlamesNoChangeForASideThatWasDisturbed) {
  const auto pair = [](double latency_s) {
    return PairRows({Timed(1, 0.01)}, {Timed(latency_s, 0.01, {{"flags", "contended"}})})->at(0);
  };
  EXPECT_EQ(pair(2).verdict, "unclear");
  EXPECT_EQ(Disturbance(pair(2)), "B was contended");
  EXPECT_FALSE(FailsLimit(pair(2), 0.05));
  EXPECT_EQ(pair(0.5).verdict, "faster") << "in spite of it";
}

TEST(ComparisonTest, ShowsWhatElseChanged) {
  const auto side = [](const char* driver, double flops, double bytes) {
    return Timed(
        1, 0, {{"driver", driver}, {"peak_gflops_per_sec", flops}, {"peak_gbytes_per_sec", bytes}});
  };
  const auto provenance = [](const ResultRow& row) {
    v1::GetResultResponse result;
    (*result.mutable_host()->mutable_facts())["governor"] =
        row.Text("driver") == "1" ? "powersave" : "performance";
    return result;
  };
  EXPECT_THAT(*OtherDifferences({{side("1", 400, 50), side("2", 300, 51)}}, provenance),
              ElementsAre("driver: 1 → 2", "peak_gflops_per_sec: 400 → 300",
                          "governor: powersave → performance"));
}

// The findings for decode on a device of 400 GFLOP/s and 50 GB/s, where a batch takes `slowdown`
// times its floors.
std::string ExplainDecode(const std::function<double(int64_t)>& slowdown) {
  const Architecture shape = FindNamedModel("gpt2")->shape;
  const Ceilings ceilings{400e9, 1e-7, {{"main", 0, 0, 50e9}}};
  std::vector<ResultRow> rows;
  for (int64_t batch = 1; batch <= 128; batch *= 2) {
    const Cost cost = CostOf(shape, Precision::kFp32, {Phase::kDecode, 1, batch, 1});
    const double latency_s = FloorsOf(cost, RoofsFor(ceilings, cost)).sum() * slowdown(batch);
    const Verdict verdict = Judge(cost, RoofsFor(ceilings, cost), latency_s);
    rows.push_back(RowOf({{"phase", "decode"},
                          {"sequence_length", 1},
                          {"new_tokens", 1},
                          {"batch_size", batch},
                          {"latency_s", latency_s},
                          {"tokens_per_sec", batch / latency_s},
                          {"peak_gflops_per_sec", 400.0},
                          {"peak_gbytes_per_sec", 50.0},
                          {"roof", std::string(verdict.roof)},
                          {"roof_fraction", verdict.roof_fraction},
                          {"bound", std::string(verdict.bound)}}));
  }
  v1::GetResultResponse result;
  *result.mutable_shape() = ToProto(shape);
  *result.mutable_ceilings() = ToProto(ceilings);
  return absl::StrJoin(Findings(ExplainRows(rows, [&](const ResultRow&) { return result; })->at(0)),
                       "\n");
}

TEST(ExplanationTest, FindsTheLimitTheCrossoverAndTheRemedy) {
  const std::string text = ExplainDecode([](int64_t) { return 1.25; });
  for (const char* words :
       {"Memory bandwidth limits 4 of 8 cases, at 80% of the roof", "Compute limits 3 of 8 cases",
        "memory gives way to compute at batch 17", "levels off from batch 16",
        "moves 496 MB, which at 50.0 GB/s cannot take less than 9.92 ms. It took 12.4 ms",
        "Scaling agrees with these verdicts: in all 7 doublings",
        "decode 1×1 +1: twice the bandwidth would give about 2.0×, twice the FLOP/s 1.0×"}) {
    EXPECT_THAT(text, HasSubstr(words));
  }
}

TEST(ExplanationTest, SaysWhenScalingDisagreesWithTheVerdict) {
  EXPECT_THAT(ExplainDecode([](int64_t batch) { return batch == 1 ? 1 : 1.9; }),
              AllOf(HasSubstr("Scaling disagrees with the verdicts in 1 of 7"),
                    HasSubstr("batch 2 took 1.9× as long as batch 1 while the floors grew 1.0×")));
}

TEST(ExplanationTest, DoesNotCallFallingThroughputLevel) {
  EXPECT_THAT(ExplainDecode([](int64_t batch) { return batch > 16 ? 1.5 : 1; }),
              HasSubstr("Throughput peaks at batch 16"));
}

TEST(ExplanationTest, OffersNoHardwareForSlowSoftware) {
  const std::string text = ExplainDecode([](int64_t) { return 4; });
  EXPECT_THAT(text, AllOf(HasSubstr("Software, not the hardware, limits all 8 cases"),
                          HasSubstr("up to 4.0×")));
  EXPECT_THAT(text, ::testing::Not(HasSubstr("twice the")));
}

TEST(ExplanationTest, BlamesTheCeilingForACaseThatBeatsItsRoof) {
  EXPECT_THAT(
      ExplainDecode([](int64_t) { return 0.5; }),
      AllOf(HasSubstr("A ceiling is wrong"), ::testing::Not(HasSubstr("cannot take less"))));
}

}  // namespace
}  // namespace ridgeline
