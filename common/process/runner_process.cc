#include "common/process/runner_process.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "common/system/clock.h"
#include "common/system/log.h"
#include "common/system/status.h"
#include "common/text/secrets.h"
#include "common/text/text.h"

namespace ridgeline {
namespace {

constexpr size_t kMaxLineBytes = 64 << 20;
// How often a wait looks at its stop token. Each wake-up takes a core from the runner for a moment.
constexpr absl::Duration kStopLatency = absl::Milliseconds(250);

struct Pipe {
  Descriptor read;
  Descriptor write;
};

absl::StatusOr<Pipe> NewPipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe");
  return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
}

// Empty at the end of the stream.
std::string ReadSome(const Descriptor& source) {
  std::array<char, 1 << 16> buffer;
  const ssize_t count = TEMP_FAILURE_RETRY(read(source.get(), buffer.data(), buffer.size()));
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

// Notices a process that has stopped using the CPU.
class StallWatch {
 public:
  StallWatch(pid_t pid, absl::Duration limit) : pid_(pid), limit_(limit) {}

  bool HasStalled() {
    clockid_t clock{};
    timespec time{};
    if (clock_getcpuclockid(pid_, &clock) != 0 || clock_gettime(clock, &time) != 0) return false;
    const absl::Duration used = absl::DurationFromTimespec(time);
    // Counting looks, not time, leaves out a spell in which the agent was stopped too.
    idle_ = std::exchange(used_, used) == used ? idle_ + kStopLatency : absl::ZeroDuration();
    return idle_ >= limit_;
  }

 private:
  pid_t pid_;
  absl::Duration limit_;
  absl::Duration used_;
  absl::Duration idle_;
};

}  // namespace

absl::Status ToStatus(const protocol::Failed& failure) {
  return ToStatus(Error(failure.fault, failure.message));
}

absl::StatusOr<std::unique_ptr<RunnerProcess>> RunnerProcess::Start(const RunnerCommand& command) {
  ASSIGN_OR_RETURN(Pipe requests, NewPipe());
  ASSIGN_OR_RETURN(Pipe events, NewPipe());
  ASSIGN_OR_RETURN(Pipe errors, NewPipe());
  std::unique_ptr<RunnerProcess> runner(new RunnerProcess);
  runner->secrets_ = command.secrets;
  runner->is_hosted_ = command.is_hosted;
  std::vector<std::string> arguments = command.arguments;
  arguments.insert(arguments.begin(), command.program);
  ASSIGN_OR_RETURN(runner->process_, Subprocess::Start({.arguments = arguments,
                                                        .input = requests.read.get(),
                                                        .output = events.write.get(),
                                                        .errors = errors.write.get(),
                                                        .environment = command.environment,
                                                        .joins_group = command.is_hosted,
                                                        .has_descendants = command.hosts_engine}));
  runner->requests_ = std::move(requests.write);
  runner->events_ = std::move(events.read);
  runner->errors_ = std::move(errors.read);
  return runner;
}

void RunnerProcess::Send(const protocol::Request& request) {
  if (std::exchange(paused_, false)) process_->Signal(SIGCONT);
  requests_.WriteAll(protocol::Encode(request));
}

void RunnerProcess::Pause() {
  paused_ = true;
  process_->Signal(SIGSTOP);
}

void RunnerProcess::ReadErrors() {
  constexpr size_t kMostLogged = 64 << 10;
  const std::string text = ReadSome(errors_);
  if (text.empty()) errors_ = Descriptor();
  last_words_.Add(text);
  if (is_hosted_) {
    std::fwrite(text.data(), 1, text.size(), stderr);
    return;
  }
  if (error_bytes_ > kMostLogged) return;
  error_bytes_ += text.size();
  unlogged_ += text;
  const size_t whole = text.empty() ? unlogged_.size() : unlogged_.rfind('\n') + 1;
  if (whole > 0)
    LogInfo("runner: ",
            absl::StripAsciiWhitespace(WithoutSecrets(unlogged_.substr(0, whole), secrets_)));
  unlogged_.erase(0, whole);
  if (error_bytes_ > kMostLogged) LogInfo("runner: what else it prints is not logged");
}

std::string RunnerProcess::Printed() const {
  const std::string own = last_words_.Text();
  return WithoutSecrets(own.empty() ? servers_words_ : own, secrets_);
}

absl::Status RunnerProcess::Death() {
  const std::string ending = process_->Wait(absl::Seconds(2)).value_or("closed its output");
  // A pipe holds one reading's worth.
  if (pollfd rest{errors_.get(), POLLIN}; poll(&rest, 1, 0) > 0) ReadErrors();
  return absl::AbortedError(absl::StrCat(
      "the runner ", ending, ending.ends_with("SIGKILL") ? ", perhaps for lack of memory" : "",
      AfterPrinting(Printed())));
}

absl::StatusOr<std::string> RunnerProcess::ReceiveLine(absl::Duration deadline,
                                                       const std::stop_token& stop) {
  StallWatch watch(pid(), stall_limit_);
  size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos) {
    const absl::Duration left = deadline - SystemClock().Monotonic();
    if (stop.stop_requested()) return absl::CancelledError("interrupted");
    if (left <= absl::ZeroDuration()) return absl::DeadlineExceededError("the runner is silent");
    if (unread_.size() > kMaxLineBytes)
      return absl::AbortedError("the runner sent an endless line");

    std::array<pollfd, 2> sources = {{{errors_.get(), POLLIN}, {events_.get(), POLLIN}}};
    const int ready = poll(sources.data(), sources.size(),
                           1 + absl::ToInt64Milliseconds(std::min(left, kStopLatency)));
    if (ready == 0 && watch.HasStalled()) {
      return absl::DeadlineExceededError("the runner hung, and did nothing for " +
                                         HumanDuration(absl::ToDoubleSeconds(stall_limit_)));
    }
    if (sources[0].revents != 0) ReadErrors();
    if (sources[1].revents == 0) continue;
    const std::string more = ReadSome(events_);
    if (more.empty()) return Death();
    unread_ += more;
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

absl::StatusOr<protocol::Event> RunnerProcess::DecodeWithoutSecrets(const std::string& line) const {
  const auto mask = [this](std::string& text) { text = WithoutSecrets(text, secrets_); };
  try {
    protocol::Event event = protocol::DecodeEvent(line);
    if (auto* failure = std::get_if<protocol::Failed>(&event)) mask(failure->message);
    if (auto* ended = std::get_if<protocol::Ended>(&event); ended != nullptr && ended->failure)
      mask(ended->failure->message);
    if (auto* prepared = std::get_if<protocol::Prepared>(&event)) mask(prepared->engine_version);
    if (auto* served = std::get_if<protocol::Served>(&event)) {
      for (ServedRequest& request : served->requests) mask(request.error);
    }
    return event;
  } catch (const Error& error) {
    return absl::AbortedError(WithoutSecrets(error.what(), secrets_));
  }
}

absl::StatusOr<protocol::Event> RunnerProcess::Receive(absl::Duration timeout,
                                                       std::stop_token stop) {
  const absl::Duration deadline = SystemClock().Monotonic() + timeout;
  while (true) {
    ASSIGN_OR_RETURN(const std::string line, ReceiveLine(deadline, stop));
    ASSIGN_OR_RETURN(protocol::Event event, DecodeWithoutSecrets(line));
    auto* const printed = std::get_if<protocol::Printed>(&event);
    if (printed == nullptr) return event;
    servers_words_ = std::move(printed->words);
  }
}

absl::StatusOr<std::vector<protocol::Event>> RunnerProcess::Ask(const protocol::Request& request,
                                                                absl::Duration timeout,
                                                                std::stop_token stop) {
  Send(request);
  std::vector<protocol::Event> events;
  while (true) {
    ASSIGN_OR_RETURN(protocol::Event event, Receive(timeout, stop));
    if (const auto* failure = std::get_if<protocol::Failed>(&event)) return ToStatus(*failure);
    if (std::holds_alternative<protocol::Done>(event)) return events;
    const auto* const progress = std::get_if<protocol::Progressed>(&event);
    if (progress != nullptr && listener_) listener_(*progress);
    events.push_back(std::move(event));
  }
}

}  // namespace ridgeline
