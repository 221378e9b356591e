#include "coordinator/experiments/experiments.h"

#include <absl/strings/str_join.h>
#include <gmock/gmock.h>

#include "common/rpc/conversions.h"
#include "tests/support/rows.h"

namespace ridgeline {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class ExperimentsTest : public ::testing::Test {
 protected:
  void Add(double latency, NamedCells cells) {
    cells.insert({{"latency_s", latency}, {"result_id", int64_t{std::ssize(rows_)}}});
    rows_.push_back(RowWith(cells, defaults_));
  }

  std::vector<Experiment> Found() {
    return *FindExperiments(rows_, {[](const ResultRow& row) {
                              v1::GetResultResponse details;
                              *details.mutable_shape() =
                                  ToProto(Architecture{row.Text("model") == "half" ? 6 : 12, 768,
                                                       12, 64, 3072, 50257, 1024});
                              return details;
                            }});
  }

  // The findings of the only experiment, which must be of that kind.
  std::string Findings(std::string_view kind) {
    const std::vector<Experiment> found = Found();
    if (found.size() != 1 || found[0].kind != kind) return "not that experiment alone";
    return absl::StrJoin(found[0].findings, " ");
  }

  NamedCells defaults_ = {{"source", "ridgeline"}, {"sweep_id", 1},       {"device_id", "a"},
                          {"backend", "cpu"},      {"workload", "gpt2"},  {"model", "gpt2-small"},
                          {"phase", "forward"},    {"precision", "fp32"}, {"kernels", "tuned"},
                          {"threads", 2},          {"batch_size", 1},     {"sequence_length", 128}};
  std::vector<ResultRow> rows_;
};

TEST_F(ExperimentsTest, NamesTheFirstSparsityThatPaysAndItsPrice) {
  Add(1, {{"perplexity", 30.0}});
  Add(0.5, {{"sparsity", "95%"}, {"perplexity", 9000.0}});
  Add(2, {{"sparsity", "2:4"}, {"perplexity", 90.0}});
  Add(0.8, {{"sparsity", "80%"}, {"perplexity", 4000.0}});
  EXPECT_THAT(Findings("sparsity"),
              HasSubstr("at 80%: 1.25× as fast, with perplexity 4000 for 30.0."));
}

TEST_F(ExperimentsTest, NamesTheBatchAtWhichADraftStopsPaying) {
  for (const auto& [batch, latency] : {std::pair(1, 0.5), {4, 1.25}}) {
    Add(1, {{"batch_size", batch}, {"phase", "generate"}});
    Add(latency, {{"batch_size", batch},
                  {"phase", "generate"},
                  {"draft", "d"},
                  {"draft_tokens", 4},
                  {"acceptance", 0.6 / batch}});
  }
  EXPECT_THAT(Findings("speculation"), AllOf(HasSubstr("2.00× as fast (60% accepted)"),
                                             HasSubstr("stops paying at batch 4")));
}

TEST_F(ExperimentsTest, NamesThePowerLimitWithTheFewestJoules) {
  Add(1, {{"joules_per_token", 4.0}});
  Add(3, {{"power_limit_w", 100}, {"joules_per_token", 3.5}});
  Add(1.25, {{"power_limit_w", 200}, {"joules_per_token", 3.0}});
  EXPECT_THAT(Findings("power-limit"),
              HasSubstr("3.00, at 200 W: 75% of those at its own limit, and 0.8"));
}

TEST_F(ExperimentsTest, NeverSetsRowsOfTwoSweepsOrDevicesSideBySide) {
  Add(1, {});
  Add(2, {{"kernels", "plain"}, {"sweep_id", 2}});
  Add(2, {{"kernels", "plain"}, {"device_id", "b"}});
  Add(2, {{"kernels", "plain"}, {"threads", 1}});
  EXPECT_THAT(Found(), ::testing::IsEmpty());
}

TEST_F(ExperimentsTest, FusionIsTheGeometricMeanOfTheNewestSweep) {
  for (const int sweep : {1, 2}) {
    defaults_["sweep_id"] = sweep;
    Add(1, {});
    Add(sweep, {{"kernels", "plain"}});
    Add(8, {{"kernels", "plain"}, {"batch_size", 2}});
    Add(1, {{"batch_size", 2}});
  }
  EXPECT_THAT(Findings("fusion"), AllOf(HasSubstr("are 4.00× as fast as plain"),
                                        HasSubstr("8.00× as fast in forward 128×2")));
}

TEST_F(ExperimentsTest, PrecisionsStandBesideTheWidest) {
  Add(1, {{"precision", "int8"}, {"quantization", "group=32"}, {"logit_error", 0.05}});
  Add(3, {});
  EXPECT_THAT(Findings("precision"), HasSubstr("Beside fp32, int8 is 3.00× as fast"));
}

TEST_F(ExperimentsTest, PricesAPrecisionByItsPerplexityAndNotItsKernelsError) {
  Add(2, {{"precision", "q8_0"}, {"logit_error", 0.026}, {"perplexity", 25.0}});
  Add(1, {{"precision", "q4_0"}, {"logit_error", 0.028}, {"perplexity", 28.3}});
  Add(1, {{"precision", "q4_k_m"}, {"logit_error", 0.027}});
  EXPECT_THAT(Findings("precision"),
              AllOf(HasSubstr("Its perplexity is 28.3 for 25.0."),
                    HasSubstr("Its quality was not measured"), ::testing::Not(HasSubstr("error"))));
}

TEST_F(ExperimentsTest, SaysWhereMoreCoresStopHelping) {
  Add(4, {{"threads", 1}});
  Add(2.1, {{"threads", 2}});
  Add(2, {{"threads", 8}});
  EXPECT_THAT(Findings("cores"),
              AllOf(HasSubstr("8 threads are 2.00× as fast as 1, which is 25% of perfect scaling"),
                    HasSubstr("Beyond 2 threads")));
}

TEST_F(ExperimentsTest, BatchingGivesTheKvCachesShareOfTheBytes) {
  for (const auto& [batch, latency] : {std::pair(1, 1), {64, 8}}) {
    Add(latency, {{"phase", "decode"},
                  {"sequence_length", 992},
                  {"new_tokens", 16},
                  {"batch_size", batch},
                  {"bytes", 494e6 + batch * 75e6}});
  }
  // 74 MB a sequence, beside 494 MB of weights and about 1 MB a sequence of activations.
  EXPECT_THAT(Findings("batching"),
              AllOf(HasSubstr("8.00× the throughput"), HasSubstr("from 13% to 89%")));
}

TEST_F(ExperimentsTest, NamesWhatWasPruned) {
  Add(2, {{"model", "half"}, {"flops", 65.0}, {"bytes", 7.0}});
  Add(3, {{"flops", 100.0}, {"bytes", 10.0}});
  EXPECT_THAT(Findings("pruning"), AllOf(HasSubstr("half, with 6 of 12 layers, is 1.50× as fast"),
                                         HasSubstr("65% of the FLOPs, 70% of the bytes")));
}

TEST_F(ExperimentsTest, SaysWhereMoreWarpsStopHelpingAndWhatTilingBuys) {
  defaults_["workload"] = "matmul";
  defaults_["threads"] = Cell();
  for (const auto& [warps, rate] : {std::pair(1, 1.0), {4, 3.8}, {32, 4.0}, {0, 100.0}}) {
    Add(1 / rate, {{"kernels", "naive"}, {"warps", warps}, {"gflops_per_sec", rate}});
    Add(0.2 / rate, {{"kernels", "tiled"}, {"warps", warps}, {"gflops_per_sec", 5 * rate}});
  }
  EXPECT_THAT(Findings("latency-hiding"),
              AllOf(HasSubstr("naive kernel gains under 10% beyond 4 warps, where it is 3.80×"),
                    HasSubstr("5.00× on the whole device (500 GFLOP/s)")));
}

TEST_F(ExperimentsTest, SetsCountersBesideTheModelledBytes) {
  Add(1, {{"cycles", 2e9}, {"instructions", 5e9}, {"cache_misses", 1e7}, {"bytes", 5e8}});
  EXPECT_THAT(Findings("counters"),
              AllOf(HasSubstr("2.50 instructions a cycle"),
                    HasSubstr("640 MB of last-level misses for 500 MB modelled")));
}

}  // namespace
}  // namespace ridgeline
