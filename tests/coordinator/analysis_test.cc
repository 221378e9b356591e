#include <absl/strings/str_join.h>
#include <gmock/gmock.h>

#include "common/rpc/conversions.h"
#include "common/text/spelling.h"
#include "coordinator/analysis/differences.h"
#include "coordinator/analysis/objections.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/analysis/typical_ceilings.h"
#include "coordinator/present/explanation_text.h"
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

std::string_view AgainstLimit(const Pair& pair, double limit) {
  const std::optional<Objection> objection = ObjectionTo(pair, limit);
  return !objection ? "passes" : objection->sure() ? "fails" : "open";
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
                    {.provenance = {[&](const ResultRow&) { return result; }}})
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
  EXPECT_EQ(AgainstLimit(broken, 0.1), "fails");
  EXPECT_EQ(AgainstLimit(pair(Timed(1.12, 0.01)), 0.1), "fails");
  EXPECT_EQ(AgainstLimit(pair(Timed(1.1, 0.01)), 0.1), "passes");
  EXPECT_EQ(AgainstLimit(pair(Timed(1.11, 0.02)), 0.1), "open");
  EXPECT_EQ(AgainstLimit(pair(Timed(1.11, 0.2)), 0.1), "open");
  EXPECT_EQ(AgainstLimit(pair(RowOf({{"latency_s", 1.11}})), 0.1), "open") << "too few runs";
  EXPECT_EQ(AgainstLimit(pair(RowOf({})), 0.1), "fails") << "it has no figure";
}

TEST(ComparisonTest, CallsACaseBrokenByItsFailedRequestsOrItsNewestResult) {
  const ResultRow good = Timed(1, 0.01, {{"measured_at", "2"}});
  const auto failed = [](const char* time) {
    return RowOf({{"status", "failed"}, {"measured_at", time}});
  };
  EXPECT_THAT(Verdicts({good}, {Timed(0.5, 0.01, {{"failed_requests", 1}})}),
              ElementsAre("broken"));
  EXPECT_THAT(Verdicts({good}, {failed("3"), good, failed("1")}), ElementsAre("broken"));
  EXPECT_THAT(Verdicts({good, failed("3")}, {good, failed("1")}), ElementsAre("same"));
}

TEST(HistoryTest, ObjectsToACaseThatWasGoodAndWhoseNewestResultIsNot) {
  const ResultRow good = Timed(1, 0, {{"measured_at", "2"}, {"precision", Cell()}});
  const auto objections = [&](const char* status, const char* time, const char* model = "m") {
    const ResultRow newest = RowOf(
        {{"status", status}, {"measured_at", time}, {"model", model}, {"model_digest", Cell()}});
    return ObjectionsToNewest({good, newest}, {good});
  };
  EXPECT_TRUE(objections("timeout", "3").at(0).sure());
  EXPECT_FALSE(objections("cancelled", "3").at(0).sure());
  EXPECT_TRUE(objections("failed", "1").empty());
  EXPECT_TRUE(objections("skipped", "3", "never good").empty());
}

TEST(ComparisonTest, BlamesNoChangeForASideThatWasDisturbed) {
  const auto pair = [](double latency_s) {
    return PairRows({Timed(1, 0.01)}, {Timed(latency_s, 0.01, {{"flags", "contended"}})})->at(0);
  };
  EXPECT_EQ(pair(2).verdict, "unclear");
  EXPECT_EQ(Disturbance(pair(2)), "B was contended");
  EXPECT_EQ(AgainstLimit(pair(2), 0.05), "open");
  EXPECT_EQ(pair(0.5).verdict, "faster") << "in spite of it";
}

TEST(ComparisonTest, ShowsWhatElseChanged) {
  const auto side = [](const char* driver, double flops, double bytes) {
    return Timed(1, 0,
                 {{"driver", driver},
                  {"roof_fraction", 0.9},
                  {"peak_gflops_per_sec", flops},
                  {"peak_gbytes_per_sec", bytes}});
  };
  const auto provenance = [](const ResultRow& row) {
    v1::GetResultResponse result;
    (*result.mutable_host()->mutable_facts())["governor"] =
        row.Text("driver") == "1" ? "powersave" : "performance";
    return result;
  };
  EXPECT_THAT(*OtherDifferences({{side("1", 400, 50), side("2", 300, 51)}}, {provenance}),
              ElementsAre("driver: 1 → 2", "peak_gflops_per_sec: 400 → 300",
                          "governor: powersave → performance"));
}

// The findings for decode on a device of 400 GFLOP/s and 50 GB/s, where a batch takes `slowdown`
// times its floors.
std::string ExplainDecode(const std::function<double(int64_t)>& slowdown, const char* flags = "") {
  const Architecture shape = FindNamedModel("gpt2")->shape;
  const Ceilings ceilings{400e9, 1e-7, {{"main", 0, 0, 50e9}}};
  std::vector<ResultRow> rows;
  for (int64_t batch = 1; batch <= 128; batch *= 2) {
    const Cost cost = CostOf(shape, Precision::kFp32, {Phase::kDecode, 1, batch, 1});
    const double latency_s = FloorsOf(cost, RoofsFor(ceilings, cost)).sum() * slowdown(batch);
    const Verdict verdict = Judge(cost, RoofsFor(ceilings, cost), latency_s);
    rows.push_back(RowOf({{"phase", "decode"},
                          {"flags", flags},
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
  return absl::StrJoin(
      Findings(ExplainRows(rows, {[&](const ResultRow&) { return result; }})->at(0)), "\n");
}

TEST(ExplanationTest, FindsTheLimitTheCrossoverAndTheRemedy) {
  const std::string text = ExplainDecode([](int64_t) { return 1.25; });
  for (const char* words :
       {"Memory bandwidth limits 4 of 8 cases, at 80% of the roof", "Compute limits 3 of 8 cases",
        "memory gives way to compute at batch 17", "levels off from batch 16",
        "moves 496 MB, which at 50.0 GB/s cannot take less than 9.92 ms. It took 12.4 ms",
        "Scaling agrees with these verdicts: in all 7 doublings",
        "decode 1×1 +1: twice the bandwidth would give about 2.0×, perfect software 1.2×."}) {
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

TEST(ExplanationTest, GivesEachFlagItsOwnCause) {
  const auto flagged = [](const char* flags) {
    return ExplainDecode([](int64_t) { return 4; }, flags);
  };
  EXPECT_THAT(flagged("missing-instructions"),
              AllOf(HasSubstr("8 missing-instructions (that build of the engine lacks"),
                    ::testing::Not(HasSubstr("other processes"))));
  EXPECT_THAT(flagged("contended,new"),
              AllOf(HasSubstr("8 contended (other processes"), ::testing::EndsWith(", 8 new.")));
}

TEST(ExplanationTest, NamesEachCauseOfFailureOnce) {
  const auto ended = [](const char* status, const char* error) {
    return RowOf({{"status", status}, {"error", error}});
  };
  EXPECT_THAT(
      FailureFindings({ended("skipped", "no tf32"), Timed(1, 0), ended("failed", "fire\nlog"),
                       ended("failed", "fire\nmore"), ended("timeout", "\x1b")}),
      ElementsAre(::testing::EndsWith("failed, like 1 more: fire"),
                  ::testing::EndsWith("timed out: \\x1b"),
                  ::testing::EndsWith("was skipped: no tf32")));
}

TEST(SpellingTest, SuggestsOnlyWhatIsNear) {
  std::vector<std::string_view> names = {"batch_sizes", "decode", "serve", "fp32", "json"};
  for (const NamedModel& named : NamedModels()) names.push_back(named.name);
  for (const char* word : {"gpt-oss-20b", "gpt-j", "llama-3.1-70b", "qwen3-8b", "gemma-2b", "fp8",
                           "fp64", "decimal", "session", "x", ""})
    EXPECT_THAT(SuggestSpelling(word, names), ::testing::StartsWith("the choices are")) << word;
  for (const auto& [word, meant] : {std::pair("gpt2-smal", "gpt2-small"),
                                    {"Llama3.1-8B", "llama-3.1-8b"},
                                    {"batchsize", "batch_sizes"},
                                    {"fp23", "fp32"},
                                    {"jsno", "json"},
                                    {"dec", "decode"}})
    EXPECT_THAT(SuggestSpelling(word, names), HasSubstr("mean '" + std::string(meant) + "'?"));
}

}  // namespace
}  // namespace ridgeline
