#include "coordinator/analysis/ratios.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "common/rpc/conversions.h"
#include "coordinator/analysis/changes.h"
#include "coordinator/analysis/objections.h"
#include "tests/support/rows.h"

namespace ridgeline {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Rows whose rounds swing by half, all alike.
class RatiosTest : public ::testing::Test {
 protected:
  ResultRow Measured(double latency_s, NamedCells cells, int64_t rounds = 40) {
    v1::GetResultResponse& result = results_.emplace_back();
    for (int64_t round = 0; round < rounds; ++round) {
      const double jitter = 1 + 0.002 * static_cast<double>((round * std::ssize(results_)) % 5);
      *result.add_samples() =
          ToProto(Sample{round, 1, latency_s * jitter * (1 + std::sin(round) / 2)});
    }
    return RowWith(std::move(cells), {{"result_id", std::ssize(results_)},
                                      {"status", "ok"},
                                      {"source", "ridgeline"},
                                      {"agent", "a"},
                                      {"hardware_id", "h"},
                                      {"model", "m"},
                                      {"latency_s", latency_s},
                                      {"latency_low_s", 0.8 * latency_s},
                                      {"latency_high_s", 1.2 * latency_s}});
  }

  std::vector<Pair> Compare(const Repeats& a, const Repeats& b, const Pins* pins = nullptr) {
    const auto provenance = [this](const ResultRow& row) {
      return results_.at(row.Count("result_id") - 1);
    };
    const auto rounds = [this](const v1::GetRoundsRequest& request) {
      ++fetches_;
      v1::GetRoundsResponse response;
      for (const int64_t id : request.result_ids()) {
        v1::RoundMedians& medians = *response.add_results();
        medians.set_result_id(id);
        for (const v1::Sample& sample : results_.at(id - 1).samples()) {
          medians.add_rounds(sample.round());
          medians.add_latencies_s(sample.latency_s());
        }
      }
      return response;
    };
    return PairRows(a, b, {.margin = 0.02, .provenance = {provenance, rounds}, .pins = pins})
        .value();
  }

  static absl::StatusOr<Pins> PinsOf(const std::vector<ResultRow>& rows) {
    return Pins::Fetch(
        [&](const v1::QueryResultsRequest&, const RowVisitor& visit) {
          for (const ResultRow& row : rows) EXPECT_TRUE(visit(row).ok());
          return absl::OkStatus();
        },
        {});
  }

  int fetches_ = 0;
  std::vector<v1::GetResultResponse> results_;
};

TEST_F(RatiosTest, FetchesAllRoundsAtOnceAndOnlyIfSomeAreNeeded) {
  Repeats a;
  Repeats b;
  Repeats later;
  for (int64_t batch = 1; batch <= 5; ++batch) {
    const std::string group = std::to_string(batch);
    a.push_back(Measured(1, {{"batch_size", batch}, {"turn_group", group}}));
    b.push_back(Measured(2, {{"batch_size", batch}, {"turn_group", group}}));
    later.push_back(Measured(2, {{"batch_size", batch}, {"turn_group", "later" + group}}));
  }
  Compare(a, later);
  EXPECT_EQ(fetches_, 0);
  EXPECT_TRUE(Compare(a, b).back().ratio->cancels_drift());
  EXPECT_EQ(fetches_, 1);
}

TEST_F(RatiosTest, ArePairedOnlyWithinOneGroupOfTurns) {
  const ResultRow a = Measured(1, {{"turn_group", "x"}});
  const Pair paired =
      Compare({a}, {Measured(1.05, {{"turn_group", "x"}, {"flags", "contended"}})})[0];
  EXPECT_EQ(paired.ratio->basis, Ratio::Basis::kTurns);
  EXPECT_NEAR(paired.ratio->value, 1.05, 0.005);
  EXPECT_EQ(paired.verdict, "slower");
  EXPECT_TRUE(ObjectionTo(paired, 0.03).value().sure());
  EXPECT_EQ(Compare({a}, {Measured(1, {{"turn_group", "x"}})})[0].verdict, "same");

  for (const ResultRow& b : {Measured(1.05, {{"turn_group", "y"}}), Measured(1.05, {}),
                             Measured(1.05, {{"turn_group", "x"}}, 7), a}) {
    EXPECT_EQ(Compare({a}, {b})[0].ratio->basis, Ratio::Basis::kMedians);
    EXPECT_EQ(Compare({a}, {b})[0].verdict, "unclear");
  }
}

TEST_F(RatiosTest, PoolRepeatsAndGrowSurerWithThem) {
  Repeats a;
  Repeats b;
  for (int64_t night = 0; night < 9; ++night) {
    a.push_back(Measured(1 + 0.01 * night, {{"sweep_id", night}}));
    b.push_back(Measured(1.2 * (1 + 0.01 * night), {{"sweep_id", 10 + night}}));
  }
  EXPECT_EQ(Compare({a[0]}, {b[0]})[0].verdict, "unclear");
  b.push_back(Measured(9, {{"status", "failed"}}));
  const std::vector<Pair> pairs = Compare(a, b);
  ASSERT_EQ(pairs.size(), 1);
  EXPECT_NEAR(pairs[0].ratio->value, 1.2, 1e-9);
  EXPECT_EQ(pairs[0].verdict, "slower");
  EXPECT_EQ(pairs[0].good_b.size(), 9);

  b[0] = Measured(0.2, {});
  EXPECT_EQ(Compare(a, b)[0].verdict, "unclear") << "their scatter counts";
}

TEST_F(RatiosTest, PairAcrossTheDevicesOfAClass) {
  const auto on = [&](const char* agent, const char* name, int64_t sweep, Cell each_class) {
    return Measured(1, {{"agent", agent},
                        {"hardware_id", agent},
                        {"device_name", name},
                        {"sweep_id", sweep},
                        {"each_class", std::move(each_class)}});
  };
  EXPECT_EQ(Compare({on("a", "X", 1, 1)}, {on("b", "X", 2, 1), on("c", "X", 3, 1)}).size(), 1);
  EXPECT_EQ(Compare({on("a", "X", 1, 1)}, {on("b", "Y", 2, 1)}).size(), 2);
  EXPECT_EQ(Compare({on("a", "X", 1, {})}, {on("b", "X", 2, {})}).size(), 2);
  EXPECT_THAT(
      PairRows({on("a", "X", 1, 1)}, {on("b", "X", 2, 1), on("c", "X", 2, 1)}).status().message(),
      HasSubstr("agent=b and agent=c"));
}

TEST_F(RatiosTest, CancelANightsSpeedByPins) {
  const auto pin = [&](double latency_s, const char* group, const char* precision) {
    return Measured(latency_s, {{"turn_group", group}, {"model", "pin"}, {"precision", precision}});
  };
  const Pins pins = *PinsOf({pin(5, "x", "bf16"), pin(3, "x", "fp32"), pin(6, "y", "fp32"),
                             pin(1, "z", "bf16"), pin(1, "z", "fp16")});
  const auto in = [&](double latency_s, const char* group) {
    return Measured(latency_s, {{"turn_group", group}, {"precision", "fp32"}});
  };
  const Pair pair = Compare({in(1, "x")}, {in(2.2, "y")}, &pins)[0];
  EXPECT_NEAR(pair.ratio->value, 1.1, 0.01);
  EXPECT_EQ(pair.verdict, "slower");
  EXPECT_EQ(Compare({in(1, "x")}, {in(1, "no pin")}, &pins)[0].verdict, "missing");
  EXPECT_THAT(pins.For(in(1, "z")).status().message(), HasSubstr("ambiguous"));
  EXPECT_TRUE(absl::IsFailedPrecondition(PinsOf({}).status()));
}

TEST_F(RatiosTest, AreNotTakenByPinsThatDiffer) {
  const auto pin = [&](double latency_s, const char* group, const char* digest) {
    return Measured(latency_s, {{"turn_group", group}, {"model", "pin"}, {"model_digest", digest}});
  };
  const Pins pins = *PinsOf({pin(1, "x", "small"), pin(2, "y", "large")});
  const Pair pair =
      Compare({Measured(1, {{"turn_group", "x"}})}, {Measured(2, {{"turn_group", "y"}})}, &pins)[0];
  EXPECT_EQ(ObjectionTo(pair, 0.1).value().reason,
            "missing, since the pins differ in model_digest");
}

// 60 nights with 2% noise, of which one in twenty is an outlier of 10 to 60%.
std::vector<double> Nights(std::mt19937& random, const std::map<size_t, double>& steps) {
  std::normal_distribution<double> noise(0, 0.02);
  std::vector<double> series;
  double level = 0;
  for (size_t night = 0, last_outlier = 0; night < 60; ++night) {
    if (steps.contains(night)) level += std::log(steps.at(night));
    series.push_back(level + noise(random));
    if (night <= last_outlier + 1 || random() % 20 != 0) continue;
    series.back() += std::log(1.1 + 0.01 * static_cast<double>(random() % 50));
    last_outlier = night;
  }
  return series;
}

TEST(ChangesTest, PlaceAStepWithinANightAndFindNoneInNoise) {
  std::mt19937 random(1);
  int placed = 0;
  int alarms = 0;
  for (int i = 0; i < 500; ++i) {
    const size_t night = 10 + random() % 41;
    const std::vector<Change> found = FindChanges(Nights(random, {{night, 1.05}}), 0.02);
    placed +=
        found.size() == 1 && found[0].first + 1 >= night && found[0].first <= night + 1 ? 1 : 0;
    alarms += FindChanges(Nights(random, {}), 0.02).empty() ? 0 : 1;
  }
  EXPECT_GE(placed, 450);
  EXPECT_LT(alarms, 10);
}

TEST(ChangesTest, TellAChangeThatWasMended) {
  std::mt19937 random(2);
  const std::vector<Change> found = FindChanges(Nights(random, {{20, 1.3}, {27, 1 / 1.3}}), 0.02);
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[0].first, 20);
  EXPECT_THAT(found[0].ratio, DoubleNear(1.3, 0.04));
  EXPECT_THAT(found[0].ratio_now, DoubleNear(1, 0.02));
  EXPECT_EQ(found[1].first, 27);
}

TEST(ChangesTest, AddUpToASlowdownWhichNoiseSeldomDoes) {
  std::mt19937 random(3);
  int sure = 0;
  int open_alarms = 0;
  int sure_alarms = 0;
  for (int i = 0; i < 500; ++i) {
    const Slowdown creep =
        FindSlowdown(Nights(random, {{10, 1.03}, {20, 1.03}, {30, 1.03}, {40, 1.03}, {50, 1.03}}),
                     0.02, 0.05)
            .value();
    EXPECT_GT(creep.ratio, 1.05);
    sure += creep.SurelyOver(0.05) ? 1 : 0;
    const Slowdown flat = FindSlowdown(Nights(random, {}), 0.02, 0.05).value();
    open_alarms += flat.ratio > 1.05 ? 1 : 0;
    sure_alarms += flat.SurelyOver(0.05) ? 1 : 0;
  }
  EXPECT_GE(sure, 490);
  EXPECT_LT(open_alarms, 10);
  EXPECT_LT(sure_alarms, 3);
}

TEST(ChangesTest, NeedThreeResultsAndMoreThanTheMargin) {
  EXPECT_THAT(FindChanges({0, 0, 0, 0, 0, 0, 1, 1}, 0.02), IsEmpty());
  EXPECT_THAT(FindChanges({0, 0, 0, 0.04, 0.04, 0.04}, 0.05), IsEmpty());
  const std::vector<Change> found = FindChanges({0, 0, 0, 0.04, 0.04, 0.04}, 0.02);
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].surely_before, 2);
  EXPECT_EQ(found[0].surely_after, 3);
}

}  // namespace
}  // namespace ridgeline
