#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <optional>

#include "agent/runners/ceiling_keeper.h"
#include "common/system/clock.h"
#include "measure/protocol.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// Lets the best probes of each ceiling take turns with the cases, so that a share of the roof
// compares like moments. After one failure it probes no more.
class CeilingTurns {
 public:
  // Gives the probe's rate. It runs in a process of its own, which no case's memory counts.
  using RunProbe = std::function<absl::StatusOr<double>(const protocol::ProbeTurn&)>;

  // `clock` must outlive it. The probes' buffers may take `spare_bytes`.
  CeilingTurns(const Clock& clock, double spare_bytes, RunProbe run_probe)
      : clock_(clock),
        started_at_(clock.Monotonic()),
        spare_bytes_(spare_bytes),
        run_probe_(std::move(run_probe)) {}

  // Of the ceilings that set a tenth or more of that cost's floor. Nothing if there are none, or
  // they cannot be probed.
  std::optional<v1::Moment> Now(const CeilingKeeper& keeper, const Setup& setup, const Cost& cost,
                                std::string_view arithmetic = "");

 private:
  struct Kept {
    protocol::ProbeTurn request;
    double per_second = 0;
    absl::Duration sampled_at = -absl::InfiniteDuration();
  };

  std::optional<double> BestRateOf(const std::vector<protocol::ProbeTurn>& probes);
  std::optional<double> RateOf(const protocol::ProbeTurn& request);

  const Clock& clock_;
  absl::Duration started_at_;
  double spare_bytes_;
  RunProbe run_probe_;
  std::map<std::string, Kept> kept_;
  bool failed_ = false;
};

}  // namespace ridgeline
