#include "engines/support/server_process.h"

#include <absl/strings/match.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cstring>

#include "common/system/clock.h"
#include "common/system/paths.h"
#include "common/text/secrets.h"
#include "runner/sdk/process_meter.h"

namespace ridgeline {
namespace {

constexpr size_t kPipeBytes = 1 << 20;
constexpr size_t kKeptStartBytes = 4 << 20;

std::atomic<bool> withholds_words = false;

}  // namespace

LoggedProcess::LoggedProcess(std::vector<std::string> command,
                             const std::map<std::string, std::string>& environment,
                             Listener listener)
    : name_(std::filesystem::path(command.front()).filename()) {
  command.front() = ExpandHome(command.front());
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw Error(Fault::kInternal, "cannot make a pipe: ", std::strerror(errno));
  output_ = Descriptor(ends[0]);
  const Descriptor input(ends[1]);
  fcntl(output_.get(), F_SETFL, O_NONBLOCK);
  fcntl(output_.get(), F_SETPIPE_SZ, kPipeBytes);
  auto started = Subprocess::Start({.arguments = std::move(command),
                                    .output = input.get(),
                                    .errors = input.get(),
                                    .environment = environment,
                                    .joins_group = true});
  if (!started.ok())
    throw Error(Fault::kInvalid, started.status().message(), "; correct the engines file");
  process_ = *std::move(started);
  watcher_ = std::jthread([this, listener = std::move(listener)](const std::stop_token& stop) {
    Watch(listener, stop);
  });
}

size_t LoggedProcess::Drain() {
  const std::scoped_lock lock(mutex_);
  std::array<char, 1 << 16> buffer;
  size_t total = 0;
  for (ssize_t count = 0;
       total < kPipeBytes && (count = read(output_.get(), buffer.data(), buffer.size())) > 0;
       total += count) {
    const std::string_view text(buffer.data(), count);
    if (start_.size() < kKeptStartBytes) start_ += text;
    last_words_.Add(text);
  }
  return total;
}

void LoggedProcess::Watch(const Listener& listener, const std::stop_token& stop) {
  constexpr size_t kFloodBytes = 32 << 10;
  absl::Duration next_telling;
  for (bool has_news = false; !stop.stop_requested();) {
    const size_t bytes = Drain();
    has_news = has_news || bytes > 0;
    if (has_news && SystemClock().Monotonic() >= next_telling) {
      listener(Words());
      has_news = false;
      next_telling = SystemClock().Monotonic() + absl::Milliseconds(500);
    }
    // Waking for each line would take a core from timed runs, and sleeping would stall a flood.
    if (pollfd more{output_.get(), POLLIN}; bytes >= kFloodBytes) {
      poll(&more, 1, 20);
    } else {
      SystemClock().Sleep(absl::Milliseconds(50), stop);
    }
  }
}

std::string LoggedProcess::Output() {
  Drain();
  const std::scoped_lock lock(mutex_);
  return start_;
}

std::string LoggedProcess::Words() {
  const std::scoped_lock lock(mutex_);
  return withholds_words ? "" : last_words_.Text();
}

std::string LoggedProcess::Finish() {
  if (process_->Wait(absl::Minutes(1)) != "exited with status 0")
    Fail(Fault::kInternal, name_ + " hung");
  return Output();
}

void LoggedProcess::AwaitReady(HttpClient& client, double seconds) {
  const auto is_ready = [&] {
    const int64_t health = client.Get("/../health").status;
    return health == 200 || (health >= 400 && health < 500 && client.Get("/models").status == 200);
  };
  const double deadline = ProcessMeter().Seconds() + seconds;
  while (!is_ready()) {
    if (process_->Wait(absl::Milliseconds(50)) || ProcessMeter().Seconds() > deadline)
      Fail(Fault::kInternal, Concat(name_, " was not ready within start_seconds (", seconds, ")"));
  }
}

void LoggedProcess::Fail(Fault fault, const std::string& what) {
  const std::optional<std::string> ending = process_->Wait(absl::Milliseconds(500));
  Drain();
  throw Error(fault, ending ? name_ + " " + *ending : what, AfterPrinting(Words()));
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

void WithholdServersWords() { withholds_words = true; }

std::string ServersWords(std::string_view text) {
  if (!withholds_words) return std::string(WholeWords(text, 900));
  if (absl::StrContainsIgnoreCase(text, "context") || absl::StrContainsIgnoreCase(text, "too long"))
    return "the prompt is past its context";
  return "its words are withheld, since they may repeat a prompt; see its own log";
}

std::string ProblemWith(const HttpReply& reply) {
  if (reply.is_too_long) return "the server went on far past the tokens that were asked for";
  if (reply.status == 0) return "it broke off: " + reply.body;
  const bool wants_key = reply.status == 401 || reply.status == 403;
  return Concat("the server answered ", reply.status, ": ", ServersWords(reply.body),
                wants_key ? "; give its key as OPENAI_API_KEY under the engine's env" : "");
}

void CheckReply(const HttpReply& reply, LoggedProcess* server) {
  if (reply.status == 200) return;
  if (reply.status != 0 || reply.is_too_long) throw Error(Fault::kInternal, ProblemWith(reply));
  if (server != nullptr) server->Fail(Fault::kEngineLost, "the server broke off: " + reply.body);
  throw Error(Fault::kInternal, "the server cannot be reached: ", reply.body,
              "; check that it runs at its url");
}

}  // namespace ridgeline
