#include "coordinator/analysis/result_check.h"

#include <algorithm>
#include <cmath>

#include "common/rpc/conversions.h"
#include "common/system/status.h"
#include "measure/keys.h"

namespace ridgeline {
namespace {

bool IsPositive(double value) { return std::isfinite(value) && value > 0; }

bool IsUsable(const v1::Shape& message) {
  if (!message.ledger().empty()) {
    if (!Capture([&]() -> absl::StatusOr<Ledger> { return ParseLedger(message.ledger()); }).ok())
      return false;
    if (!HasArchitecture(message)) return true;
  }
  const auto shape = Capture([&]() -> absl::StatusOr<Architecture> { return FromProto(message); });
  return shape.ok() && !ProblemWith(*shape) && (!message.has_draft() || IsUsable(message.draft()));
}

bool IsUsable(const v1::Ceilings& ceilings) {
  const auto& levels = ceilings.levels();
  return IsPositive(ceilings.flops_per_second()) && IsPositive(ceilings.launch_seconds()) &&
         !levels.empty() && levels.rbegin()->capacity_bytes() == 0 &&
         std::ranges::all_of(levels, IsPositive, &v1::MemoryLevel::bytes_per_second);
}

bool IsPossible(const v1::Moment& moment) {
  const auto is_rate = [](double rate) { return rate == 0 || IsPositive(rate); };
  return IsPositive(moment.latency_s()) && is_rate(moment.flops_per_second()) &&
         is_rate(moment.bytes_per_second());
}

}  // namespace

absl::Status CheckResult(const v1::ReportResultRequest& request) {
  const v1::Result& result = request.result();
  if (request.idempotency_key().empty() ||
      std::ranges::count(kResultStatuses, result.status()) == 0) {
    return absl::InvalidArgumentError("a result needs an idempotency key and a known status");
  }
  if ((result.has_shape() || !result.operators().empty()) && !IsUsable(result.shape())) {
    return absl::InvalidArgumentError("the model's shape is out of range, or of a later release");
  }
  if (result.has_ceilings() && !IsUsable(result.ceilings())) {
    return absl::InvalidArgumentError("ceilings must be above zero, and end with main memory");
  }
  const bool needs_own_precision =
      (result.has_ceilings() && result.shape().ledger().empty()) || !result.operators().empty();
  if ((!result.precision().empty() &&
       !(needs_own_precision ? IsOwnPrecision : IsPlainName)(result.precision())) ||
      (result.has_perplexity() && !IsPositive(result.perplexity()))) {
    return absl::InvalidArgumentError("the precision is unknown, or the perplexity impossible");
  }
  if (!std::ranges::all_of(result.moments(), IsPossible) || result.turn_group().size() > 64)
    return absl::InvalidArgumentError("a moment is impossible, or the turn group too long");
  const bool all_positive =
      std::ranges::all_of(result.samples(), IsPositive, &v1::Sample::latency_s);
  const v1::Serving& serving = result.serving();
  const auto is_time = [](double seconds) { return seconds == 0 || IsPositive(seconds); };
  if (result.has_serving() &&
      !(IsPositive(serving.requests_per_sec()) && is_time(serving.itl_p99_s()) &&
        is_time(serving.percentile_needs_s())))
    return absl::InvalidArgumentError("the figures of serving are impossible");
  if (!std::ranges::all_of(result.samples(), is_time, &v1::Sample::ttft_s))
    return absl::InvalidArgumentError("a time to the first token is impossible");
  if (!is_time(result.health().flops_per_second()) || !is_time(result.health().bytes_per_second()))
    return absl::InvalidArgumentError("a device's speed is impossible");
  if (!all_positive ||
      (result.status() == "ok" && !result.has_health() && SamplesOf(result).empty())) {
    return absl::InvalidArgumentError("an ok result needs samples, and each must be above zero");
  }
  return absl::OkStatus();
}

absl::Status CheckRecord(const v1::Record& record) {
  const v1::Result& details = record.result().details();
  const bool sound =
      (!record.snapshot().has_ceilings() || IsUsable(record.snapshot().ceilings())) &&
      (!details.has_shape() || IsUsable(details.shape())) &&
      std::ranges::all_of(details.samples(), IsPositive, &v1::Sample::latency_s);
  return sound ? absl::OkStatus()
               : absl::InvalidArgumentError(
                     "it holds an impossible ceiling, shape or sample; export it again");
}

}  // namespace ridgeline
