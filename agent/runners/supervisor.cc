#include "agent/runners/supervisor.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "agent/runners/ending.h"
#include "common/rpc/conversions.h"
#include "common/system/status.h"

namespace ridgeline {

Supervisor::Supervisor(const std::vector<v1::Attempt>& attempts, const v1::Result& base,
                       const Context& context)
    : method_(context.lease.method()),
      threads_(context.lease.setup().threads()),
      clock_(context.clock),
      reference_time_(context.reference_time),
      narrate_(context.narrate),
      telemetry_(context.telemetry),
      listener_(context.listener) {
  for (const v1::Attempt& attempt : attempts) entries_.push_back({attempt, base});
}

absl::Duration Supervisor::Patience() const {
  if (announced_ == nullptr)
    return absl::Seconds(method_.cooldown_seconds()) + absl::Minutes(5) + reference_time_;
  return absl::Seconds(method_.timeout_seconds()) - announced_->elapsed -
         (clock_.Monotonic() - turn_start_);
}

absl::StatusOr<protocol::Event> Supervisor::Await(RunnerEvents& runner, std::stop_token stop) {
  while (announced_ != nullptr) {
    telemetry_.Poll(announced_ - entries_.data());
    if (Patience() <= telemetry_.PollEvery()) break;
    absl::StatusOr<protocol::Event> event = runner.Receive(telemetry_.PollEvery(), stop);
    if (!absl::IsDeadlineExceeded(event.status())) return event;
  }
  return runner.Receive(Patience(), stop);
}

bool Supervisor::Follow(RunnerEvents& runner, std::stop_token stop) {
  while (true) {
    const absl::StatusOr<protocol::Event> event = Await(runner, stop);
    if (event.ok() && std::holds_alternative<protocol::Done>(*event)) {
      announced_ = nullptr;
      Charge(absl::InternalError("the runner finished without a word on this case"));
      return true;
    }
    const absl::Status status = event.ok() ? Handle(*event) : event.status();
    if (status.ok()) continue;
    if (absl::IsDeadlineExceeded(status) && announced_ != nullptr) {
      Charge(absl::DeadlineExceededError(absl::StrCat("the case took over timeout_seconds (",
                                                      method_.timeout_seconds(),
                                                      "); raise that, or measure fewer runs")));
    } else if (!absl::IsCancelled(status)) {
      Charge(status);
    }
    return false;
  }
}

absl::StatusOr<Supervisor::Entry*> Supervisor::Find(size_t index) {
  if (index < entries_.size() && !entries_[index].ended) return &entries_[index];
  return absl::InternalError("the runner spoke of a case that it does not have");
}

absl::Status Supervisor::Handle(const protocol::Event& event) {
  if (const auto* began = std::get_if<protocol::Began>(&event)) {
    EndTurn();
    ASSIGN_OR_RETURN(announced_, Find(began->index));
    turn_start_ = clock_.Monotonic();
    if (std::exchange(reference_time_, absl::ZeroDuration()) > absl::ZeroDuration())
      narrate_(nullptr);
    telemetry_.BeginTurn();
  } else if (const auto* progress = std::get_if<protocol::Progressed>(&event)) {
    narrate_(progress);
  } else if (const auto* sampled = std::get_if<protocol::Sampled>(&event)) {
    ASSIGN_OR_RETURN(Entry* const entry, Find(sampled->index));
    AddRound(*entry, *sampled);
  } else if (std::holds_alternative<protocol::WindowOpened>(event)) {
    telemetry_.OpenEnergyWindow();
  } else if (const auto* window = std::get_if<protocol::WindowClosed>(&event)) {
    const auto energy = telemetry_.CloseEnergyWindow(window->seconds, window->tokens);
    if (energy && announced_ != nullptr) *announced_->result.mutable_energy() = *energy;
  } else if (const auto* ended = std::get_if<protocol::Ended>(&event)) {
    ASSIGN_OR_RETURN(Entry* const entry, Find(ended->index));
    Complete(*entry, *ended);
  } else if (const auto* failed = std::get_if<protocol::Failed>(&event)) {
    return ToStatus(*failed);
  }
  return absl::OkStatus();
}

void Supervisor::AddRound(Entry& entry, const protocol::Sampled& sampled) {
  EndTurn();
  v1::Result& result = entry.result;
  for (const Sample& sample : sampled.samples) *result.add_samples() = ToProto(sample);
  if (const auto peak = sampled.peak_memory_bytes) {
    result.set_peak_memory_bytes(std::max(result.peak_memory_bytes(), *peak));
  }
  entry.cpu_seconds += sampled.cpu_seconds;
  entry.wall_seconds += sampled.wall_seconds;
  telemetry_.NoteTurn(sampled.index);
  listener_.SetProgress(entry.attempt, sampled.progress);
}

void Supervisor::Complete(Entry& entry, const protocol::Ended& ended) {
  EndTurn();
  v1::Result& result = entry.result;
  if (ended.logit_error) result.set_logit_error(*ended.logit_error);
  result.mutable_conditions()->insert(ended.conditions.begin(), ended.conditions.end());
  if (ended.profile) AddProfile(*ended.profile, result);
  if (threads_ > 0 && entry.wall_seconds > 0) {
    // The two clocks are not read at the same instant, so a fully busy run can come out just
    // over 1.
    result.set_utilization(std::min(1.0, entry.cpu_seconds / entry.wall_seconds / threads_));
  }
  telemetry_.Conclude(ended.index, result);
  End(entry, ended.failure ? ToStatus(*ended.failure) : absl::OkStatus());
}

void Supervisor::EndTurn() {
  if (announced_ != nullptr) announced_->elapsed += clock_.Monotonic() - turn_start_;
  announced_ = nullptr;
}

void Supervisor::End(Entry& entry, const absl::Status& outcome) {
  entry.ended = true;
  entry.result.set_elapsed_seconds(absl::ToDoubleSeconds(entry.elapsed));
  listener_.Report(entry.attempt, EndedWith(std::move(entry.result), outcome));
}

// With no case announced it is everyone's fault, or a runner that always fails so would be given
// the same cases for ever.
void Supervisor::Charge(const absl::Status& fault) {
  const Entry* const culprit = announced_;
  EndTurn();
  for (Entry& entry : entries_) {
    if (!entry.ended && (culprit == nullptr || culprit == &entry)) End(entry, fault);
  }
}

}  // namespace ridgeline
