#include "agent/service/result_sender.h"

#include <gmock/gmock.h>

#include "common/system/log.h"
#include "tests/support/files.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;

class ResultSenderTest : public ::testing::Test {
 protected:
  ResultSenderTest() { SetLogThreshold(Severity::kError); }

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

  // Adds the reports to a new sender, whose coordinator gives one answer to every good result.
  absl::Status Deliver(const std::vector<std::string>& tokens, const absl::Status& answer,
                       const std::filesystem::path& spool = "") {
    ResultSender sender(
        Spool(folder_.path() / spool, ""),
        [&](const v1::ReportResultRequest& report, std::stop_token) {
          const bool good = report.result().status() == "ok";
          if (answer.ok() || !good)
            taken_.push_back(report.attempt_token() + " " + report.result().status());
          return good ? answer : absl::OkStatus();
        },
        absl::Milliseconds(1));
    for (const std::string& token : tokens) sender.Add(Report(token));
    return sender.Flush(absl::Minutes(1), {});
  }

  TempFolder folder_;
  std::vector<std::string> taken_;
};

TEST_F(ResultSenderTest, WritesAResultBeforeItIsSentAndRemovesItAfter) {
  std::vector<std::string> at_sending;
  ResultSender sender(Spool(folder_.path(), ""),
                      [&](const v1::ReportResultRequest&, std::stop_token) {
                        at_sending = Spooled();
                        return absl::OkStatus();
                      });
  sender.Add(Report("a"));
  ASSERT_TRUE(sender.Flush(absl::Minutes(1), {}).ok());
  EXPECT_THAT(at_sending, ElementsAre("a"));
  EXPECT_THAT(Spooled(), ElementsAre());
}

TEST_F(ResultSenderTest, KeepsResultsInOrderAcrossRestartsUntilTheyAreTaken) {
  EXPECT_TRUE(absl::IsUnavailable(Deliver({"a", "b"}, absl::UnavailableError("away"))));
  EXPECT_TRUE(absl::IsUnauthenticated(Deliver({"c"}, absl::UnauthenticatedError("revoked"))));
  EXPECT_TRUE(Deliver({"d"}, absl::OkStatus()).ok());
  EXPECT_THAT(taken_, ElementsAre("a ok", "b ok", "c ok", "d ok"));
}

TEST_F(ResultSenderTest, DropsAStaleResultAndFailsTheCaseOfAnInvalidOne) {
  EXPECT_TRUE(Deliver({"stale"}, absl::FailedPreconditionError("expired")).ok());
  EXPECT_TRUE(Deliver({"invalid"}, absl::InvalidArgumentError("no samples")).ok());
  EXPECT_THAT(taken_, ElementsAre("invalid failed"));
  EXPECT_THAT(Spooled(), ElementsAre());
}

TEST_F(ResultSenderTest, KeepsAResultWhileTheCoordinatorFailsOnEveryReport) {
  int calls = 0;
  ResultSender sender(
      Spool(folder_.path(), ""),
      [&](const v1::ReportResultRequest& report, std::stop_token) {
        if (++calls <= 13) return absl::InternalError("out of memory");
        taken_.push_back(report.result().status());
        return absl::OkStatus();
      },
      absl::Milliseconds(1));
  sender.Add(Report("a"));
  while (absl::IsUnavailable(sender.Flush(absl::Minutes(1), {}))) {
  }
  EXPECT_THAT(taken_, ElementsAre("ok"));
}

TEST_F(ResultSenderTest, SendsFromMemoryWhenTheSpoolCannotBeWritten) {
  folder_.Write("file", "");
  EXPECT_TRUE(Deliver({"a"}, absl::OkStatus(), "file/spool").ok());
  EXPECT_THAT(taken_, ElementsAre("a ok"));
}

TEST_F(ResultSenderTest, LeavesDamagedAndLaterFilesAlone) {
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
