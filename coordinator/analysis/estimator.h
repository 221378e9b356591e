#pragma once

#include <functional>

#include "common/devices/datasheets.h"
#include "coordinator/analysis/prediction.h"

namespace ridgeline {

// A line of published_runs.csv.
struct PublishedRun {
  const Datasheet* device;
  ModelCase model_case;
  std::string precision;
  double latency_s = 0;
};

std::span<const PublishedRun> PublishedRuns();

// Tells what llama.cpp would reach on a device that nobody has measured here. A plain model of the
// datasheet gives a first time. A Gaussian process over the published runs then corrects it: each
// part of that time has its own factor, which runs share the more they have in common.
class Estimator {
 public:
  // It learns from the runs that pass `is_used`.
  explicit Estimator(const std::function<bool(const PublishedRun&)>& is_used = nullptr);
  ~Estimator();

  // The device must have a bandwidth. The interval is meant to hold 9 in 10 of such results.
  // `launch_seconds` replaces what a launch cost the published devices.
  Prediction Estimate(const ModelCase& target, std::string_view precision, const Datasheet& device,
                      std::optional<double> launch_seconds = std::nullopt) const;

  struct Situation;

 private:
  // With the factor of their covariance.
  std::vector<double> Whitened(std::vector<double> values) const;

  std::vector<Situation> runs_;
  std::vector<std::vector<double>> factor_;  // Cholesky's, by rows.
  std::vector<double> misses_;               // Logarithms of time over first time, whitened.
};

// Whether the case is unlike all published runs.
bool IsExtrapolated(const ModelCase& target, std::string_view precision);

}  // namespace ridgeline
