#include <gmock/gmock.h>

#include <deque>
#include <list>
#include <random>

#include "agent/runners/ceiling_turns.h"
#include "agent/runners/fitting.h"
#include "agent/runners/turn_taking.h"
#include "common/rpc/conversions.h"
#include "measure/statistics.h"
#include "tests/support/fake_clock.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

// What the simulated runners share: a clock, and a speed that wanders by a third.
struct Machine {
  double Slowness() {
    level = 0.99 * level + 0.04 * normal(random);
    return std::exp(level + jitter * normal(random));
  }

  FakeClock clock;
  std::mt19937 random{1};
  std::normal_distribution<double> normal;
  double level = 0;
  double jitter = 0.05;
  int awake = 0;
  std::string turns;  // Each runner's name, as it takes one.
};

struct Behaviour {
  double run_seconds = 0.01;
  int64_t peak_bytes = 1;
  // What comes in place of the first case's samples, from that round on.
  std::optional<absl::StatusOr<protocol::Event>> mishap;
  int64_t mishap_round = 2;
};

class SimulatedRunner : public RunnerChannel {
 public:
  SimulatedRunner(Machine& machine, char name, Behaviour behaviour)
      : machine_(machine), name_(name), behaviour_(std::move(behaviour)) {}
  ~SimulatedRunner() override { machine_.awake -= awake_ ? 1 : 0; }

  void Send(const protocol::Request& request) override {
    awake_ = true;
    EXPECT_EQ(++machine_.awake, 1) << "a runner that waits must be stopped";
    if (const auto* turn = std::get_if<protocol::Turn>(&request)) {
      Take(*turn);
    } else {
      events_.emplace_back(protocol::Ended{std::get<protocol::Conclude>(request).index});
    }
    events_.emplace_back(protocol::Done{});
  }

  absl::StatusOr<protocol::Event> Receive(absl::Duration timeout, std::stop_token) override {
    const absl::Duration busy = std::min(busy_, timeout);
    machine_.clock.Advance(busy);
    busy_ -= busy;
    if (busy_ > absl::ZeroDuration()) return absl::DeadlineExceededError("silent");
    absl::StatusOr<protocol::Event> event = events_.at(0);
    events_.pop_front();
    return event;
  }

  void Pause() override { machine_.awake -= std::exchange(awake_, false) ? 1 : 0; }
  void set_stall_limit(absl::Duration) override {}
  bool IsAlive() override { return true; }
  pid_t pid() const override { return name_; }

 private:
  void Take(const protocol::Turn& turn) {
    if (behaviour_.mishap && turn.index == 0 && turn.round >= behaviour_.mishap_round) {
      events_.push_back(*behaviour_.mishap);
      return;
    }
    if (turn.runs > 0) machine_.turns += name_;
    protocol::Sampled sampled{.index = turn.index,
                              .run_seconds = behaviour_.run_seconds,
                              .peak_memory_bytes = behaviour_.peak_bytes};
    for (int64_t run = 0; run < turn.runs; ++run) {
      const double seconds = behaviour_.run_seconds * machine_.Slowness();
      sampled.samples.push_back({turn.round, 1, seconds});
      sampled.wall_seconds += seconds;
    }
    sampled.cpu_seconds = 3 * sampled.wall_seconds;
    busy_ = absl::Seconds(sampled.wall_seconds);
    events_.emplace_back(sampled);
  }

  Machine& machine_;
  char name_;
  Behaviour behaviour_;
  bool awake_ = false;
  absl::Duration busy_;
  std::deque<absl::StatusOr<protocol::Event>> events_;
};

class TurnsTest : public ::testing::Test, public LeaseListener {
 protected:
  TurnsTest() {
    method_.set_target_error(0.02);
    method_.set_max_seconds(20);
    method_.set_min_runs(Sampling().min_runs);
    method_.set_timeout_seconds(600);
  }

  // The runners are a, b and so on, and their cases a1, a2 and so on.
  void Run(const std::vector<Behaviour>& behaviours, int works = 1) {
    const SystemFiles no_files("/nonexistent");
    std::list<LiveRunner> runners;
    std::list<Telemetry> telemetries;
    std::vector<Contender> contenders;
    Runners pids;
    for (const Behaviour& behaviour : behaviours) {
      const char name = static_cast<char>('a' + runners.size());
      pids.insert(name);
      Contender& contender = contenders.emplace_back(Contender{
          .runner = runners.emplace_back(
              std::make_unique<SimulatedRunner>(machine_, name, behaviour), machine_.clock),
          .telemetry = telemetries.emplace_back(no_files, std::vector{0}, pids, machine_.clock,
                                                Telemetry::Device{.kind = "cpu"}),
          .listener = *this,
          .threads = 4});
      for (int work = 1; work <= works; ++work) {
        v1::Attempt& attempt = contender.attempts.emplace_back();
        attempt.set_token(name + std::to_string(work));
        attempt.mutable_work()->set_batch_size(work);
      }
    }
    TakeTurns(contenders, {method_, machine_.clock, {}, [&] { return pids; }});
    for (const Contender& contender : contenders) {
      for (const v1::Attempt& attempt : contender.crowded_out)
        outcomes_.push_back(attempt.token() + " crowded out");
    }
  }

  std::vector<double> LogRatiosOf(const std::string& a, const std::string& b) const {
    return LogRatios(RoundMedians(SamplesOf(results_.at(a))),
                     RoundMedians(SamplesOf(results_.at(b))));
  }

  void SetActivity(const std::string&) override {}
  void SetProgress(const v1::Attempt&, double) override {}
  void Report(const v1::Attempt& attempt, v1::Result result) override {
    outcomes_.push_back(attempt.token() + " " + result.status());
    turns_before_report_.push_back(machine_.turns.size());
    results_[attempt.token()] = std::move(result);
  }

  Machine machine_;
  v1::Method method_;
  std::vector<std::string> outcomes_;
  std::vector<size_t> turns_before_report_;
  std::map<std::string, v1::Result> results_;
};

TEST_F(TurnsTest, FindFivePercentOnAMachineThatWandersByFarMore) {
  Run({{0.01}, {0.0105}});
  const Interval ends = *MedianInterval(LogRatiosOf("a1", "b1"), Confidence::k99);
  EXPECT_GT(ends.low, std::log(1.02));
  EXPECT_LT(ends.high, std::log(1.08));
  EXPECT_GT(RelativeError(Summarize(SamplesOf(results_["a1"]))), 0.03);
}

TEST_F(TurnsTest, AreShuffledAndKeepEachSidesOwnFigures) {
  method_.set_runs(60);
  Run({{.peak_bytes = 7}, {.peak_bytes = 9}}, 2);
  std::set<std::string> orders;
  for (size_t i = 0; i < machine_.turns.size(); i += 2) orders.insert(machine_.turns.substr(i, 2));
  EXPECT_THAT(orders, ElementsAre("ab", "ba"));
  EXPECT_EQ(LogRatiosOf("a2", "b2").size(), 60);
  EXPECT_EQ(results_["a1"].turn_group(), results_["b1"].turn_group());
  EXPECT_NE(results_["a1"].turn_group(), results_["a2"].turn_group());
  EXPECT_EQ(results_["a1"].peak_memory_bytes(), 7);
  EXPECT_EQ(results_["b1"].peak_memory_bytes(), 9);
  EXPECT_NEAR(results_["a1"].utilization(), 0.75, 1e-9);
}

TEST_F(TurnsTest, FinishOneWorkBeforeTheNextBegins) {
  method_.set_runs(60);
  Run({{}, {}}, 3);
  EXPECT_THAT(turns_before_report_, ElementsAre(120, 120, 240, 240, 360, 360));
}

TEST_F(TurnsTest, AreNoGroupForOneSide) {
  Run({{}});
  EXPECT_THAT(outcomes_, ElementsAre("a1 ok"));
  EXPECT_EQ(results_["a1"].turn_group(), "");
}

TEST_F(TurnsTest, CountOnlyACasesOwnTimeTowardsItsTimeout) {
  method_.set_runs(8);
  method_.set_timeout_seconds(20);
  Run({{1}, {1}, {10}});
  EXPECT_THAT(outcomes_, ElementsAre("c1 timeout", "a1 ok", "b1 ok"));
  EXPECT_EQ(results_["a1"].samples_size(), 8);
  EXPECT_LT(results_["a1"].elapsed_seconds(), 12);
}

TEST_F(TurnsTest, ChargeACrashToOneCaseOfOneSide) {
  for (const absl::StatusOr<protocol::Event>& mishap :
       {absl::StatusOr<protocol::Event>(absl::AbortedError("SEGV")),
        absl::StatusOr<protocol::Event>(protocol::Failed{Fault::kEngineLost, "device lost"})}) {
    outcomes_.clear();
    Run({{}, {.mishap = mishap}}, 2);
    EXPECT_THAT(outcomes_, UnorderedElementsAre("b1 failed", "a1 ok", "a2 ok"));
    EXPECT_TRUE(results_["b1"].crashed());
  }
}

TEST_F(TurnsTest, SkipWhatAnEngineCannotDo) {
  Run({{}, {.mishap = protocol::Ended{0, {{Fault::kUnsupported, "no"}}}, .mishap_round = 0}}, 2);
  EXPECT_THAT(outcomes_, UnorderedElementsAre("b1 skipped", "a1 ok", "a2 ok", "b2 ok"));
  EXPECT_EQ(results_["a1"].turn_group(), "");
}

TEST_F(TurnsTest, FailForMemoryOnlyACaseThatHadTheDeviceToItself) {
  const Behaviour hungry{.mishap = protocol::Ended{0, {{Fault::kOutOfMemory, "full"}}}};
  Run({{}, hungry});
  Run({hungry});
  EXPECT_THAT(outcomes_, ElementsAre("a1 ok", "b1 crowded out", "a1 failed"));
}

TEST_F(TurnsTest, ChargeNobodyWhenStopped) {
  Run({{.mishap = absl::CancelledError("")}});
  EXPECT_THAT(outcomes_, IsEmpty());
}

TEST(FittingTest, PutsEachSideInTheFirstGroupWithRoom) {
  std::vector<LeasedSetup> setups(4);
  for (size_t i = 0; i < setups.size(); ++i) {
    setups[i].pending.resize(1);
    setups[i].needed_bytes = std::array{4e9, 4e9, 2e9, 9e9}[i];
  }
  const std::vector<SetupGroup> groups = GroupsThatFit(setups, 10e9);
  ASSERT_EQ(groups.size(), 3);
  EXPECT_THAT(groups[0].setups, ElementsAre(setups.data(), &setups[2]));
  EXPECT_EQ(GroupsThatFit(setups, std::nullopt).size(), 1);
}

TEST(CeilingTurnsTest, ProbeOnlyWhatLimitsACaseAndGiveUpAfterAFailure) {
  CeilingKeeper keeper({{"main"}}, 1, [](int64_t) {
    return CeilingKeeper::ProbeRun{{{kCompute, "slow 1", 0, 50e9},
                                    {kCompute, "fast 1", 0, 90e9},
                                    {kCompute, "fast 2", 0, 100e9},
                                    {kLaunch, "", 0, 1e9},
                                    {"main", "read", 0, 10e9}}};
  });
  ASSERT_TRUE(keeper.Establish(std::nullopt, false).ok());
  FakeClock clock;
  std::vector<std::string> probed;
  CeilingTurns turns(clock, 4e9, [&](const protocol::ProbeTurn& turn) -> absl::StatusOr<double> {
    probed.push_back(turn.probe);
    return probed.size() < 4 ? absl::StatusOr<double>(probed.size()) : absl::AbortedError("SEGV");
  });
  const auto after_a_second = [&](const Work& work) {
    clock.Advance(absl::Seconds(1));
    return turns.Now(keeper, {}, CostOf({2, 1024, 16, 64, 4096, 64, 512}, Precision::kFp32, work));
  };
  EXPECT_EQ(after_a_second({Phase::kForward, 512, 1})->flops_per_second(), 2);
  EXPECT_EQ(after_a_second({Phase::kDecode, 8, 1, 1})->flops_per_second(), 0);
  EXPECT_FALSE(after_a_second({Phase::kDecode, 8, 1, 1}));
  EXPECT_FALSE(after_a_second({Phase::kDecode, 8, 1, 1}));
  EXPECT_THAT(probed, ElementsAre("fast 2", "slow 1", "read", "read"));
}

}  // namespace
}  // namespace ridgeline
