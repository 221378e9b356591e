#include "tests/support/scheduling_fixture.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class RecoveryTest : public SchedulingFixture {
 protected:
  void CrashFirstCase(const std::string& agent) {
    const v1::Lease lease = Acquire(agent);
    ASSERT_GT(CasesOf(lease), 0);
    v1::ReportResultRequest report = ReportFor(lease, 0, "crash", 1);
    MakeCrashed(*report.mutable_result());
    ASSERT_TRUE(coordinator_->Report(report).ok() && coordinator_->Report(report).ok());
    ASSERT_TRUE(Release(lease, agent).ok());
  }

  absl::StatusOr<v1::SweepStatus> Resume() {
    return coordinator_->Resume(About<v1::ResumeSweepRequest>("s"));
  }
};

TEST_F(RecoveryTest, RequeuesWhenALeaseExpiresAndRefusesItsResults) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep).ok());
  const v1::Lease stale = Acquire("a");
  Pass(absl::Seconds(29));
  EXPECT_FALSE(Renew(stale, "b").ok());
  EXPECT_TRUE(Renew(stale, "a").ok());
  Pass(absl::Seconds(29));
  EXPECT_TRUE(Report(stale, 0).ok());
  Pass(absl::Seconds(30));
  EXPECT_TRUE(absl::IsFailedPrecondition(Renew(stale, "a")));
  EXPECT_TRUE(absl::IsFailedPrecondition(Report(stale, 1)));

  const v1::Lease fresh = Acquire("a");
  ASSERT_EQ(fresh.sides(0).attempts_size(), 1);
  EXPECT_NE(fresh.sides(0).attempts(0).token(), stale.sides(0).attempts(1).token());
  EXPECT_TRUE(Report(fresh, 0).ok());
}

TEST_F(RecoveryTest, FailsACaseAfterThreeLostLeasesAndTriesTheLastAlone) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep).ok());
  for (int i = 0; i < 5; ++i) ASSERT_TRUE(Release(Acquire("a"), "a").ok()) << "this does not count";
  for (const int cases : {2, 2, 1}) {
    ASSERT_EQ(CasesOf(Acquire("a")), cases);
    Pass(absl::Seconds(30));
  }
  ASSERT_TRUE(Report(Acquire("a"), 0).ok());
  EXPECT_THAT(Results("status"), ElementsAre("failed", "ok"));
  EXPECT_EQ(Status().state(), "finished");
}

TEST_F(RecoveryTest, GivesARepeatedCallTheSameLease) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep).ok());
  auto request = From<v1::AcquireLeaseRequest>("a");
  request.set_idempotency_key("one");
  const v1::Lease lease = coordinator_->Acquire(request)->lease();
  EXPECT_EQ(coordinator_->Acquire(request)->lease().SerializeAsString(), lease.SerializeAsString());
  request.set_idempotency_key("kept waiting");
  EXPECT_FALSE(coordinator_->LookAgain(request)->has_lease());
  EXPECT_TRUE(Renew(lease, "a").ok());
}

TEST_F(RecoveryTest, GivesLeasesTheirWholeTimeAfterARestart) {
  Connect("a");
  Connect("b");
  ASSERT_TRUE(Submit(kSweep).ok());
  const v1::Lease kept = Acquire("a");
  const v1::Lease lost = Acquire("b");
  clock_.Advance(absl::Hours(1));
  Restart();
  Pass(absl::Seconds(29));
  EXPECT_TRUE(Renew(kept, "a").ok());
  Pass(absl::Seconds(1));
  EXPECT_TRUE(Report(kept, 0).ok());
  EXPECT_FALSE(Report(lost, 0).ok());
}

TEST_F(RecoveryTest, LeavesAStoppedServersLeasesAloneWhenEmbedded) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep, "", 3600).ok());
  const v1::Lease lease = Acquire("a");
  Restart(/*embedded=*/true);
  Connect("a");
  ASSERT_TRUE(Submit(kSweep + "name: local").ok());
  EXPECT_EQ(CasesOf(Acquire("a")), 2);
  Pass(absl::Minutes(1));
  Restart();
  EXPECT_TRUE(Report(lease, 0).ok());
  EXPECT_TRUE(Resume()->has_deadline_at()) << "it has not ended";
}

TEST_F(RecoveryTest, DoesNotCountItsOwnFreezeAgainstALease) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep).ok());
  const v1::Lease lease = Acquire("a");
  clock_.Advance(absl::Hours(1));
  Pass(absl::Seconds(20));
  EXPECT_TRUE(Report(lease, 0).ok());
}

TEST_F(RecoveryTest, CountsOnItsAgentsForTenSecondsAfterARestart) {
  Connect("a");
  Connect("b");
  Restart();
  Connect("a");
  Pass(absl::Seconds(9));
  EXPECT_EQ(Submit(kSweep)->total(), 4);
  Pass(absl::Seconds(1));
  EXPECT_EQ(Submit(kSweep)->total(), 2);
}

TEST_F(RecoveryTest, RetriesACrashTwiceAndRestsADeviceThatKeepsCrashing) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep + "kernels: [tuned, plain]").ok());
  for (int i = 0; i < 2; ++i) CrashFirstCase("a");
  EXPECT_THAT(Results("error"), ElementsAre());
  CrashFirstCase("a");
  EXPECT_THAT(Results("error"), ElementsAre(HasSubstr("SIGSEGV")));
  for (int i = 0; i < 2; ++i) CrashFirstCase("a");
  EXPECT_THAT(coordinator_->Agents()->agents(0).rests().at(0).last_crash(), HasSubstr("SIGSEGV"));
  EXPECT_THAT(Status().activities(), ElementsAre(HasSubstr("resting")));
  Pass(absl::Seconds(119));
  EXPECT_EQ(CasesOf(Acquire("a")), 0);
  Pass(absl::Seconds(1));
  for (int i = 0; i < 3; ++i) CrashFirstCase("a");
  EXPECT_EQ(Status().state(), "finished") << "after a rest, a crash is final";
}

TEST_F(RecoveryTest, GivesUpOnADeviceThatStaysAwayAndResumesOnItsReturn) {
  Connect("a");
  ASSERT_TRUE(Submit(kSweep).ok());
  ASSERT_TRUE(Report(Acquire("a"), 0).ok());
  Pass(absl::Seconds(29) + absl::Hours(1));
  EXPECT_THAT(Status().activities(), ElementsAre(HasSubstr("a: away since")));
  Pass(absl::Seconds(1));
  EXPECT_THAT(Results("status || ifnull(error, '')"), ElementsAre(HasSubstr("away for 1 h"), "ok"));

  EXPECT_EQ(Resume()->state(), "running");
  const v1::Lease lease = Acquire("a");
  ASSERT_EQ(CasesOf(lease), 1);
  ASSERT_TRUE(Report(lease, 0, "key", 0.25).ok());
  EXPECT_THAT(Results("batch_size || ' ' || latency_s"), ElementsAre("1 0.5", "2 0.25"));
  EXPECT_EQ(Resume()->state(), "finished");
}

TEST_F(RecoveryTest, CancelsWhatIsLeftAtTheDeadline) {
  Connect("a");
  EXPECT_FALSE(Submit(kSweep, "", -1).ok());
  ASSERT_TRUE(Submit(kSweep, "", 10).ok());
  const v1::Lease lease = Acquire("a");
  Pass(absl::Seconds(9));
  EXPECT_TRUE(Report(lease, 0).ok());
  Pass(absl::Seconds(1));
  EXPECT_THAT(Results("status || ifnull(error, '')"), ElementsAre(HasSubstr("deadline"), "ok"));
  EXPECT_FALSE(Resume()->has_deadline_at());
  EXPECT_FALSE(Report(lease, 1).ok()) << "resuming revives no attempt";
}

TEST_F(RecoveryTest, ResumesASweepThatNeverHadDevices) {
  ASSERT_TRUE(Submit(kSweep).ok());
  Pass(absl::Seconds(30));
  ASSERT_EQ(Status().state(), "failed");
  Connect("a");
  EXPECT_EQ(Resume()->total(), 2);
}

TEST_F(RecoveryTest, ResumesOnlyItsOwnDevicesWhenEmbedded) {
  Connect("a");
  Connect("b");
  ASSERT_TRUE(Submit(kSweep).ok());
  Restart(/*embedded=*/true);
  Connect("c");
  EXPECT_THAT(Resume().status().message(), HasSubstr("has not ended"));
  ASSERT_TRUE(coordinator_->Cancel(About<v1::CancelSweepRequest>("s")).ok());
  EXPECT_THAT(Resume().status().message(), HasSubstr("other agents' devices"));
  Connect("a");
  ASSERT_TRUE(Resume().ok());
  EXPECT_THAT(Results("agent"), ElementsAre("b", "b"));
}

TEST_F(RecoveryTest, DeletesOnlyASweepThatHasEnded) {
  Connect("a");
  v1::DeleteSweepRequest request;
  request.set_sweep_id(Submit(kSweep)->sweep_id());
  ASSERT_TRUE(Report(Acquire("a"), 0).ok());
  EXPECT_TRUE(absl::IsFailedPrecondition(coordinator_->Delete(request)));
  ASSERT_TRUE(coordinator_->Cancel(About<v1::CancelSweepRequest>("s")).ok());
  ASSERT_TRUE(Submit(kSweep + "name: other").ok() && Report(Acquire("a"), 0).ok());
  EXPECT_TRUE(coordinator_->Delete(request).ok());
  EXPECT_THAT(Results("sweep_name || (SELECT count(*) FROM samples)"), ElementsAre("other1"));
}

TEST_F(RecoveryTest, GivesANameToOneLiveAgentAndLetsARestartedOneIn) {
  Connect("a");
  const auto poll = [&] {
    return coordinator_->Acquire(From<v1::AcquireLeaseRequest>("a")).status();
  };
  v1::RegisterRequest other = Registration("a");
  other.mutable_agent()->set_run_id("restarted");
  EXPECT_TRUE(coordinator_->Register(other).ok());
  EXPECT_TRUE(absl::IsAlreadyExists(poll()));
  other.mutable_agent()->set_instance_id("twin");
  Pass(absl::Seconds(29));
  EXPECT_TRUE(absl::IsAlreadyExists(coordinator_->Register(other)));
  Pass(absl::Seconds(1));
  EXPECT_TRUE(coordinator_->Register(other).ok());
  EXPECT_TRUE(absl::IsNotFound(poll()));
}

TEST_F(RecoveryTest, TellsAnAgentOfAnotherVersionWhatToUpgrade) {
  v1::RegisterRequest request = Registration("a");
  request.mutable_agent()->set_protocol_version(kProtocolVersion + 1);
  EXPECT_THAT(coordinator_->Register(request).message(), HasSubstr("upgrade the coordinator"));
  request.mutable_agent()->set_protocol_version(kProtocolVersion - 1);
  EXPECT_THAT(coordinator_->Register(request).message(), HasSubstr("upgrade the agent"));
}

TEST_F(RecoveryTest, KeepsAnAgentToItsOwnLeasesAndDevices) {
  v1::RegisterRequest request = Registration("a");
  request.add_devices()->set_device_id("a/cpu:cpu");
  ASSERT_TRUE(coordinator_->Register(request).ok() && Submit(kSweep).ok());
  const v1::Lease lease = Acquire("a", "a");
  v1::ReportResultRequest report = ReportFor(lease, 0, "key", 1);
  report.mutable_host()->set_agent("b");
  EXPECT_TRUE(absl::IsPermissionDenied(coordinator_->Report(report)));
  EXPECT_TRUE(absl::IsPermissionDenied(Release(lease, "b")));
  Pass(absl::Minutes(1));
  request = Registration("b");
  request.add_devices()->set_device_id("a/cpu:cpu");
  EXPECT_THAT(coordinator_->Register(request).message(), HasSubstr("belongs to the agent a"));
}

TEST_F(RecoveryTest, ForgetsARegistrationThatWasNotCommitted) {
  EXPECT_FALSE(coordinator_
                   ->Together([&] {
                     Connect("a");
                     return absl::UnavailableError("the disk is full");
                   })
                   .ok());
  EXPECT_FALSE(coordinator_->HasConnectedDevice());
}

}  // namespace
}  // namespace ridgeline
