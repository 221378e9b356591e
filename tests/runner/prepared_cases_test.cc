#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "measure/stopping_rule.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/phases.h"
#include "runner/sdk/turns.h"
#include "tests/support/fake_meter.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;

// A machine on which every pass takes a second, and nothing else takes any time.
class FakeMachine : public FakeMeter, public Model {
 public:
  std::optional<int64_t> PeakMemoryBytes() override { return 1000 * live_batches; }

  std::unique_ptr<Batch> NewBatch(const Work& c) override {
    if (c.batch_size == kTooLarge) throw std::bad_alloc();
    return std::make_unique<FakeBatch>(*this);
  }

  static constexpr int64_t kTooLarge = 13;
  int64_t live_batches = 0;

 private:
  class FakeBatch : public Batch {
   public:
    explicit FakeBatch(FakeMachine& machine) : machine_(machine) { ++machine_.live_batches; }
    ~FakeBatch() override { --machine_.live_batches; }
    void SetTokens(int64_t, std::span<const Token>) override {}
    void Extend(int64_t) override { ++queued_; }
    void ChooseTokens() override {}
    std::vector<Token> ExtendAndChoose(int64_t) override { return {}; }
    void Rewind(int64_t) override {}
    std::vector<Token> ReadTokens(int64_t, int64_t) override { return {}; }
    std::vector<float> ReadLogits(int64_t, int64_t) override { return {}; }
    void TraceInto(std::vector<Span>* spans) override {
      if (spans != nullptr) spans->push_back({Operator::kHead, machine_.now, 1});
    }
    // As on a GPU, the time shows only here.
    void Synchronize() override { machine_.now += std::exchange(queued_, 0); }

   private:
    FakeMachine& machine_;
    int queued_ = 0;
  };
};

// Each phase's real trial, with a gate that gives a set figure.
class TrialsOn : public Workload {
 public:
  TrialsOn(Model& model, std::vector<Work> cases, double logit_error)
      : model_(model), cases_(std::move(cases)), logit_error_(logit_error) {}

  size_t size() const override { return cases_.size(); }
  void Check(size_t, Evidence& evidence) override {
    evidence.logit_error = logit_error_;
    CheckLogitError(logit_error_, Precision::kFp32);
  }
  std::unique_ptr<Runnable> Start(size_t index) override {
    return std::make_unique<Trial>(model_, cases_[index], std::vector<Token>());
  }

 private:
  Model& model_;
  std::vector<Work> cases_;
  double logit_error_;
};

class PreparedCasesTest : public ::testing::Test {
 protected:
  // Gives each case its turns, and then ends it.
  void Measure(const std::vector<Work>& works, const Sampling& sampling,
               protocol::Conclude ending = {}) {
    TrialsOn workload(machine_, works, logit_error_);
    PreparedCases cases(
        sampling, {workload, machine_, [this](const protocol::Event& event) { Record(event); }});
    for (; ending.index < works.size(); ++ending.index) {
      StoppingRule rule(sampling);
      while (const auto sampled = cases.TakeTurn(
                 {ending.index, rule.rounds(), rule.RunsInNextRound(1), /*renews=*/true})) {
        Record(*sampled);
        if (!sampled->samples.empty()) rule.AddRound(sampled->samples, 1);
        if (!rule.Done()) continue;
        cases.Conclude(ending);
        break;
      }
    }
  }

  void Record(const protocol::Event& event) {
    if (const auto* ended = std::get_if<protocol::Ended>(&event)) endings_[ended->index] = *ended;
    if (const auto* window = std::get_if<protocol::WindowClosed>(&event))
      windows_.push_back(*window);
    if (const auto* sampled = std::get_if<protocol::Sampled>(&event)) {
      EXPECT_EQ(sampled->peak_memory_bytes.value_or(1000), 1000) << "one case's buffers at a time";
      for (const Sample& sample : sampled->samples) samples_[sampled->index].push_back(sample);
    }
  }

  FakeMachine machine_;
  double logit_error_ = 1e-6;
  std::vector<protocol::WindowClosed> windows_;
  std::map<size_t, std::vector<Sample>> samples_;
  std::map<size_t, protocol::Ended> endings_;
};

TEST_F(PreparedCasesTest, WarmsEachCaseUpOnceAndThenTakesExactlyTheFixedRuns) {
  Measure({{Phase::kForward, 4, 1}, {Phase::kForward, 4, 2}}, {.warmup = 5, .runs = 23});
  EXPECT_EQ(samples_[0].size(), 23);
  EXPECT_EQ(samples_[1].back().round, 9);
  EXPECT_EQ(machine_.now, 2 * (5 + 23));
}

TEST_F(PreparedCasesTest, TimesWhatEachPhaseDefines) {
  Measure({{Phase::kForward, 4, 1},
           {Phase::kPrefill, 4, 1},
           {Phase::kDecode, 4, 1, 8},
           {Phase::kGenerate, 4, 1, 8},
           {Phase::kPrefill, 4, 1, 0, 20}},
          {.warmup = 0, .runs = 1});
  EXPECT_EQ(samples_[0].at(0).latency_s, 1);
  EXPECT_EQ(samples_[1].at(0).latency_s, 1);
  EXPECT_EQ(samples_[2].at(0).latency_s, 1) << "the mean step, without the prefill";
  EXPECT_EQ(samples_[3].at(0).latency_s, 8) << "the prefill and seven steps";
  EXPECT_EQ(samples_[4].at(0).latency_s, 1) << "without filling the cache";
}

TEST_F(PreparedCasesTest, LetsADeviceSettleBeforeItIsTimed) {
  TrialsOn workload(machine_, {{Phase::kForward, 4, 1}}, 0);
  PreparedCases cases({.warmup = 0}, {workload, machine_, [](const auto&) {}});
  EXPECT_EQ(cases.TakeTurn({.runs = 1, .settle_seconds = 2.5})->samples.size(), 1);
  EXPECT_EQ(machine_.now, 3 + 1);
}

TEST_F(PreparedCasesTest, OneFailedCaseLeavesTheOthers) {
  Measure({{Phase::kForward, 4, FakeMachine::kTooLarge}, {Phase::kForward, 4, 1}}, {.runs = 2});
  EXPECT_EQ(endings_.at(0).failure->fault, Fault::kOutOfMemory);
  EXPECT_FALSE(endings_.at(1).failure);
  EXPECT_EQ(samples_.size(), 1);
}

TEST_F(PreparedCasesTest, TimesNothingPastTheGatesTolerance) {
  for (const double error : {1.01e-4, std::nan("")}) {
    logit_error_ = error;
    Measure({{Phase::kForward, 4, 1}}, {});
    EXPECT_THAT(endings_.at(0).failure->message, ::testing::HasSubstr("correctness gate failed"));
  }
  EXPECT_EQ(machine_.now, 0);
  logit_error_ = 1e-4;
  Measure({{Phase::kForward, 4, 1}}, {});
  EXPECT_FALSE(endings_.at(0).failure);
}

TEST_F(PreparedCasesTest, RepeatsARoundThatSpansASuspend) {
  machine_.suspends_at = 2.5;
  Measure({{Phase::kForward, 4, 1}}, {.warmup = 1, .runs = 3});
  std::vector<int64_t> ends;
  for (const Sample& sample : samples_[0]) ends.push_back(sample.unix_ns / 1'000'000'000);
  EXPECT_THAT(ends, ElementsAre(2, 5, 6)) << "the third second is lost, and the fourth warms up";
}

TEST_F(PreparedCasesTest, ProfilesAndMetersEnergyAfterTheSamples) {
  machine_.suspends_at = 8.5;  // In the first window.
  Measure({{Phase::kDecode, 4, 3, 2}}, {.warmup = 0, .runs = 2},
          {.profile = true, .energy_window_seconds = 3});
  EXPECT_EQ(samples_[0].size(), 2);
  ASSERT_EQ(windows_.size(), 1);
  EXPECT_EQ(windows_[0].seconds, 4);
  EXPECT_EQ(windows_[0].tokens, 2 * 3 * 2);
  EXPECT_EQ(machine_.now, 2 * 3 + 2 * 4 + 2);
  EXPECT_EQ(endings_.at(0).profile->operators.at(0).seconds, 0.5) << "per step";
}

}  // namespace
}  // namespace ridgeline
