#include <gmock/gmock.h>

#include "common/conversions.h"
#include "common/log.h"
#include "coordinator/service/coordinator.h"
#include "tests/support/fake_clock.h"
#include "tests/support/files.h"

namespace ridgeline {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string kSweep = "models: gpt2\nsequence_lengths: 16\nbatch_sizes: [1, 2]\n";

class SchedulingTest : public ::testing::Test {
 protected:
  SchedulingTest() {
    SetLogThreshold(Severity::kWarning);
    Restart();
  }

  void Restart(bool embedded = false) {
    coordinator_.reset();
    store_ = *storage::Store::Open(folder_.path() / "results.db");
    coordinator_ =
        std::make_unique<Coordinator>(clock_, *store_, LeaseOptions{.embedded = embedded});
  }

  static v1::RegisterRequest Registration(const std::string& name,
                                          const std::string& kind = "cpu") {
    v1::RegisterRequest request;
    request.mutable_agent()->set_name(name);
    request.mutable_agent()->set_instance_id(name + "-1");
    request.mutable_host()->set_agent(name);
    (*request.mutable_host()->mutable_labels())["rack"] = name;
    v1::Device& device = *request.add_devices();
    device.set_device_id(name);
    device.set_name("Acme " + kind);
    device.set_kind(kind);
    device.set_usable_cores(kind == "cpu" ? 4 : 0);
    return request;
  }

  void Connect(const std::string& name, const std::string& kind = "cpu") {
    ASSERT_TRUE(coordinator_->fleet.Register(Registration(name, kind)).ok());
    ASSERT_TRUE(coordinator_->sweeps.StartWaitingSweeps().ok());
  }

  absl::StatusOr<v1::SweepStatus> Submit(const std::string& text, const std::string& key = "") {
    v1::SubmitSweepRequest request;
    request.set_file_name("s.yaml");
    request.set_file_text(text);
    request.set_idempotency_key(key);
    return coordinator_->sweeps.Submit(request);
  }

  v1::Lease Acquire(const std::string& agent) {
    return coordinator_->leases.Acquire(agent)->lease();
  }

  absl::Status Renew(const v1::Lease& lease, const std::string& agent) {
    v1::RenewLeaseRequest request;
    request.mutable_agent()->set_name(agent);
    request.set_lease_id(lease.lease_id());
    return coordinator_->leases.Renew(request);
  }

  absl::Status Report(const v1::Lease& lease, int index, const std::string& key = "key",
                      double latency_s = 0.5) {
    const v1::RegisterRequest agent = Registration(lease.device_id());
    v1::ReportResultRequest request;
    request.set_attempt_token(lease.attempts(index).token());
    request.set_idempotency_key(key);
    *request.mutable_device() = agent.devices(0);
    *request.mutable_host() = agent.host();
    request.mutable_result()->set_status("ok");
    request.mutable_result()->set_elapsed_seconds(30);
    request.mutable_result()->add_samples()->set_latency_s(latency_s);
    request.mutable_result()->MergeFrom(extra_);
    return coordinator_->leases.Report(request);
  }

  void Pass(absl::Duration time) {
    clock_.Advance(time);
    ASSERT_TRUE(coordinator_->leases.ExpireLeases().ok());
    ASSERT_TRUE(coordinator_->sweeps.StartWaitingSweeps().ok());
  }

  std::vector<std::string> Results(const std::string& expression) {
    storage::Database db(folder_.path() / "results.db");
    return db.All("SELECT " + expression + " FROM results ORDER BY 1", {},
                  [](const storage::Row& row) { return row.Text(0); });
  }

  v1::SweepStatus Status(const std::string& sweep = "s") {
    return *coordinator_->sweeps.Status(sweep);
  }

  TempFolder folder_;
  FakeClock clock_;
  v1::Result extra_;  // Added to each result.
  std::unique_ptr<storage::Store> store_;
  std::unique_ptr<Coordinator> coordinator_;
};

TEST_F(SchedulingTest, RunsEachCaseOnEachDevice) {
  Connect("a");
  Connect("b");
  ASSERT_EQ(Submit(kSweep)->total(), 4);
  EXPECT_TRUE(Results("1").empty()) << "an unfinished case has no row";
  for (const char* agent : {"a", "b"}) {
    const v1::Lease lease = Acquire(agent);
    EXPECT_EQ(Status().state(), "running");
    ASSERT_TRUE(Report(lease, 0).ok() && Report(lease, 1).ok());
  }
  EXPECT_EQ(Status().state(), "finished");
  EXPECT_THAT(Results("agent || ' ' || threads || ' ' || tokens_per_sec"),
              ElementsAre("a 4 32.0", "a 4 64.0", "b 4 32.0", "b 4 64.0"));
}

TEST_F(SchedulingTest, StoresARepeatedSubmissionOrResultOnce) {
  Connect("a");
  EXPECT_EQ(Submit(kSweep, "k")->sweep_id(), Submit(kSweep, "k")->sweep_id());
  EXPECT_FALSE(Submit(kSweep + "name: other", "k").ok());
  const v1::Lease lease = Acquire("a");
  EXPECT_TRUE(Report(lease, 0, "first").ok());
  EXPECT_TRUE(Report(lease, 0, "first").ok());
  EXPECT_TRUE(absl::IsFailedPrecondition(Report(lease, 0, "second")));
  EXPECT_TRUE(absl::IsInvalidArgument(Report(lease, 1, "zero", 0)));
  EXPECT_EQ(Results("1").size(), 1);
}

TEST_F(SchedulingTest, RequeuesWhenALeaseExpiresAndRefusesItsResults) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep).ok());
  const v1::Lease stale = Acquire("a");
  Pass(absl::Seconds(29));
  EXPECT_FALSE(Renew(stale, "b").ok());
  EXPECT_TRUE(Renew(stale, "a").ok());
  Pass(absl::Seconds(29));
  EXPECT_TRUE(Report(stale, 0).ok());
  Pass(absl::Seconds(1));
  EXPECT_TRUE(absl::IsFailedPrecondition(Renew(stale, "a")));
  EXPECT_TRUE(absl::IsFailedPrecondition(Report(stale, 1)));

  const v1::Lease fresh = Acquire("a");
  ASSERT_EQ(fresh.attempts_size(), 1);
  EXPECT_NE(fresh.attempts(0).token(), stale.attempts(1).token());
  EXPECT_TRUE(Report(fresh, 0).ok());
}

TEST_F(SchedulingTest, FailsACaseAfterThreeLostLeasesButNotReleasedOnes) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep).ok());
  for (int i = 0; i < 5; ++i)
    ASSERT_TRUE(coordinator_->leases.Release(Acquire("a").lease_id()).ok());
  for (int i = 0; i < 3; ++i) {
    ASSERT_EQ(Acquire("a").attempts_size(), 2);
    Pass(absl::Seconds(30));
  }
  EXPECT_THAT(Results("status"), ElementsAre("failed", "failed"));
  EXPECT_EQ(Status().state(), "finished");
}

TEST_F(SchedulingTest, KeepsTheQueueAndLeasesAcrossARestart) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep + "kernels: [tuned, plain]").ok());
  const v1::Lease before = Acquire("a");
  Restart();
  Pass(absl::Hours(1));
  EXPECT_TRUE(Report(before, 0).ok() && Report(before, 1).ok());
  EXPECT_EQ(Acquire("a").setup().kernels(), "plain");
}

TEST_F(SchedulingTest, SizesLeasesToAMinuteAtTheMeasuredPace) {
  Connect("a");
  std::string lengths = "1";
  for (int i = 2; i <= 30; ++i) lengths += ", " + std::to_string(i);
  ASSERT_TRUE(Submit("models: gpt2\nbatch_sizes: 1\nsequence_lengths: [" + lengths + "]").ok());
  const v1::Lease first = Acquire("a");
  EXPECT_NEAR(first.attempts_size(), 12, 1) << "at about five seconds each";
  for (int i = 0; i < first.attempts_size(); ++i) ASSERT_TRUE(Report(first, i).ok());
  EXPECT_EQ(Acquire("a").attempts_size(), 2) << "at thirty seconds each";
}

TEST_F(SchedulingTest, ReusesCeilingsWhileDeviceAndEngineAreUnchanged) {
  Connect("a");
  *extra_.mutable_ceilings() = ToProto(Ceilings{1e11, 1e-6, {{"main", 0, 0, 1e10}}});
  const auto run = [&](const std::string& keys) {
    if (!keys.empty()) {
      EXPECT_TRUE(Submit(kSweep + keys).ok());
    }
    const v1::Lease lease = Acquire("a");
    EXPECT_TRUE(Report(lease, 0).ok() && Report(lease, 1).ok());
    return std::string(!lease.has_ceilings()    ? "measure"
                       : lease.check_ceilings() ? "check"
                                                : "use");
  };
  EXPECT_EQ(run("kernels: [tuned, plain]"), "measure");
  EXPECT_EQ(run(""), "use");
  EXPECT_EQ(run("name: again"), "check");
  EXPECT_EQ(run("threads: 1"), "measure");
  EXPECT_EQ(run("precisions: bf16"), "measure");
  v1::RegisterRequest upgraded = Registration("a");
  upgraded.mutable_devices(0)->set_driver("newer");
  ASSERT_TRUE(coordinator_->fleet.Register(upgraded).ok());
  EXPECT_EQ(run("name: upgraded"), "measure");
}

TEST_F(SchedulingTest, StoresTheVerdictAndNeverClampsIt) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep).ok());
  const v1::Lease lease = Acquire("a");
  *extra_.mutable_shape() = lease.setup().model().shape();
  *extra_.mutable_ceilings() = ToProto(Ceilings{1e10, 1e-9, {{"main", 0, 0, 1e13}}});
  ASSERT_TRUE(Report(lease, 0).ok() && Report(lease, 1).ok());
  EXPECT_THAT(
      Results("printf('%d %.1f %.2f %s %s', flops, gflops_per_sec, roof_fraction, bound, flags)"),
      ElementsAre("3958038528 7.9 0.79 compute ", "7916077056 15.8 1.58 compute above-roof"));
}

TEST_F(SchedulingTest, FlagsASoftwareVerdictThatRestsOnOneFastProbe) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep).ok());
  const v1::Lease lease = Acquire("a");
  *extra_.mutable_shape() = lease.setup().model().shape();
  *extra_.mutable_ceilings() = ToProto(BestOf({{"main"}}, {{kCompute, "p", 0, 2e10},
                                                           {kCompute, "p", 0, 5e10},
                                                           {kCompute, "p", 0, 2e10},
                                                           {kLaunch, "", 0, 1e9},
                                                           {"main", "", 0, 1e13}}));
  ASSERT_TRUE(Report(lease, 0).ok() && Report(lease, 1).ok());
  EXPECT_THAT(Results("printf('%d %s %s', batch_size, bound, flags)"),
              ElementsAre("1 software ", "2 software ceilings-unsteady"));
}

TEST_F(SchedulingTest, CancelKeepsFinishedCases) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep).ok());
  const v1::Lease lease = Acquire("a");
  ASSERT_TRUE(Report(lease, 0).ok());
  EXPECT_EQ(coordinator_->sweeps.Cancel("s", "")->state(), "cancelled");
  EXPECT_FALSE(Renew(lease, "a").ok());
  EXPECT_FALSE(Report(lease, 1).ok());
  EXPECT_THAT(Results("status || ' ' || quote(latency_s)"),
              ElementsAre("cancelled NULL", "ok 0.5"));
}

TEST_F(SchedulingTest, MultipliesByThreadsOnCpusOnly) {
  Connect("a");
  Connect("g", "discrete-gpu");
  EXPECT_EQ(Submit(kSweep + "threads: [1, 4, all]")->total(), 2 * 2 + 2);
}

TEST_F(SchedulingTest, SelectsDevices) {
  Connect("a");
  Connect("b");
  Connect("soft", "software");
  const auto devices = [&](const std::string& selector) {
    return Submit(kSweep + "devices: {" + selector + "}")->total() / 2;
  };
  EXPECT_EQ(devices(""), 2);
  EXPECT_EQ(devices("kind: software"), 1);
  EXPECT_EQ(devices("labels: {rack: b}, name: 'acme*'"), 1);
  EXPECT_THAT(Submit(kSweep + "devices: {vendor: nvidia}").status().message(),
              AllOf(HasSubstr("has 0"), HasSubstr("b: name Acme cpu, kind cpu")));
  EXPECT_EQ(coordinator_->sweeps.AllStatuses()->size(), 3);
}

TEST_F(SchedulingTest, NamesTheDevicesThatCannotTakePart) {
  v1::RegisterRequest laptop = Registration("a");
  const auto add = [&](const std::string& hardware, const std::string& backend,
                       const char* problem) {
    v1::Device* device = laptop.add_devices();
    device->set_hardware_id(hardware);
    device->set_device_id(hardware + ":" + backend);
    device->set_kind("integrated-gpu");
    device->set_unusable(problem);
    return device;
  };
  v1::Device* const vulkan = add("780m", "vulkan", "");
  add("780m", "rocm", "no runner");
  const auto left_out = [&](const std::string& keys = "") {
    EXPECT_TRUE(coordinator_->fleet.Register(laptop).ok());
    return Submit(kSweep + keys)->left_out();
  };
  EXPECT_THAT(left_out(), ElementsAre()) << "the card runs another way";
  Connect("b");
  clock_.Advance(absl::Hours(1));
  vulkan->set_unusable("no driver");
  EXPECT_THAT(left_out(), ElementsAre(HasSubstr("no runner"), HasSubstr("no driver"),
                                      HasSubstr("b has been away")));
  EXPECT_THAT(left_out("devices: {kind: cpu, labels: {rack: a}}"), ElementsAre());
  clock_.Advance(absl::Hours(7 * 24));
  laptop = Registration("a");
  EXPECT_THAT(left_out(), ElementsAre(HasSubstr("(780m:vulkan): its agent no longer finds it")));
}

TEST_F(SchedulingTest, LendsToOneAgentsCardsAtOnceAndGivesACardToOneAgent) {
  for (const char* agent : {"a", "b"}) {
    v1::RegisterRequest request = Registration(agent);
    for (const char* card : {"GPU-1", "GPU-2"}) request.add_devices()->set_device_id(card);
    ASSERT_TRUE(coordinator_->fleet.Register(request).ok());
  }
  ASSERT_EQ(Submit(kSweep)->total(), 2 * 4);
  const v1::Lease first = coordinator_->leases.Acquire("a", {"GPU-2"})->lease();
  EXPECT_EQ(first.device_id(), "GPU-2");
  EXPECT_EQ(coordinator_->leases.Acquire("a", {"GPU-1"})->lease().device_id(), "GPU-1");
  EXPECT_TRUE(Renew(first, "a").ok());
}

TEST_F(SchedulingTest, SharesAClassesCases) {
  Connect("a");
  Connect("b");
  ASSERT_EQ(Submit(kSweep + "devices: {each: class}")->total(), 2);
  ASSERT_TRUE(Report(Acquire("a"), 0).ok() && Report(Acquire("b"), 0).ok());
  EXPECT_THAT(Results("agent || batch_size"), ElementsAre("a1", "b2"));
}

TEST_F(SchedulingTest, WaitsForDevicesThenGivesUp) {
  ASSERT_EQ(Submit(kSweep + "name: two\ndevices: {min_count: 2}")->state(), "waiting");
  ASSERT_EQ(Submit(kSweep + "name: three\ndevices: {min_count: 3}")->state(), "waiting");
  Connect("a");
  EXPECT_TRUE(coordinator_->leases.Acquire("a")->work_pending());
  Pass(absl::Seconds(29));
  Connect("b");
  EXPECT_EQ(Status("two").total(), 4);
  EXPECT_EQ(Status("three").state(), "waiting");
  Pass(absl::Seconds(1));
  EXPECT_EQ(Status("three").state(), "failed");
}

TEST_F(SchedulingTest, GivesANameToOneLiveAgent) {
  Connect("a");
  v1::RegisterRequest twin = Registration("a");
  twin.mutable_agent()->set_instance_id("other");
  clock_.Advance(absl::Seconds(29));
  EXPECT_TRUE(absl::IsAlreadyExists(coordinator_->fleet.Register(twin)));
  clock_.Advance(absl::Seconds(1));
  EXPECT_TRUE(coordinator_->fleet.Register(twin).ok());
  EXPECT_TRUE(absl::IsNotFound(coordinator_->fleet.Touch(Registration("a").agent())));
}

TEST_F(SchedulingTest, KeepsEmbeddedAndServedSweepsApart) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep + "name: served").ok());
  Restart(/*embedded=*/true);
  Connect("a");
  EXPECT_EQ(Acquire("a").attempts_size(), 0);
  ASSERT_TRUE(Submit(kSweep).ok());
  Restart();
  ASSERT_TRUE(coordinator_->sweeps.CancelAbandonedSweeps().ok());
  EXPECT_EQ(Status().state(), "cancelled");
  EXPECT_EQ(Status("served").state(), "running");
}

}  // namespace
}  // namespace ridgeline
