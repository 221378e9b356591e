#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <variant>

#include "common/process/runner_process.h"
#include "common/system/clock.h"

namespace ridgeline {

// How a request is waited for.
struct Waiting {
  // For the whole request. It starts again whenever the runner tells of progress.
  absl::Duration patience;
  std::stop_token stop;
  std::function<void(const protocol::Event&)> hear = [](const protocol::Event&) {};
  // Is called at the start, and then at least that often.
  std::function<void()> poll = [] {};
  absl::Duration poll_every = absl::InfiniteDuration();
};

// The agent's handle on one runner, which runs only during a call. A runner that crashes, hangs or
// loses its device is ended at once. Errors are as in RunnerChannel::Receive, or the runner's own.
class LiveRunner {
 public:
  // `clock` must outlive it.
  LiveRunner(std::unique_ptr<RunnerChannel> channel, const Clock& clock)
      : channel_(std::move(channel)), clock_(clock) {}

  // Does nothing if it has that load already.
  absl::StatusOr<protocol::Loaded> Load(const protocol::Load& request, const Waiting& waiting);
  absl::StatusOr<protocol::Prepared> Prepare(const protocol::Prepare& request,
                                             const Waiting& waiting);
  // For a request that has no answer.
  absl::Status Tell(const protocol::Request& request, const Waiting& waiting) {
    return Ask(request, waiting).status();
  }
  using TurnOutcome = std::variant<protocol::Sampled, protocol::Ended>;
  absl::StatusOr<TurnOutcome> TakeTurn(const protocol::Turn& request, const Waiting& waiting);
  absl::StatusOr<protocol::Ended> Conclude(const protocol::Conclude& request,
                                           const Waiting& waiting);
  absl::StatusOr<protocol::Ended> Serve(const protocol::Serve& request, const Waiting& waiting);

  // For Calibrate or ProbeTurn.
  absl::StatusOr<protocol::Probed> Probe(const protocol::Request& request, const Waiting& waiting);

  const std::optional<protocol::Load>& loaded() const { return loaded_; }
  // Null once it has been ended.
  RunnerChannel* channel() const { return channel_.get(); }
  // What it had printed by then.
  const std::string& last_words() const { return last_words_; }

 private:
  // Gives the last event before Done, or that if there is none.
  absl::StatusOr<protocol::Event> Ask(const protocol::Request& request, const Waiting& waiting);
  absl::StatusOr<protocol::Event> Await(absl::Duration deadline, const Waiting& waiting);
  template <typename Answer>
  absl::StatusOr<Answer> Expect(absl::StatusOr<protocol::Event> event);

  std::unique_ptr<RunnerChannel> channel_;
  const Clock& clock_;
  std::string last_words_;
  std::optional<protocol::Load> loaded_;
  protocol::Loaded findings_;  // Of that load.
};

}  // namespace ridgeline
