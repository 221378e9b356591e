#include "agent/runners/supervisor.h"

#include <gmock/gmock.h>

#include <deque>

#include "tests/support/fake_clock.h"

namespace ridgeline {
namespace {

using protocol::Began;
using protocol::Done;
using protocol::Ended;
using protocol::Sampled;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

// What a runner says, and how many seconds after the line before.
struct Line {
  double seconds;
  absl::StatusOr<protocol::Event> event;
};

Sampled Round(size_t index, int64_t peak_bytes = 1) {
  return {.index = index,
          .samples = {{0, 0, 1}},
          .peak_memory_bytes = peak_bytes,
          .cpu_seconds = 3,
          .wall_seconds = 1};
}

class SupervisorTest : public ::testing::Test, public RunnerEvents, public LeaseListener {
 protected:
  bool Follow(std::deque<Line> script) {
    script_ = std::move(script);
    std::vector<v1::Attempt> attempts(2);
    attempts[0].set_token("a");
    attempts[1].set_token("b");
    v1::Lease lease;
    lease.mutable_method()->set_timeout_seconds(10);
    lease.mutable_setup()->set_threads(4);
    const SystemFiles no_files("/nonexistent");
    Telemetry telemetry(no_files, {0}, 1, clock_, {.kind = "cpu"});
    return Supervisor(attempts, {}, {lease, clock_, telemetry, *this}).Follow(*this, {});
  }

  absl::StatusOr<protocol::Event> Receive(absl::Duration timeout, std::stop_token) override {
    const Line line = script_.at(0);
    script_.pop_front();
    clock_.Advance(std::min(timeout, absl::Seconds(line.seconds)));
    if (absl::Seconds(line.seconds) > timeout) return absl::DeadlineExceededError("silent");
    return line.event;
  }

  void SetActivity(const std::string&) override {}
  void SetProgress(const v1::Attempt&, double) override {}
  void Report(const v1::Attempt& attempt, v1::Result result) override {
    outcomes_.push_back(attempt.token() + " " + result.status());
    results_.push_back(std::move(result));
  }

  FakeClock clock_;
  std::deque<Line> script_;
  std::vector<std::string> outcomes_;
  std::vector<v1::Result> results_;
};

TEST_F(SupervisorTest, CountsOnlyACasesOwnTime) {
  EXPECT_TRUE(Follow({{0, Began{0}},
                      {5, Round(0, 7)},
                      {0, Began{1}},
                      {9, Round(1)},
                      {0, Ended{1}},
                      {60, Began{0}},
                      {5, Round(0, 3)},
                      {0, Ended{0}},
                      {0, Done{}}}));
  EXPECT_THAT(outcomes_, ElementsAre("b ok", "a ok"));
  EXPECT_EQ(results_[1].elapsed_seconds(), 10);
  EXPECT_EQ(results_[1].samples_size(), 2);
  EXPECT_EQ(results_[1].peak_memory_bytes(), 7);
  EXPECT_EQ(results_[1].utilization(), 0.75);
  EXPECT_FALSE(results_[1].has_energy());
}

TEST_F(SupervisorTest, TimesOutOnTheSumOfACasesTurns) {
  EXPECT_FALSE(Follow({{0, Began{0}}, {5, Round(0)}, {0, Began{0}}, {5.001, Round(0)}}));
  EXPECT_THAT(outcomes_, ElementsAre("a timeout"));
}

TEST_F(SupervisorTest, ChargesACrashToTheAnnouncedCaseAlone) {
  EXPECT_FALSE(
      Follow({{0, Began{0}}, {1, Round(0)}, {0, Began{1}}, {1, absl::AbortedError("SEGV")}}));
  EXPECT_THAT(outcomes_, ElementsAre("b failed"));
  EXPECT_EQ(results_[0].error(), "SEGV");
}

TEST_F(SupervisorTest, ChargesEveryoneIfNoCaseWasAnnounced) {
  EXPECT_FALSE(Follow({{0, Began{7}}}));
  EXPECT_THAT(outcomes_, ElementsAre("a failed", "b failed"));
}

TEST_F(SupervisorTest, SkipsWhatTheEngineCannotDoAndFailsWhatItForgot) {
  EXPECT_TRUE(Follow({{0, Began{0}}, {0, Ended{0, {{Fault::kUnsupported, "no"}}}}, {0, Done{}}}));
  EXPECT_THAT(outcomes_, ElementsAre("a skipped", "b failed"));
}

TEST_F(SupervisorTest, ChargesNobodyWhenStopped) {
  EXPECT_FALSE(Follow({{0, Began{0}}, {1, absl::CancelledError("")}}));
  EXPECT_THAT(outcomes_, IsEmpty());
}

TEST_F(SupervisorTest, GivesUpARunnerThatHasLostItsDeviceAndKeepsTheOtherCases) {
  EXPECT_FALSE(Follow({{0, Began{1}}, {0, protocol::Failed{Fault::kEngineLost, "device lost"}}}));
  EXPECT_THAT(outcomes_, ElementsAre("b failed"));
  EXPECT_TRUE(results_[0].crashed());
}

}  // namespace
}  // namespace ridgeline
