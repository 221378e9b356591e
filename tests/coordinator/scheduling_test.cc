#include "common/rpc/conversions.h"
#include "tests/support/scheduling_fixture.h"

namespace ridgeline {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

using SchedulingTest = SchedulingFixture;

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

TEST_F(SchedulingTest, SizesLeasesToAMinuteAtTheMeasuredPace) {
  Connect("a");
  std::string lengths = "1";
  for (int i = 2; i <= 30; ++i) lengths += ", " + std::to_string(i);
  ASSERT_TRUE(Submit("models: gpt2\nbatch_sizes: 1\nsequence_lengths: [" + lengths + "]").ok());
  const v1::Lease first = Acquire("a");
  EXPECT_NEAR(first.sides(0).attempts_size(), 12, 1) << "at about five seconds each";
  for (int i = 0; i < first.sides(0).attempts_size(); ++i) ASSERT_TRUE(Report(first, i).ok());
  EXPECT_EQ(CasesOf(Acquire("a")), 2) << "at thirty seconds each";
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
    return std::string(!lease.sides(0).has_ceilings()    ? "measure"
                       : lease.sides(0).check_ceilings() ? "check"
                                                         : "use");
  };
  EXPECT_EQ(run("kernels: [tuned, plain]"), "measure");
  EXPECT_EQ(run(""), "use");
  EXPECT_EQ(run("name: again"), "check");
  EXPECT_EQ(run("threads: 1"), "measure");
  EXPECT_EQ(run("precisions: bf16"), "measure");
  v1::RegisterRequest upgraded = Registration("a");
  upgraded.mutable_devices(0)->set_driver("newer");
  ASSERT_TRUE(coordinator_->Register(upgraded).ok());
  EXPECT_EQ(run("name: upgraded"), "measure");
  v1::RegisterRequest rebuilt = Registration("a");
  (*rebuilt.mutable_devices(0)->mutable_facts())["runner_build"] = "another";
  ASSERT_TRUE(coordinator_->Register(rebuilt).ok());
  EXPECT_EQ(run("name: rebuilt"), "measure");
}

TEST_F(SchedulingTest, EstimatesTheTimeLeftOnlyOnceASlowStartCannotMislead) {
  Connect("a");
  ASSERT_TRUE(Submit("models: gpt2\nsequence_lengths: [1, 2, 3, 4]\n"
                     "batch_sizes: [1, 2, 3, 4, 5]\nmeasure: {max_seconds: 1}")
                  .ok());
  const v1::Lease lease = Acquire("a");
  ASSERT_EQ(CasesOf(lease), 20);
  Pass(absl::Seconds(15));  // Loading, and the ceilings.
  extra_.set_elapsed_seconds(2);
  int estimates = 0;
  for (int done = 1; done < 20; ++done) {
    Pass(absl::Seconds(2));
    ASSERT_TRUE(Report(lease, done - 1).ok());
    if (!Status().has_seconds_left()) continue;
    ++estimates;
    EXPECT_NEAR(std::log2(Status().seconds_left() / (2 * (20 - done))), 0, 1) << done;
  }
  EXPECT_GT(estimates, 10);
}

TEST_F(SchedulingTest, StoresTheVerdictAndNeverClampsIt) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep).ok());
  const v1::Lease lease = Acquire("a");
  *extra_.mutable_shape() = lease.sides(0).setup().model().shape();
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
  *extra_.mutable_shape() = lease.sides(0).setup().model().shape();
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
  EXPECT_EQ(coordinator_->Cancel(About<v1::CancelSweepRequest>("s"))->state(), "cancelled");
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
  EXPECT_EQ(coordinator_->Statuses(Coordinator::Which::kAll)->size(), 3);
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
    EXPECT_TRUE(coordinator_->Register(laptop).ok());
    return Submit(kSweep + keys)->left_out();
  };
  EXPECT_THAT(left_out(), ElementsAre()) << "the card runs another way";
  Connect("b");
  Pass(absl::Seconds(30));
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
    ASSERT_TRUE(coordinator_->Register(request).ok());
  }
  ASSERT_EQ(Submit(kSweep)->total(), 2 * 4);
  const v1::Lease first = Acquire("a", "GPU-2");
  EXPECT_EQ(first.device_id(), "GPU-2");
  EXPECT_EQ(Acquire("a", "GPU-1").device_id(), "GPU-1");
  EXPECT_TRUE(Renew(first, "a").ok());
}

TEST_F(SchedulingTest, GivesASmallSweepTheNextLeaseBesideALongOne) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep + "name: night\nkernels: [tuned, plain]\nthreads: [1, 2, 3]").ok());
  ASSERT_TRUE(Release(Acquire("a"), "a").ok());
  const int64_t small = Submit(kSweep)->sweep_id();
  const v1::Lease lease = Acquire("a");
  EXPECT_EQ(lease.sweep_id(), small);
  ASSERT_TRUE(Release(lease, "a").ok());
  EXPECT_NE(Acquire("a").sweep_id(), small) << "they take turns";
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
  EXPECT_TRUE(coordinator_->Acquire(From<v1::AcquireLeaseRequest>("a"))->work_pending());
  Pass(absl::Seconds(29));
  Connect("b");
  EXPECT_EQ(Status("two").total(), 4);
  EXPECT_EQ(Status("three").state(), "waiting");
  Pass(absl::Seconds(1));
  EXPECT_EQ(Status("three").state(), "failed");
}

TEST_F(SchedulingTest, KeepsEmbeddedAndServedSweepsApart) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep + "name: served").ok());
  Restart(/*embedded=*/true);
  Connect("a");
  EXPECT_EQ(CasesOf(Acquire("a")), 0);
  ASSERT_TRUE(Submit(kSweep).ok());
  Restart();
  EXPECT_EQ(Status().state(), "cancelled");
  EXPECT_EQ(Status("served").state(), "running");
}

}  // namespace
}  // namespace ridgeline
