#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "common/process/last_words.h"
#include "common/process/subprocess.h"
#include "common/system/descriptor.h"
#include "measure/protocol.h"

namespace ridgeline {

// The agent's end of the pipe protocol. Tests substitute a simulated runner.
class RunnerChannel {
 public:
  virtual ~RunnerChannel() = default;

  // Wakes a runner that was paused. If it has died, the next Receive says so.
  virtual void Send(const protocol::Request& request) = 0;

  // DeadlineExceeded: nothing came in time. Cancelled: a stop was requested. Aborted: the runner
  // died or sent nonsense, and the message says how.
  virtual absl::StatusOr<protocol::Event> Receive(absl::Duration timeout, std::stop_token stop) = 0;

  // Stops all of its processes until the next request, so that none of their threads spins.
  virtual void Pause() = 0;
  // Receive gives up early on a runner that uses no CPU time for this long.
  virtual void set_stall_limit(absl::Duration limit) = 0;
  // As LastWords gives them, of the runner or its engine.
  virtual std::string Printed() const { return ""; }
  virtual bool IsAlive() = 0;
  virtual pid_t pid() const = 0;
};

struct RunnerCommand {
  std::filesystem::path program;
  std::map<std::string, std::string> environment;  // Set on top of the agent's.
  std::vector<std::string> arguments;
  std::vector<std::string> secrets;  // Whatever it says is cleared of them.
  bool hosts_engine = false;         // Whatever it starts is stopped and ended with it.
  bool is_hosted = false;  // The caller is such a host, and passes on what the runner prints.

  bool operator==(const RunnerCommand&) const = default;
};

// A runner as a child process, which is killed on destruction, and dies with the thread that
// started it. The process must ignore SIGPIPE. Not thread-safe.
class RunnerProcess : public RunnerChannel {
 public:
  static absl::StatusOr<std::unique_ptr<RunnerProcess>> Start(const RunnerCommand& command);

  void Send(const protocol::Request& request) override;
  absl::StatusOr<protocol::Event> Receive(absl::Duration timeout, std::stop_token stop) override;

  // Sends a request and returns its events up to Done. Failed becomes the status, and `timeout`
  // counts from the last event.
  absl::StatusOr<std::vector<protocol::Event>> Ask(const protocol::Request& request,
                                                   absl::Duration timeout, std::stop_token stop);

  // Ask tells it of each Progressed as it comes.
  void set_listener(std::function<void(const protocol::Progressed&)> listener) {
    listener_ = std::move(listener);
  }

  // The same, for a request that is answered by one event.
  template <typename Answer>
  absl::StatusOr<Answer> AskFor(const protocol::Request& request, absl::Duration timeout,
                                std::stop_token stop) {
    const absl::StatusOr<std::vector<protocol::Event>> events =
        Ask(request, timeout, std::move(stop));
    if (!events.ok()) return events.status();
    for (const protocol::Event& event : *events) {
      if (const auto* answer = std::get_if<Answer>(&event)) return *answer;
    }
    return absl::InternalError("the runner did not answer");
  }

  void Pause() override;
  void set_stall_limit(absl::Duration limit) override { stall_limit_ = limit; }
  std::string Printed() const override;
  bool IsAlive() override { return !process_->Wait(absl::ZeroDuration()); }
  pid_t pid() const override { return process_->pid(); }

 private:
  RunnerProcess() = default;

  void ReadErrors();
  absl::Status Death();
  absl::StatusOr<std::string> ReceiveLine(absl::Duration deadline, const std::stop_token& stop);
  absl::StatusOr<protocol::Event> DecodeWithoutSecrets(const std::string& line) const;

  Descriptor requests_;
  Descriptor events_;
  Descriptor errors_;
  std::unique_ptr<Subprocess> process_;
  std::vector<std::string> secrets_;
  bool is_hosted_ = false;
  bool paused_ = false;
  absl::Duration stall_limit_ = absl::InfiniteDuration();
  std::function<void(const protocol::Progressed&)> listener_;
  std::string unread_;    // Of `events_`.
  std::string unlogged_;  // Of `errors_`, until its line is whole.
  size_t error_bytes_ = 0;
  LastWords last_words_;
  std::string servers_words_;
};

absl::Status ToStatus(const protocol::Failed& failure);

}  // namespace ridgeline
