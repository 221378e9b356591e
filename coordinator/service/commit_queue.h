#pragma once

#include <absl/status/status.h>

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "coordinator/scheduling/coordinator.h"

namespace ridgeline {

// The answer to a call that comes while the coordinator stops.
absl::Status StoppingError();

// The one thread that changes a Coordinator. Calls that arrive during a commit share the next, so
// one sync of the disk serves many. Thread-safe.
class CommitQueue {
 public:
  using Work = std::function<absl::Status()>;
  using Done = std::function<void(const absl::Status&)>;
  // Hears how long each transaction took, after its calls are done.
  using Observer = std::function<void(absl::Duration, const absl::Status&)>;

  // Results can wait in their spools, so a backlog of them holds up no lease.
  enum class Urgency { kPrompt, kBulk };

  // `coordinator` must outlive the queue.
  CommitQueue(Coordinator& coordinator, Observer observer);
  ~CommitQueue() { Stop(); }

  // Calls `done` once: with the outcome of `work` when that is on disk, or with why it is not.
  void Post(Work work, Done done, Urgency urgency = Urgency::kPrompt);
  // The same, waiting for the outcome.
  absl::Status Run(Work work);

  // Finishes what is queued, and refuses more.
  void Stop();

 private:
  struct Call {
    Work work;
    Done done;
    absl::Status outcome;
  };

  std::vector<Call> NextGroup();
  void Commit(std::vector<Call>& group);

  Coordinator& coordinator_;
  Observer observer_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Call> prompt_;
  std::deque<Call> bulk_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace ridgeline
