#include <gmock/gmock.h>

#include <deque>

#include "agent/runners/group_ceilings.h"
#include "agent/runners/group_run.h"
#include "agent/runners/loading.h"
#include "common/rpc/conversions.h"
#include "measure/keys.h"
#include "tests/support/fake_clock.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;

// Answers at once, with whatever the test gives.
class ScriptedRunner : public RunnerChannel {
 public:
  using Script = std::function<protocol::Event(const protocol::Request&)>;
  ScriptedRunner(Script script, pid_t pid) : script_(std::move(script)), pid_(pid) {}

  void Send(const protocol::Request& request) override {
    events_ = {script_(request), protocol::Done{}};
  }
  absl::StatusOr<protocol::Event> Receive(absl::Duration, std::stop_token) override {
    protocol::Event event = events_.at(0);
    events_.pop_front();
    return event;
  }
  void Pause() override {}
  void set_stall_limit(absl::Duration) override {}
  bool IsAlive() override { return true; }
  pid_t pid() const override { return pid_; }

 private:
  Script script_;
  pid_t pid_;
  std::deque<protocol::Event> events_;
};

class GroupRunTest : public ::testing::Test, public LeaseListener {
 protected:
  GroupRunTest() {
    device_.device.set_backend("cpu");
    device_.runner.program = "runner";
    device_.prober = {{"probe"}, "cpu", "", {Precision::kFp32, Precision::kBf16}};
    lease_.mutable_method()->set_runs(1);
    lease_.mutable_method()->set_timeout_seconds(60);
    execution_.start_runner = [this](const RunnerCommand& command) {
      return std::make_unique<ScriptedRunner>(
          [this, command](const protocol::Request& request) { return Answer(command, request); },
          ++last_pid_);
    };
  }

  // With one case, whose token is `name`.
  LeasedSetup& Add(const std::string& name, Precision precision = Precision::kFp32) {
    const Architecture shape{1, 64, 1, 64, 256, 128, 32};
    LeasedSetup& leased = setups_.emplace_back();
    leased.through = &device_;
    leased.load = {.model = {.shape = shape},
                   .setup = {.backend = device_.device.backend(), .precision = precision},
                   .engine = name};
    *leased.base.mutable_shape() = ToProto(shape);
    leased.pending.emplace_back().set_token(name);
    *leased.pending[0].mutable_work() = ToProto(Work{Phase::kForward, 8, 1});
    group_.setups.push_back(&leased);
    return leased;
  }

  protocol::Event Answer(const RunnerCommand& command, const protocol::Request& request) {
    const std::string_view type =
        std::visit([](const auto& known) { return known.kType; }, request);
    if (asked_.empty() || type != "turn" || !asked_.back().ends_with("turn"))
      asked_.push_back(Concat(command.program.string(), " ", type));
    if (const auto* calibrate = std::get_if<protocol::Calibrate>(&request)) {
      protocol::Probed probed{{{kCompute, "x", 1, rate_}, {kLaunch, "x", 1, rate_}}};
      for (const MemoryLevel& level : calibrate->levels)
        probed.samples.push_back({level.name, "x", 1, rate_});
      return probed;
    }
    if (const auto* load = std::get_if<protocol::Load>(&request)) {
      if (load->engine == "huge") return protocol::Failed{Fault::kOutOfMemory, "no room"};
      return protocol::Loaded{.blocks = "blocks=Q8_0", .perplexity = 7};
    }
    if (const auto* turn = std::get_if<protocol::Turn>(&request))
      return protocol::Sampled{.samples =
                                   std::vector<Sample>(turn->runs, {turn->round, 1, run_seconds_})};
    if (type == "prepare") return protocol::Prepared{"v2", {"odd"}};
    return protocol::Ended{};
  }

  void SetActivity(const std::string&) override {}
  void SetProgress(const v1::Attempt&, double) override {}
  void Report(const v1::Attempt& attempt, v1::Result result) override {
    results_[attempt.token()] = std::move(result);
  }

  FakeClock clock_;
  v1::Lease lease_;
  LocalDevice device_;
  SystemFiles files_{"/nonexistent"};
  Execution execution_{.lease = lease_,
                       .device = device_,
                       .files = files_,
                       .listener = *this,
                       .task = {{}, [](const std::string&) {}},
                       .probe_passes = 1,
                       .clock = clock_};
  std::deque<LeasedSetup> setups_;
  SetupGroup group_;
  GroupCeilings ceilings_{execution_, group_, [] { return Runners(); }};
  pid_t last_pid_ = 1 << 23;  // Past any real one.
  double rate_ = 1e9;
  double run_seconds_ = 1;
  std::vector<std::string> asked_;
  std::map<std::string, v1::Result> results_;
};

TEST_F(GroupRunTest, ProbesInAnotherProgramBeforeAndAfterLoading) {
  Add("a");
  RunGroup(execution_, group_);
  EXPECT_THAT(asked_, ElementsAre("probe calibrate", "runner load", "probe calibrate",
                                  "runner prepare", "runner turn", "runner conclude"));
  EXPECT_EQ(results_.at("a").status(), "ok");
  EXPECT_EQ(results_.at("a").ceilings().flops_per_second(), 1e9);
}

TEST_F(GroupRunTest, KeepsASetupPendingThatRanOutOfMemoryBesideOthers) {
  Add("a");
  const LeasedSetup& huge = Add("huge");
  RunGroup(execution_, group_);
  EXPECT_EQ(results_.at("a").status(), "ok");
  EXPECT_FALSE(results_.contains("huge"));
  EXPECT_EQ(huge.pending.size(), 1);
}

TEST_F(GroupRunTest, FailsASetupThatRanOutOfMemoryAlone) {
  Add("huge");
  RunGroup(execution_, group_);
  EXPECT_THAT(results_.at("huge").error(), ::testing::HasSubstr("no room"));
}

TEST_F(GroupRunTest, LoadingNotesWhatTheRunnerFoundAndIsNotRepeated) {
  LeasedSetup& leased = Add("a");
  for (int lease = 0; lease < 2; ++lease) ASSERT_TRUE(LoadSetup(execution_, leased, 0).ok());
  ASSERT_TRUE(PrepareCases(execution_, leased).ok());
  EXPECT_THAT(asked_, ElementsAre("runner load", "runner prepare"));
  EXPECT_EQ(leased.base.quantization(), "blocks=Q8_0");
  EXPECT_EQ(leased.base.perplexity(), 7);
  EXPECT_EQ(leased.base.engine_version(), "v2");
  EXPECT_THAT(leased.base.flags(), ElementsAre("odd"));
}

TEST_F(GroupRunTest, SetupsOfOnePrecisionShareTheirCeilings) {
  ASSERT_TRUE(ceilings_.Establish(Add("a")).ok());
  rate_ = 2e9;
  ASSERT_TRUE(ceilings_.Establish(Add("b")).ok());
  ASSERT_TRUE(ceilings_.Establish(Add("c", Precision::kBf16)).ok());
  EXPECT_EQ(ceilings_.FlopsPerSecond(setups_[1]), 1e9);
  EXPECT_EQ(ceilings_.FlopsPerSecond(setups_[2]), 2e9);
}

TEST_F(GroupRunTest, GivesNoVerdictWhereTheCeilingsWouldNotApply) {
  Add("unprobed", Precision::kFp16);
  Add("limited").setup.set_power_limit_w(50);
  Add("split").base.add_flags(kPartlyOnCpuFlag);
  for (LeasedSetup& leased : setups_) {
    ASSERT_TRUE(ceilings_.Establish(leased).ok());
    EXPECT_EQ(&ceilings_.Judging(leased, *this), this);
  }
  EXPECT_THAT(asked_, ElementsAre());
}

TEST_F(GroupRunTest, MeasuresABeatenRoofAgainBeforeTheResultGoes) {
  LeasedSetup& leased = Add("a");
  ASSERT_TRUE(ceilings_.Establish(leased).ok());
  v1::Result quick = leased.base;
  quick.set_status("ok");
  quick.add_samples()->set_latency_s(1e-5);
  ceilings_.Judging(leased, *this).Report(leased.pending[0], quick);
  EXPECT_TRUE(results_.empty());
  rate_ = 1e12;
  ceilings_.ReleaseHeldResults();
  EXPECT_EQ(results_.at("a").ceilings().flops_per_second(), 1e12);
}

TEST_F(GroupRunTest, SaysWhenVulkanProbedForAnotherBackEnd) {
  device_.prober->backend = "vulkan";
  for (const char* backend : {"vulkan", "cuda"}) {
    device_.device.set_backend(backend);
    ASSERT_TRUE(ceilings_.Establish(Add(backend)).ok());
  }
  EXPECT_THAT(setups_[0].base.flags(), ElementsAre());
  EXPECT_THAT(setups_[1].base.flags(), ElementsAre(kVulkanCeilingsFlag));
}

}  // namespace

}  // namespace ridgeline
