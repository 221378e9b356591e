#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "common/cli/progress_line.h"
#include "coordinator/commands/connection.h"
#include "coordinator/commands/local_agent.h"

namespace ridgeline {

// What a command runs sweeps through: a fleet's coordinator, or its own with an agent for this
// machine. From its opening on, Ctrl-C cancels the sweeps that are followed. With a fleet, several
// threads may use it.
class SweepSession {
 public:
  // It is told each status until the sweep ends, and cancels it by giving a reason.
  using Watcher = std::function<std::string(const v1::SweepStatus&)>;

  static absl::StatusOr<std::unique_ptr<SweepSession>> Open(const Endpoint& endpoint,
                                                            const LocalAgent::Options& agent);

  // The session must outlive it.
  absl::StatusOr<std::unique_ptr<Connection>> Connect(Connection::Use use = Connection::Use::kRead);

  // Both return the sweep's last status. With no watcher, they show its progress.
  absl::StatusOr<v1::SweepStatus> Follow(Connection& connection, v1::SweepStatus status,
                                         const Watcher& watcher = nullptr);
  absl::StatusOr<v1::SweepStatus> Run(v1::SubmitSweepRequest request,
                                      const Watcher& watcher = nullptr);

  void ShowProgress(std::optional<double> fraction, const std::string& text);
  void ShowProgress(const v1::SweepStatus& status);
  void ClearProgress();

  bool is_interrupted() const { return interrupted_.stop_requested(); }
  // An error unless the sweep has finished with good results and no failure.
  absl::Status OutcomeOf(const v1::SweepStatus& status) const;

 private:
  explicit SweepSession(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  Endpoint endpoint_;
  std::stop_token interrupted_;
  std::unique_ptr<LocalAgent> local_;
  std::mutex line_mutex_;
  ProgressLine line_;
};

// Selects the results of one sweep.
v1::ResultFilter FilterOf(const v1::SweepStatus& status);

}  // namespace ridgeline
