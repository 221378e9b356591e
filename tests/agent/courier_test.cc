#include "agent/service/courier.h"

#include <gmock/gmock.h>

#include "common/system/log.h"
#include "tests/support/files.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;

class CourierTest : public ::testing::Test {
 protected:
  CourierTest() { SetLogThreshold(Severity::kError); }

  static v1::ReportResultRequest Report(const std::string& token) {
    v1::ReportResultRequest report;
    report.set_attempt_token(token);
    report.mutable_result()->set_status("ok");
    return report;
  }

  std::vector<std::string> Spooled() const {
    std::vector<std::string> tokens;
    for (const Spool::Entry& entry : Spool(folder_.path(), "").Recover())
      tokens.push_back(entry.report.attempt_token());
    return tokens;
  }

  // Adds the reports to a new courier, whose coordinator gives one answer to every good result.
  absl::Status Deliver(const std::vector<std::string>& tokens, const absl::Status& answer,
                       const std::filesystem::path& spool = "") {
    Courier courier(
        Spool(folder_.path() / spool, ""),
        [&](const v1::ReportResultRequest& report, std::stop_token) {
          const bool good = report.result().status() == "ok";
          if (answer.ok() || !good)
            taken_.push_back(report.attempt_token() + " " + report.result().status());
          return good ? answer : absl::OkStatus();
        },
        absl::Milliseconds(1));
    for (const std::string& token : tokens) courier.Add(Report(token));
    return courier.Flush(absl::Minutes(1), {});
  }

  TempFolder folder_;
  std::vector<std::string> taken_;
};

TEST_F(CourierTest, WritesAResultBeforeItIsSentAndRemovesItAfter) {
  std::vector<std::string> at_sending;
  Courier courier(Spool(folder_.path(), ""), [&](const v1::ReportResultRequest&, std::stop_token) {
    at_sending = Spooled();
    return absl::OkStatus();
  });
  courier.Add(Report("a"));
  ASSERT_TRUE(courier.Flush(absl::Minutes(1), {}).ok());
  EXPECT_THAT(at_sending, ElementsAre("a"));
  EXPECT_THAT(Spooled(), ElementsAre());
}

TEST_F(CourierTest, KeepsResultsInOrderAcrossRestartsUntilTheyAreTaken) {
  EXPECT_TRUE(absl::IsUnavailable(Deliver({"a", "b"}, absl::UnavailableError("away"))));
  EXPECT_TRUE(absl::IsUnauthenticated(Deliver({"c"}, absl::UnauthenticatedError("revoked"))));
  EXPECT_TRUE(Deliver({"d"}, absl::OkStatus()).ok());
  EXPECT_THAT(taken_, ElementsAre("a ok", "b ok", "c ok", "d ok"));
}

TEST_F(CourierTest, DropsAStaleResultAndFailsTheCaseOfAnInvalidOne) {
  EXPECT_TRUE(Deliver({"stale"}, absl::FailedPreconditionError("expired")).ok());
  EXPECT_TRUE(Deliver({"invalid"}, absl::InvalidArgumentError("no samples")).ok());
  EXPECT_THAT(taken_, ElementsAre("invalid failed"));
  EXPECT_THAT(Spooled(), ElementsAre());
}

TEST_F(CourierTest, KeepsAResultWhileTheCoordinatorFailsOnEveryReport) {
  int calls = 0;
  Courier courier(
      Spool(folder_.path(), ""),
      [&](const v1::ReportResultRequest& report, std::stop_token) {
        if (++calls <= 13) return absl::InternalError("out of memory");
        taken_.push_back(report.result().status());
        return absl::OkStatus();
      },
      absl::Milliseconds(1));
  courier.Add(Report("a"));
  while (absl::IsUnavailable(courier.Flush(absl::Minutes(1), {}))) {
  }
  EXPECT_THAT(taken_, ElementsAre("ok"));
}

TEST_F(CourierTest, SendsFromMemoryWhenTheSpoolCannotBeWritten) {
  folder_.Write("file", "");
  EXPECT_TRUE(Deliver({"a"}, absl::OkStatus(), "file/spool").ok());
  EXPECT_THAT(taken_, ElementsAre("a ok"));
}

TEST_F(CourierTest, LeavesDamagedAndLaterFilesAlone) {
  const std::filesystem::path damaged = *Spool(folder_.path(), "").Add(Report("aaaa"));
  std::string bytes = ReadBytes(damaged);
  bytes[bytes.rfind("aaaa")] = 'b';
  folder_.Write(damaged.filename(), bytes);
  const auto later = folder_.Write("000000000002.result", "ridgeline-spool 2\n");
  EXPECT_TRUE(Deliver({"c"}, absl::OkStatus()).ok());
  EXPECT_THAT(taken_, ElementsAre("c ok"));
  EXPECT_EQ(ReadBytes(damaged), bytes);
  EXPECT_TRUE(std::filesystem::exists(later));
  ASSERT_FALSE(Deliver({"d"}, absl::UnavailableError("away")).ok());
  EXPECT_TRUE(Spool(folder_.path(), "renamed").Recover().empty());
}

}  // namespace
}  // namespace ridgeline
