#include "coordinator/tuning/posterior.h"

#include <cmath>
#include <numeric>
#include <tuple>

namespace ridgeline {
namespace {

constexpr double kKnobDeviation = 0.25;
constexpr double kBatchDeviation = 0.3;

double Dot(const std::vector<double>& a, const std::vector<double>& b, size_t count) {
  return std::inner_product(a.begin(), a.begin() + count, b.begin(), 0.0);
}

}  // namespace

Posterior::Posterior(std::vector<Observed> observed) : observed_(std::move(observed)) {
  const double origin = observed_.front().value;
  for (Observed& one : observed_) one.value -= origin;
  // Single changes say nothing of how settings interact, so the first stays unless it is outdone.
  constexpr double kClearlyLikelier = 1;
  double best = interaction_ = 0.05;
  double likelihood = Fit() + kClearlyLikelier;
  for (const double other : {0.02, 0.15}) {
    interaction_ = other;
    if (const double own = Fit(); own > likelihood)
      std::tie(likelihood, best) = std::pair(own, other);
  }
  interaction_ = best;
  Fit();
}

double Posterior::Covariance(const Choice& a, const Choice& b) const {
  double covariance = a == b ? interaction_ * interaction_ : 0;
  for (size_t knob = 0; knob < a.size(); ++knob)
    covariance += a[knob] == b[knob] ? kKnobDeviation * kKnobDeviation : 0;
  return covariance;
}

double Posterior::Fit() {
  factor_.clear();
  std::vector<double> values;
  double likelihood = 0;
  for (const Observed& one : observed_) {
    std::vector<double> row;
    for (size_t other = 0; other <= factor_.size(); ++other)
      row.push_back(Covariance(one.choice, observed_[other].choice) +
                    (one.batch == observed_[other].batch ? kBatchDeviation * kBatchDeviation : 0));
    row = Whitened(std::move(row));
    row.back() = std::sqrt(row.back() + one.variance - Dot(row, row, factor_.size()));
    likelihood -= std::log(row.back());
    factor_.push_back(std::move(row));
    values.push_back(one.value);
  }
  whitened_ = Whitened(std::move(values));
  return likelihood - Dot(whitened_, whitened_, whitened_.size()) / 2;
}

std::vector<double> Posterior::Whitened(std::vector<double> values) const {
  for (size_t i = 0; i < factor_.size(); ++i)
    values[i] = (values[i] - Dot(factor_[i], values, i)) / factor_[i][i];
  return values;
}

Posterior::Difference Posterior::Of(const Choice& choice, const Choice& base) const {
  std::vector<double> shared;
  shared.reserve(observed_.size());
  for (const Observed& one : observed_)
    shared.push_back(Covariance(choice, one.choice) - Covariance(base, one.choice));
  shared = Whitened(std::move(shared));
  const double prior = 2 * (Covariance(base, base) - Covariance(choice, base));
  return {Dot(shared, whitened_, shared.size()),
          std::sqrt(std::max(prior - Dot(shared, shared, shared.size()), 0.0))};
}

}  // namespace ridgeline
