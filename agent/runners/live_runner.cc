#include "agent/runners/live_runner.h"

#include <absl/strings/str_cat.h>

#include "common/system/status.h"

namespace ridgeline {

absl::StatusOr<protocol::Event> LiveRunner::Await(absl::Duration deadline, const Waiting& waiting) {
  while (true) {
    waiting.poll();
    const absl::Duration left = deadline - clock_.Monotonic();
    absl::StatusOr<protocol::Event> event =
        channel_->Receive(std::min(left, waiting.poll_every), waiting.stop);
    if (left <= waiting.poll_every || !absl::IsDeadlineExceeded(event.status())) return event;
  }
}

absl::StatusOr<protocol::Event> LiveRunner::Ask(const protocol::Request& request,
                                                const Waiting& waiting) {
  if (!channel_) return absl::AbortedError("the runner has ended");
  channel_->Send(request);
  protocol::Event answer = protocol::Done{};
  for (absl::Duration deadline = clock_.Monotonic() + waiting.patience;;) {
    absl::StatusOr<protocol::Event> event = Await(deadline, waiting);
    const auto* const failure = event.ok() ? std::get_if<protocol::Failed>(&*event) : nullptr;
    if (!event.ok() || (failure != nullptr && failure->fault == Fault::kEngineLost)) {
      last_words_ = channel_->Printed();
      channel_.reset();
      if (!absl::IsDeadlineExceeded(event.status()))
        return event.ok() ? ToStatus(*failure) : event.status();
      return absl::DeadlineExceededError(
          absl::StrCat(event.status().message(), AfterPrinting(last_words_)));
    }
    if (failure != nullptr || std::holds_alternative<protocol::Done>(*event)) {
      channel_->Pause();
      if (failure != nullptr) return ToStatus(*failure);
      return answer;
    }
    waiting.hear(*event);
    if (std::holds_alternative<protocol::Progressed>(*event)) {
      deadline = clock_.Monotonic() + waiting.patience;
    } else {
      answer = *std::move(event);
    }
  }
}

template <typename Answer>
absl::StatusOr<Answer> LiveRunner::Expect(absl::StatusOr<protocol::Event> event) {
  RETURN_IF_ERROR(event.status());
  if (auto* const answer = std::get_if<Answer>(&*event)) return std::move(*answer);
  channel_.reset();
  return absl::InternalError("the runner did not answer");
}

absl::StatusOr<protocol::Loaded> LiveRunner::Load(const protocol::Load& request,
                                                  const Waiting& waiting) {
  if (loaded_ == request) return findings_;
  loaded_.reset();
  ASSIGN_OR_RETURN(const protocol::Event answer, Ask(request, waiting));
  const auto* const found = std::get_if<protocol::Loaded>(&answer);
  loaded_ = request;
  return findings_ = found != nullptr ? *found : protocol::Loaded();
}

absl::StatusOr<protocol::Prepared> LiveRunner::Prepare(const protocol::Prepare& request,
                                                       const Waiting& waiting) {
  ASSIGN_OR_RETURN(const protocol::Event answer, Ask(request, waiting));
  const auto* const found = std::get_if<protocol::Prepared>(&answer);
  return found != nullptr ? *found : protocol::Prepared();
}

absl::StatusOr<LiveRunner::TurnOutcome> LiveRunner::TakeTurn(const protocol::Turn& request,
                                                             const Waiting& waiting) {
  ASSIGN_OR_RETURN(protocol::Event answer, Ask(request, waiting));
  if (const auto* ended = std::get_if<protocol::Ended>(&answer); ended != nullptr && ended->failure)
    return *ended;
  return Expect<protocol::Sampled>(std::move(answer));
}

absl::StatusOr<protocol::Ended> LiveRunner::Conclude(const protocol::Conclude& request,
                                                     const Waiting& waiting) {
  return Expect<protocol::Ended>(Ask(request, waiting));
}

absl::StatusOr<protocol::Ended> LiveRunner::Serve(const protocol::Serve& request,
                                                  const Waiting& waiting) {
  return Expect<protocol::Ended>(Ask(request, waiting));
}

absl::StatusOr<protocol::Probed> LiveRunner::Probe(const protocol::Request& request,
                                                   const Waiting& waiting) {
  return Expect<protocol::Probed>(Ask(request, waiting));
}

}  // namespace ridgeline
