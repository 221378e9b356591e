#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <gmock/gmock.h>

#include "coordinator/analysis/aggregates.h"
#include "coordinator/analysis/budget.h"
#include "coordinator/analysis/comparison.h"
#include "coordinator/analysis/prediction.h"
#include "coordinator/analysis/prices.h"
#include "coordinator/analysis/scaling.h"
#include "coordinator/analysis/setbacks.h"
#include "coordinator/import/foreign_file.h"
#include "coordinator/present/explanation_text.h"
#include "tests/support/rows.h"

namespace ridgeline {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

ResultRow Measured(const std::string& hardware, int64_t batch, double rate, NamedCells more = {}) {
  const std::string backend = more.contains("backend") ? ExactText(more["backend"]) : "cpu";
  return RowWith(std::move(more), {{"source", "ridgeline"},
                                   {"status", "ok"},
                                   {"hardware_id", hardware},
                                   {"device_id", hardware + ":" + backend},
                                   {"backend", backend},
                                   {"device_name", hardware.substr(0, 1)},
                                   {"model", "m"},
                                   {"model_digest", "d"},
                                   {"precision", "fp32"},
                                   {"batch_size", batch},
                                   {"tokens_per_sec", rate},
                                   {"latency_s", batch / rate},
                                   {"latency_mean_s", 2 * batch / rate}});
}

std::vector<std::string> Lines(const Table& table, const std::string& columns) {
  const std::vector<std::string> names = absl::StrSplit(columns, ',');
  std::vector<std::string> lines(table.rows.size());
  for (size_t i = 0; i < lines.size(); ++i) {
    lines[i] =
        absl::StrJoin(table.RowAt(i).Select(names), " ", [](std::string* out, const Cell& cell) {
          *out += cell.index() == 0   ? "-"
                  : cell.index() == 2 ? absl::StrCat(std::get<double>(cell))
                                      : ExactText(cell);
        });
  }
  return lines;
}

class QuestionsTest : public ::testing::Test {
 protected:
  void Add(const std::vector<ResultRow>& rows) {
    for (const ResultRow& row : rows) all_.Add(row);
  }

  Observations all_;
};

TEST_F(QuestionsTest, RanksOnSharedCasesAlone) {
  Add({Measured("a", 1, 10), Measured("a", 2, 40), Measured("a", 64, 9000), Measured("b", 1, 40),
       Measured("b", 2, 40), Measured("c", 7, 5)});
  EXPECT_THAT(Lines(Rank(all_, Contender::kDevice),
                    "league,rank,device_name,shared_cases,tokens_per_sec,of_best"),
              ElementsAre("1 1 b 2 40 1", "1 2 a 2 20 0.5", "2 1 c 1 5 1"));
}

TEST_F(QuestionsTest, NeverSharesACaseBetweenUnlikeModelsOfOneName) {
  Add({Measured("a", 1, 10), Measured("b", 1, 40, {{"model_digest", "other"}})});
  EXPECT_THAT(Lines(Rank(all_, Contender::kDevice), "league"), ElementsAre("1", "2"));
}

TEST_F(QuestionsTest, TakesHardwareAtItsBestAndShowsWhatItsEnergyCovers) {
  Add({Measured("a", 1, 50, {{"joules_per_token", 2.0}, {"power_scope", "cpu-package"}}),
       Measured("g", 1, 20, {{"backend", "cuda"}}), Measured("g", 1, 30, {{"backend", "vulkan"}}),
       Measured("g", 1, 80,
                {{"backend", "cuda"},
                 {"precision", "fp16"},
                 {"joules_per_token", 1.0},
                 {"power_scope", "gpu-board"}})});
  EXPECT_THAT(Lines(Rank(all_, Contender::kBestOfHardware),
                    "device_id,precision,joules_per_token,power_scope"),
              ElementsAre("g:cuda fp16 1 gpu-board", "a:cpu fp32 2 cpu-package"));
  EXPECT_THAT(Lines(Rank(all_, Contender::kDevice), "device_id"),
              ElementsAre("a:cpu", "g:vulkan", "g:cuda"));
}

TEST_F(QuestionsTest, ShowsTheSpreadOfLikeDevicesAndKeepsThreadCountsApart) {
  Add({Measured("a1", 1, 100), Measured("a2", 1, 110), Measured("a3", 1, 125),
       Measured("b", 1, 7, {{"threads", 1}}), Measured("b", 1, 9, {{"threads", 2}})});
  EXPECT_THAT(
      Lines(Aggregate(all_, {"device_name"}), "device_name,threads,devices,tokens_per_sec,spread"),
      ElementsAre("a - 3 110 0.25", "b 1 1 7 -", "b 2 1 9 -"));
}

TEST_F(QuestionsTest, TakesTheSpreadOnCommonCasesAndOneBackEnd) {
  Add({Measured("a1", 1, 100), Measured("a1", 2, 100), Measured("a2", 1, 50),
       Measured("a3", 1, 9, {{"backend", "vulkan"}})});
  EXPECT_THAT(Lines(Aggregate(all_, {"device_name"}), "backend,devices,spread"),
              ElementsAre("cpu 2 1", "vulkan 1 -"));
}

TEST_F(QuestionsTest, RanksByEnergyWithinEachLeague) {
  const auto joules = [](double each) { return NamedCells{{"joules_per_token", each}}; };
  Add({Measured("a", 1, 90, joules(3)), Measured("b", 1, 10, joules(2)),
       Measured("c", 7, 10, joules(1))});
  Table table = Rank(all_, Contender::kDevice);
  v1::SortKey key;
  key.set_column("joules_per_token");
  ASSERT_TRUE(SortTable(table, {key}).ok());
  EXPECT_THAT(Lines(table, "league,rank,device_name"), ElementsAre("1 1 b", "1 2 a", "2 1 c"));
}

TEST_F(QuestionsTest, GroupsOtherColumnsOverTheSameDevices) {
  Add({Measured("a", 1, 10), Measured("a", 2, 20), Measured("fast", 1, 1000)});
  EXPECT_THAT(
      Lines(Aggregate(all_, {"batch_size"}), "batch_size,results,shared_cases,tokens_per_sec"),
      ElementsAre("1 2 1 10", "2 1 1 20"));
}

TEST_F(QuestionsTest, SetsAnImportedMeanBesideAMean) {
  const ResultRow imported = Measured("i", 1, 10,
                                      {{"source", "study-csv"},
                                       {"flags", "mean-only"},
                                       {"hardware_id", {}},
                                       {"device_id", {}},
                                       {"latency_mean_s", 0.1},
                                       {"model_digest", {}}});
  Add({Measured("a", 1, 40), imported});
  EXPECT_THAT(Lines(Rank(all_, Contender::kDevice), "statistic,tokens_per_sec"),
              ElementsAre("mean 20", "mean 10"));
  const Table pivot = *Pivot(all_, "a:cpu");
  EXPECT_THAT(pivot.rows.at(0), ::testing::IsSupersetOf({Cell(20.0), Cell(10.0), Cell(0.5)}));
  EXPECT_DOUBLE_EQ(PairRows({Measured("a", 1, 40)}, {imported})->at(0).ratio->value, 2);
}

TEST_F(QuestionsTest, ComparesImportedMeansOfUnlikeSizesByTheirLatency) {
  const NamedCells table = {
      {"source", "llama-bench"}, {"flags", "mean-only"}, {"phase", "prefill"}};
  const auto ratio = [&](const NamedCells& a, const NamedCells& b) {
    const auto row = [&](NamedCells cells) {
      cells.insert(table.begin(), table.end());
      return Measured("i", 1, 160, cells);
    };
    return PairRows({row(a)}, {row(b)}, {{"sequence_length"}})->at(0).ratio->value;
  };
  EXPECT_DOUBLE_EQ(ratio({{"sequence_length", 16}, {"latency_mean_s", 0.1}},
                         {{"sequence_length", 128}, {"latency_mean_s", 0.8}}),
                   8);
  EXPECT_DOUBLE_EQ(ratio({{"sequence_length", 16}, {"latency_mean_s", 0.1}},
                         {{"sequence_length", 64}, {"latency_mean_s", {}}}),
                   4);
}

TEST_F(QuestionsTest, NeverPoolsUnlikeModelsInAGroupOfTheirName) {
  Add({Measured("a", 1, 10), Measured("a", 1, 40, {{"model_digest", "other"}})});
  EXPECT_THAT(Lines(Aggregate(all_, {"model"}), "model,model_digest,tokens_per_sec"),
              ElementsAre("m d 10", "m other 40"));
}

TEST_F(QuestionsTest, PivotsOverABaseline) {
  Add({Measured("a", 1, 10), Measured("a", 2, 30), Measured("b", 1, 40)});
  EXPECT_THAT(Lines(*Pivot(all_, "B:"), "batch_size,a:cpu,a:cpu speedup,b:cpu"),
              ElementsAre("1 10 0.25 40", "2 30 - -"));
  EXPECT_THAT(Pivot(all_, "cpu").status().message(), HasSubstr("fits 2 devices"));
}

TEST_F(QuestionsTest, NeverTakesAnUnknownStatisticToKeepABudget) {
  const auto p99 = [](double seconds) { return NamedCells{{"latency_p99_s", seconds}}; };
  const Table table =
      LargestLoads({Measured("a", 1, 999, p99(0.05)), Measured("a", 2, 999, p99(0.1)),
                    Measured("a", 4, 999), Measured("b", 1, 999), Measured("c", 1, 999, p99(0.11))},
                   *ParseBudget("p99=100ms"));
  EXPECT_THAT(Lines(table, "within_budget,batch_size,unknown_batches"),
              ElementsAre("yes 2 4", "unknown - 1", "no - -"));
  EXPECT_FALSE(ParseBudget("100").ok() || ParseBudget("p42=1s").ok());
}

TEST_F(QuestionsTest, KeepsABudgetOnlyWithEveryLimitNoFailureAndASteadyQueue) {
  const auto load = [&](const char* device, double rate, double ttft, NamedCells more = {}) {
    more.insert({{"phase", "serve"},
                 {"request_rate", rate},
                 {"ttft_p99_s", ttft},
                 {"tpot_p99_s", 0.01 * rate}});
    return Measured(device, 8, 999, more);
  };
  const Table table =
      LargestLoads({load("a", 1, 0.1), load("a", 2, 0.6), load("b", 4, 0.1), load("b", 6, 0.1),
                    load("c", 1, 0.1, {{"failed_requests", int64_t{1}}}),
                    load("d", 1, 0.1, {{"flags", "overloaded"}}), Measured("e", 1, 999)},
                   *ParseBudget("ttft_p99=500ms, tpot_p99=50ms"));
  EXPECT_THAT(Lines(table, "within_budget,request_rate"),
              ElementsAre("yes 1", "yes 4", "no -", "no -"));
}

ResultRow Served(int64_t sweep, int64_t users, NamedCells more = {}) {
  more.insert({{"phase", "serve"},
               {"sweep_id", sweep},
               {"result_id", 100 * sweep + users},
               {"samples", int64_t{200}},
               {"flags", {}},
               {"ttft_s", 0.1}});
  return Measured("a", users, 100, more);
}

const NamedCells kFailure = {{"status", "failed"}, {"model_digest", {}}, {"precision", {}}};

TEST_F(QuestionsTest, AnswersABudgetByTheNewestResults) {
  const auto answer = [](const std::vector<ResultRow>& rows) {
    return Lines(LargestLoads(rows, *ParseBudget("ttft=1s")),
                 "within_budget,batch_size,budget_note");
  };
  EXPECT_THAT(answer({Served(1, 8), Served(2, 8, kFailure)}), ElementsAre("no - failed"));
  EXPECT_THAT(answer({Served(2, 8), Served(1, 8, kFailure)}), ElementsAre("yes 8 -"));
  EXPECT_THAT(answer({Served(1, 8), Served(1, 16, kFailure)}), ElementsAre("yes 8 -"));
  EXPECT_THAT(answer({Served(1, 16), Served(2, 8, {{"ttft_s", 3.0}})}),
              ElementsAre("no - too slow"));
  EXPECT_THAT(answer({Served(1, 8, kFailure)}), ElementsAre("no - failed"));
  EXPECT_THAT(answer({Served(1, 8, {{"ttft_s", {}}, {"flags", "buffered"}})}),
              ElementsAre("unknown - buffered"));
  EXPECT_THAT(answer({Served(1, 8, {{"flags", "too-short"}})}),
              ElementsAre("unknown - too short a run"));
  EXPECT_THAT(
      answer({Served(
          1, 8, {{"flags", "queue-untimed"}, {"request_rate", 7.0}, {"latency_mean_s", 1.0}})}),
      ElementsAre("unknown - untimed queue"));
}

TEST_F(QuestionsTest, RanksNoResultThatFailedSinceOrLostItsRequests) {
  const Setbacks setbacks({Served(2, 8, kFailure)});
  Add({setbacks.Marked(Served(1, 8)),
       Served(1, 8, {{"device_name", "b"}, {"failed_requests", int64_t{200}}}),
       setbacks.Marked(Served(1, 8, {{"device_name", "c"}, {"flags", "speculative"}}))});
  EXPECT_THAT(
      Lines(Rank(all_, Contender::kBestOfHardware), "rank,device_name,tokens_per_sec,flags"),
      ElementsAre("1 c 100 speculative", "- a - failed-since", "- b - failed-requests"));
}

TEST_F(QuestionsTest, NeverScalesAServersThroughputByItsLatencies) {
  Add({Served(1, 8), Served(1, 8,
                            {{"source", "vllm-bench"},
                             {"device_name", "i"},
                             {"device_id", {}},
                             {"hardware_id", {}},
                             {"model_digest", {}}})});
  EXPECT_THAT(Lines(Rank(all_, Contender::kDevice), "statistic,tokens_per_sec"),
              ElementsAre("mean 100", "mean 100"));
}

TEST_F(QuestionsTest, TakesEachModelAtItsBestAndSaysWhichThatIs) {
  Add({Measured("a", 1, 10), Measured("a", 1, 40, {{"draft", "small"}}),
       Measured("a", 1, 90, {{"model", "n"}, {"precision", "int8"}}),
       Measured("a", 1, 20, {{"model", "n"}})});
  EXPECT_THAT(Lines(Rank(all_, Contender::kBestOfHardware), "precision,draft,tokens_per_sec"),
              ElementsAre("fp32,int8 none,small 60"));
}

TEST(PricesTest, CountsEveryCardAndTheWiderScopeOfPowerAndOnlyOutput) {
  const Prices prices = {{"*90*", 0.36}, {"box", 0, 1, 360}, {"bare", 0, 1}};
  const auto cost = [&](NamedCells cells) {
    const auto [figure, note] =
        CostingOf(RowWith(std::move(cells),
                          {{"status", "ok"}, {"phase", "decode"}, {"tokens_per_sec", 10.0}}),
                  prices);
    return (figure.index() == 0 ? "-" : absl::StrCat(std::get<double>(figure))) + " " +
           ExactText(note);
  };
  EXPECT_EQ(cost({{"device_name", "Card 90, Card 90"}, {"flags", "several-gpus"}}), "20 ");
  EXPECT_EQ(cost({{"device_name", "Card 90, Card 10"}, {"flags", "several-gpus"}}), "- no price");
  EXPECT_EQ(cost({{"device_name", "Card 90"}, {"flags", "several-gpus"}}), "- several GPUs");
  EXPECT_EQ(cost({{"device_name", "Card 90"}, {"phase", "train"}}), "- no output tokens");
  EXPECT_EQ(cost({{"device_name", "Card 90"}, {"failed_requests", int64_t{5}}}),
            "- failed requests");
  const auto measured = [&](const char* name) {
    return cost(
        {{"device_name", name}, {"joules_per_token", 18.0}, {"power_scope", "cpu-package"}});
  };
  EXPECT_EQ(measured("box"), "10 ");
  EXPECT_EQ(measured("bare"), "5 power of the cpu-package only");
}

// The study's grid on a made-up device, whose timings are off by up to 4%.
ScalingStudy StudyOfDevice(const std::function<double(const Architecture&, const Cost&)>& seconds) {
  std::string text = "model,sequence_length,batch_size,latency_s\n";
  for (const char* model : {"gpt2-small", "gpt2-medium"}) {
    const Architecture& shape = FindNamedModel(model)->shape;
    for (int i = 0; i < 20; ++i) {
      const Work c{Phase::kForward, 16 << i / 4, 1 << i % 4};
      absl::StrAppendFormat(
          &text, "%s,%d,%d,%f\n", model, c.sequence_length, c.batch_size,
          seconds(shape, CostOf(shape, Precision::kFp32, c)) * (0.96 + 0.04 * (i % 3)));
    }
  }
  const ForeignFile file = *ReadForeignFile(text, "f", {});
  std::vector<ResultRow> rows;
  rows.reserve(file.rows.size());
  for (const ForeignRow& row : file.rows) rows.push_back(RowWith(row.cells));
  return StudyScaling(rows).at(0);
}

TEST(ScalingTest, TellsComputeFromMemoryFromNeither) {
  const ScalingStudy compute = StudyOfDevice(
      [](const Architecture&, const Cost& cost) { return std::max(cost.flops() / 2e11, 0.1); });
  EXPECT_EQ(compute.fits, "compute");
  for (const ScalingSeries& series : compute.series)
    EXPECT_NEAR(*series.plateau->gflops_per_sec, 200, 6);
  EXPECT_THAT(Findings(compute), Contains(HasSubstr("not record which device")));
  EXPECT_EQ(StudyOfDevice([](const Architecture& shape, const Cost&) {
              return 4 * MatrixWeights(shape) / 2e10;
            }).fits,
            "memory");
  EXPECT_EQ(
      StudyOfDevice([](const Architecture&, const Cost& cost) { return cost.bytes() / 2e10; }).fits,
      "memory");
  EXPECT_EQ(StudyOfDevice([](const Architecture&, const Cost&) { return 0.05; }).fits, "");
}

TEST(PredictionTest, FollowsTheNearestCasesAndIsLessSureFarFromThem) {
  const Ceilings ceilings{2e11, 1e-6, {{"main", 0, 0, 4e10}}};
  const auto model_case = [](const char* model, Phase phase, int64_t batch) {
    return ModelCase{{FindNamedModel(model)->shape, Precision::kFp32},
                     {phase, 32, batch, TraitsOf(phase).makes_tokens ? 8 : 0}};
  };
  // Its software reaches half of the roof at small batches, and most of it at large ones.
  const auto truth = [&](const ModelCase& one) {
    return FloorsOf(one.cost(), {2e11, 4e10, 1e-6}).sum() * (1.1 + 1.0 / one.work.batch_size);
  };
  std::vector<MeasuredCase> evidence;
  for (const int64_t batch : {1, 2, 4, 8, 16})
    evidence.push_back({model_case("gpt2", Phase::kForward, batch),
                        truth(model_case("gpt2", Phase::kForward, batch))});
  for (const int64_t batch : {1, 6, 16}) {
    const ModelCase target = model_case("gpt2-medium", Phase::kForward, batch);
    EXPECT_NEAR(PredictFromCases(target, ceilings, evidence).latency_s / truth(target), 1, 0.05)
        << batch;
  }
  const auto width = [&](Phase phase) {
    const Interval interval =
        PredictFromCases(model_case("gpt2", phase, 4), ceilings, evidence).interval;
    return interval.high / interval.low;
  };
  EXPECT_GT(width(Phase::kDecode), 1.2 * width(Phase::kForward));
}

}  // namespace
}  // namespace ridgeline
