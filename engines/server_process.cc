#include "engines/server_process.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>

#include "agent/devices/system_files.h"
#include "common/system/descriptor.h"
#include "common/system/paths.h"
#include "runner/sdk/process_meter.h"

namespace ridgeline {
namespace {

// Whole lines, so that no secret is cut in two and missed. The last ones are kept.
std::string LastLines(const std::string& text) {
  constexpr size_t kKeptBytes = 900;
  std::vector<std::string_view> lines =
      absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
  size_t bytes = 0;
  auto first = lines.end();
  while (first != lines.begin() && (bytes == 0 || bytes + first[-1].size() <= kKeptBytes))
    bytes += (--first)->size();
  return absl::StrJoin(first, lines.end(), " | ");
}

}  // namespace

LoggedProcess::LoggedProcess(std::vector<std::string> command,
                             const std::map<std::string, std::string>& environment,
                             std::filesystem::path log)
    : name_(std::filesystem::path(command.front()).filename()), log_(std::move(log)) {
  command.front() = ExpandHome(command.front());
  const Descriptor output(
      open(log_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600));
  auto started = Subprocess::Start({.arguments = std::move(command),
                                    .output = output.get(),
                                    .errors = output.get(),
                                    .environment = environment,
                                    .joins_group = true});
  if (!started.ok())
    throw Error(Fault::kInvalid, started.status().message(), "; correct the engines file");
  process_ = *std::move(started);
}

std::string LoggedProcess::Output() const { return SystemFiles().Text(log_).value_or(""); }

std::string LoggedProcess::Finish() {
  if (process_->Wait(absl::Minutes(1)) != "exited with status 0")
    Fail(Fault::kInternal, name_ + " hung");
  return Output();
}

void LoggedProcess::AwaitReady(HttpClient& client, const std::string& path, double seconds) {
  const double deadline = ProcessMeter().Seconds() + seconds;
  while (client.Get(path).status != 200) {
    if (process_->Wait(absl::Milliseconds(50)) || ProcessMeter().Seconds() > deadline)
      Fail(Fault::kInternal, Concat(name_, " was not ready within start_seconds (", seconds, ")"));
  }
}

void LoggedProcess::Fail(Fault fault, const std::string& what) {
  const std::optional<std::string> ending = process_->Wait(absl::Milliseconds(500));
  const std::string words = LastLines(Output());
  throw Error(fault, ending ? name_ + " " + *ending : what,
              words.empty() ? "" : ", after printing: ", words);
}

int FreePort() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(probe.get(), generic, size) != 0 || getsockname(probe.get(), generic, &size) != 0)
    throw Error(Fault::kInternal, "cannot get a port on 127.0.0.1: ", std::strerror(errno));
  return ntohs(address.sin_port);
}

void CheckReply(const HttpReply& reply, LoggedProcess* server) {
  if (reply.status == 200) return;
  if (reply.status != 0)
    throw Error(Fault::kInternal, "the server answered ", reply.status, ": ",
                LastLines(reply.body));
  if (server != nullptr) server->Fail(Fault::kEngineLost, "the server broke off: " + reply.body);
  throw Error(Fault::kInternal, "the server cannot be reached: ", reply.body,
              "; check that it runs at its url");
}

}  // namespace ridgeline
