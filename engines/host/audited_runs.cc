#include "engines/host/audited_runs.h"

#include <algorithm>

#include "measure/keys.h"
#include "measure/work_cost.h"
#include "runner/sdk/process_meter.h"

namespace ridgeline {
namespace {

class AuditedRuns : public Runnable {
 public:
  AuditedRuns(const Work& work, HostedEngine::Run run, RunAudit& audit,
              std::optional<int64_t>& peak_bytes)
      : work_(work), run_(std::move(run)), audit_(audit), peak_bytes_(peak_bytes) {}

  void Run() override {
    const double start = ProcessMeter().Seconds();
    const protocol::Ran ran = run_();
    audit_.Add(ran, ProcessMeter().Seconds() - start);
    seconds_ = ran.seconds;
    if (TraitsOf(work_.phase).times_steps && ran.counted_new_tokens > 0)
      seconds_ *= 1.0 * work_.new_tokens / ran.counted_new_tokens;
    peak_bytes_ = std::max(peak_bytes_, ran.peak_memory_bytes);
  }

  std::optional<double> OwnSeconds() const override { return seconds_; }
  int64_t steps() const override { return StepsPerRun(work_); }
  int64_t tokens() const override { return TokensPerLatency(work_) * steps(); }

 private:
  Work work_;
  HostedEngine::Run run_;
  RunAudit& audit_;
  std::optional<int64_t>& peak_bytes_;
  double seconds_ = 0;
};

}  // namespace

void RunAudit::Add(const protocol::Ran& ran, double wall_seconds) {
  ++runs_;
  CheckTime(ran.seconds, wall_seconds);
  CountDrafts(ran);
  for (const auto& [name, count] : {std::pair(kCountedLength, ran.counted_length),
                                    {kCountedNewTokens, ran.counted_new_tokens}}) {
    if (count == 0) continue;
    double& mean = evidence_.conditions[name];
    mean += (static_cast<double>(count) - mean) / static_cast<double>(runs_);
    evidence_.flags.insert(kMeanLengthsFlag);
  }
  queued_runs_ += ran.was_queued ? 1 : 0;
  evidence_.flags.erase(kQueuedFlag);
  if (2 * queued_runs_ > runs_) evidence_.flags.insert(kQueuedFlag);
}

void RunAudit::CheckTime(double seconds, double wall_seconds) {
  constexpr double kQuickestStep = 1e-6;
  // A cache that cannot be cut back is filled again, untimed. And one answer may be late by chance.
  const bool is_all_timed = work_.phase != Phase::kDecode && work_.cached_tokens == 0;
  if (is_all_timed && wall_seconds > 300 * seconds + 0.005) ++implausibly_short_runs_;
  if (seconds >= kQuickestStep * StepsPerRun(work_) && seconds <= 1.01 * wall_seconds + 0.001 &&
      (runs_ < 3 || implausibly_short_runs_ < runs_))
    return;
  throw Error(Fault::kInternal, "the engine reports a time of ", seconds,
              " s, and by the agent's own clock it answered after ", wall_seconds,
              " s; it must give the seconds of one whole run");
}

void RunAudit::CountDrafts(const protocol::Ran& ran) {
  drafted_tokens_ += ran.drafted_tokens;
  accepted_tokens_ += ran.accepted_tokens;
  if (drafted_tokens_ == 0 && has_draft_ && work_.new_tokens >= 3)
    throw Error(Fault::kInternal,
                "the engine did not use the draft; check that it takes these two models together");
  if (drafted_tokens_ == 0) return;
  const int64_t rounds = runs_ * work_.batch_size * (TokensToAskFor(work_) - 1) - accepted_tokens_;
  evidence_.conditions[kDraftLength] = 1.0 * drafted_tokens_ / std::max<int64_t>(rounds, 1);
  evidence_.conditions[kAcceptance] = 1.0 * accepted_tokens_ / drafted_tokens_;
  if (!has_draft_) evidence_.flags.insert(kSpeculativeFlag);
}

std::unique_ptr<Runnable> NewAuditedRuns(const Work& work, HostedEngine::Run run, RunAudit& audit,
                                         std::optional<int64_t>& peak_bytes) {
  return std::make_unique<AuditedRuns>(work, std::move(run), audit, peak_bytes);
}

}  // namespace ridgeline
