#include "agent/runners/live_case.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "agent/runners/ending.h"
#include "common/rpc/conversions.h"
#include "common/text/text.h"
#include "measure/statistics.h"

namespace ridgeline {

LiveCase::LiveCase(Contender& contender, size_t index, const TurnContext& context)
    : contender_(contender), index_(index), context_(context), result_(contender.base) {}

bool LiveCase::CanGoOn() const {
  return !ended_ && contender_.runner.channel() != nullptr && !context_.stop.stop_requested();
}

std::optional<double> LiveCase::SetPowerLimit() {
  // Controllers hold the mean of up to a second to the limit.
  constexpr double kSettleSeconds = 1;
  const absl::StatusOr<bool> changed =
      contender_.set_power_limit ? contender_.set_power_limit() : false;
  if (changed.ok()) return *changed ? kSettleSeconds : 0;
  End(changed.status());
  return std::nullopt;
}

template <typename Ask>
auto LiveCase::InItsTurn(const Ask& ask) {
  Telemetry& telemetry = contender_.telemetry;
  const double timeout_seconds = context_.method.timeout_seconds();
  telemetry.SetRunners(context_.runners());
  telemetry.BeginTurn();
  const absl::Duration start = context_.clock.Monotonic();
  auto answer = ask(Waiting{.patience = absl::Seconds(timeout_seconds) - elapsed_,
                            .stop = context_.stop,
                            .hear = [this](const protocol::Event& event) { Hear(event); },
                            .poll = [&] { telemetry.Poll(index_); },
                            .poll_every = telemetry.PollEvery()});
  elapsed_ += context_.clock.Monotonic() - start;
  if (absl::IsDeadlineExceeded(answer.status())) {
    End(absl::DeadlineExceededError(absl::StrCat(
        "the case took over timeout_seconds (", timeout_seconds, ")",
        AfterPrinting(contender_.runner.last_words()), "; raise that, or measure fewer runs")));
  } else if (!answer.ok() && !absl::IsCancelled(answer.status())) {
    End(answer.status());
  }
  return answer;
}

std::optional<LiveCase::Taken> LiveCase::TakeTurn(int64_t round, int64_t runs, bool renews) {
  // A turn that spans a suspend has no samples, and is taken again.
  while (CanGoOn()) {
    // A turn that times nothing leaves the change, and the settling, to the next.
    const std::optional<double> settle_seconds = runs > 0 ? SetPowerLimit() : 0;
    if (!settle_seconds) break;
    const absl::Duration before = elapsed_;
    auto outcome = InItsTurn([&](const Waiting& waiting) {
      return contender_.runner.TakeTurn(
          {index_, round, runs, renews && contender_.renews_buffers, *settle_seconds}, waiting);
    });
    if (!outcome.ok()) break;
    if (const auto* ended = std::get_if<protocol::Ended>(&*outcome)) {
      Complete(*ended);
      break;
    }
    auto& sampled = std::get<protocol::Sampled>(*outcome);
    Add(sampled);
    if (runs == 0 || !sampled.samples.empty())
      return Taken{std::move(sampled.samples), absl::ToDoubleSeconds(elapsed_ - before)};
  }
  return std::nullopt;
}

void LiveCase::Hear(const protocol::Event& event) {
  if (std::holds_alternative<protocol::WindowOpened>(event)) {
    contender_.telemetry.OpenEnergyWindow();
  } else if (const auto* served = std::get_if<protocol::Served>(&event)) {
    Add(*served);
  } else if (const auto* use = std::get_if<protocol::Sampled>(&event);
             use != nullptr && result_.has_serving()) {
    Add(*use);
  } else if (const auto* window = std::get_if<protocol::WindowClosed>(&event)) {
    if (const auto energy = contender_.telemetry.CloseEnergyWindow(window->seconds, window->tokens))
      *result_.mutable_energy() = *energy;
  }
}

void LiveCase::Add(const protocol::Sampled& sampled) {
  for (const Sample& sample : sampled.samples) {
    *result_.add_samples() = ToProto(sample);
    unprobed_.push_back(sample.latency_s);
  }
  if (const auto peak = sampled.peak_memory_bytes)
    result_.set_peak_memory_bytes(std::max(result_.peak_memory_bytes(), *peak));
  result_.mutable_conditions()->insert(sampled.conditions.begin(), sampled.conditions.end());
  run_seconds_ = sampled.run_seconds;
  cpu_seconds_ += sampled.cpu_seconds;
  wall_seconds_ += sampled.wall_seconds;
  contender_.telemetry.NoteTurn(index_);
}

void LiveCase::Add(const protocol::Served& served) {
  for (const ServedRequest& request : served.requests) {
    v1::Sample& sample = *result_.add_samples();
    sample.set_round(request.round);
    sample.set_unix_ns(request.unix_ns);
    sample.set_latency_s(request.latency_s);
    sample.set_ttft_s(request.ttft_s);
    sample.set_tokens(request.tokens);
    sample.set_error(ValidUtf8(request.error.substr(0, 200)));
  }
  v1::Serving& serving = *result_.mutable_serving();
  serving.set_requests_per_sec(served.requests_per_sec);
  if (served.itl_p99_s) serving.set_itl_p99_s(*served.itl_p99_s);
  if (served.percentile_needs_s) serving.set_percentile_needs_s(*served.percentile_needs_s);
  for (const std::string& flag : served.flags) result_.add_flags(flag);
  result_.mutable_conditions()->insert(served.conditions.begin(), served.conditions.end());
}

void LiveCase::Serve() {
  if (!CanGoOn() || !SetPowerLimit()) return;
  v1::Method method = context_.method;
  if (method.percentile() == 0) method.set_percentile(99);
  // The runner then ends in good order, with what it has.
  const double limit_seconds = 0.9 * method.timeout_seconds();
  const auto ended = InItsTurn([&](const Waiting& waiting) {
    return contender_.runner.Serve({index_,
                                    SamplingOf(method),
                                    limit_seconds,
                                    contender_.energy_window_seconds > 0,
                                    {method.stop_above().begin(), method.stop_above().end()}},
                                   waiting);
  });
  if (ended.ok()) Complete(*ended);
}

void LiveCase::ProbeCeilings() {
  std::vector<double> latencies = std::exchange(unprobed_, {});
  if (!CanGoOn() || !contender_.probe_ceilings || latencies.empty()) return;
  std::optional<v1::Moment> moment = contender_.probe_ceilings(attempt().work(), result_);
  if (!moment) return;
  moment->set_latency_s(Median(std::move(latencies)));
  *result_.add_moments() = *std::move(moment);
}

void LiveCase::Conclude() {
  const std::optional<double> settle_seconds = CanGoOn() ? SetPowerLimit() : std::nullopt;
  if (!settle_seconds) return;
  const auto ended = InItsTurn([&](const Waiting& waiting) {
    return contender_.runner.Conclude(
        {index_, context_.method.profile(), contender_.energy_window_seconds, *settle_seconds},
        waiting);
  });
  if (ended.ok()) Complete(*ended);
}

void LiveCase::Complete(const protocol::Ended& ended) {
  if (ended.logit_error) result_.set_logit_error(*ended.logit_error);
  for (const auto& [name, value] : ended.conditions) (*result_.mutable_conditions())[name] = value;
  for (const std::string& flag : ended.flags) result_.add_flags(flag);
  if (ended.profile) AddProfile(*ended.profile, result_);
  if (contender_.threads > 0 && wall_seconds_ > 0) {
    // The two clocks are not read at the same instant, so a fully busy run can come out over 1.
    result_.set_utilization(std::min(1.0, cpu_seconds_ / wall_seconds_ / contender_.threads));
  }
  contender_.telemetry.Conclude(index_, result_);
  End(ended.failure ? ToStatus(*ended.failure) : absl::OkStatus());
}

void LiveCase::End(const absl::Status& outcome) {
  ended_ = true;
  if (absl::IsResourceExhausted(outcome) && context_.runners().size() > 1) {
    contender_.crowded_out.push_back(attempt());
    return;
  }
  result_.set_elapsed_seconds(absl::ToDoubleSeconds(elapsed_));
  contender_.listener.Report(attempt(), EndedWith(std::move(result_), outcome));
}

}  // namespace ridgeline
