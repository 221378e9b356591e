// The child reads a RunSqlRequest from stdin and writes length-delimited RunSqlResponses to stdout.
// It exits with its status's code, and leaves the message in stderr.
#include "coordinator/service/sql_process.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <absl/time/time.h>
#include <fcntl.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/util/delimited_message_util.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>

#include <array>
#include <iostream>

#include "common/process/subprocess.h"
#include "common/system/descriptor.h"
#include "common/system/paths.h"
#include "common/system/status.h"
#include "coordinator/service/batcher.h"
#include "storage/user_sql.h"

namespace ridgeline {
namespace {

double TimeoutSeconds(const v1::RunSqlRequest& request) {
  return request.has_timeout_seconds() ? request.timeout_seconds() : 10;
}

void DieAfter(decltype(ITIMER_REAL) clock, double seconds) {
  const itimerval timer{.it_value =
                            absl::ToTimeval(absl::Seconds(seconds) + absl::Microseconds(1))};
  setitimer(clock, &timer, nullptr);
}

// A pipe that ends early once it is unwanted.
class ChildOutput : public google::protobuf::io::CopyingInputStream {
 public:
  ChildOutput(const Descriptor& pipe, const std::function<bool()>& is_unwanted)
      : pipe_(pipe), is_unwanted_(is_unwanted) {}

  int Read(void* buffer, int size) override {
    for (pollfd source{pipe_.get(), POLLIN}; poll(&source, 1, 50) <= 0;) {
      if (is_unwanted_()) return 0;
    }
    return static_cast<int>(TEMP_FAILURE_RETRY(read(pipe_.get(), buffer, size)));
  }

 private:
  const Descriptor& pipe_;
  const std::function<bool()>& is_unwanted_;
};

absl::Status StatusOfChild(std::string_view ending, const Descriptor& errors, double seconds) {
  const std::string timeout = absl::FormatDuration(absl::Seconds(seconds));
  if (ending.ends_with("SIGPROF"))
    return absl::OutOfRangeError("the SQL took over " + timeout +
                                 "; narrow it, or raise --timeout");
  if (ending.ends_with("SIGALRM")) {
    return absl::OutOfRangeError("the SQL took over " + timeout +
                                 ", with the wait for its rows to be read; send them to a file, or "
                                 "raise --timeout");
  }
  std::string message(2000, '\0');
  message.resize(std::max<ssize_t>(pread(errors.get(), message.data(), message.size(), 0), 0));
  int code = 0;
  if (absl::SimpleAtoi(absl::StripPrefix(ending, "exited with status "), &code))
    return {static_cast<absl::StatusCode>(code), ValidUtf8(message)};
  return absl::InternalError(absl::StrCat("the process that ran the SQL ", ending));
}

}  // namespace

int SqlChildMain(const std::string& database) {
  v1::RunSqlRequest request;
  if (!request.ParseFromIstream(&std::cin)) return static_cast<int>(absl::StatusCode::kInternal);
  DieAfter(ITIMER_PROF, TimeoutSeconds(request));
  // A reader that pauses must not hold a snapshot, and with it the database's log, for long.
  DieAfter(ITIMER_REAL, 2 * TimeoutSeconds(request) + 1);
  setpriority(PRIO_PROCESS, 0, 5);
  Batcher<v1::RunSqlResponse> batcher([](const v1::RunSqlResponse& response) {
    return google::protobuf::util::SerializeDelimitedToFileDescriptor(response, STDOUT_FILENO);
  });
  const auto name_columns = [&](const std::vector<std::string>& columns) {
    for (const std::string& column : columns) batcher.message().add_columns(ValidUtf8(column));
  };
  const absl::Status status =
      storage::RunUserSql(database, request.sql(), name_columns,
                          [&](const storage::Row& row) { return batcher.AddRow(row); });
  if (status.ok()) batcher.Flush();
  std::cerr << status.message();
  return status.raw_code();
}

absl::Status RunSqlInChild(const std::string& database, const v1::RunSqlRequest& request,
                           const std::function<bool(const v1::RunSqlResponse&)>& write,
                           const std::function<bool()>& is_unwanted) {
  const double seconds = TimeoutSeconds(request);
  if (!(seconds > 0 && seconds <= 300))
    return absl::InvalidArgumentError(
        "the timeout for SQL must be above zero, and at most 5 minutes");
  const Descriptor input(memfd_create("sql", MFD_CLOEXEC));
  const Descriptor errors(memfd_create("errors", MFD_CLOEXEC));
  std::array<int, 2> ends{};
  if (!input.WriteAll(request.SerializeAsString()) || lseek(input.get(), 0, SEEK_SET) != 0 ||
      pipe2(ends.data(), O_CLOEXEC) != 0)
    return absl::ErrnoToStatus(errno, "cannot start a process for the SQL");
  const Descriptor output(ends[0]);
  Descriptor childs_end(ends[1]);
  ASSIGN_OR_RETURN(const auto child,
                   Subprocess::Start({.arguments = {ProgramDirectory() / "coordinator",
                                                    std::string(kSqlChildCommand), database},
                                      .input = input.get(),
                                      .output = childs_end.get(),
                                      .errors = errors.get()}));
  childs_end = Descriptor();

  ChildOutput source(output, is_unwanted);
  google::protobuf::io::CopyingInputStreamAdaptor stream(&source);
  bool heard = true;
  for (v1::RunSqlResponse response;
       heard &&
       google::protobuf::util::ParseDelimitedFromZeroCopyStream(&response, &stream, nullptr);
       response.Clear())
    heard = write(response);
  if (!heard || is_unwanted()) return absl::CancelledError("the caller has hung up");
  return StatusOfChild(child->Wait(absl::Seconds(10)).value_or("hung"), errors, seconds);
}

}  // namespace ridgeline
