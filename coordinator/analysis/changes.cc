#include "coordinator/analysis/changes.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "common/statistics/means.h"

namespace ridgeline {
namespace {

// For a whole series. The rest of the 1% is for noise that is not quite normal.
constexpr double kFalseAlarmChance = 0.005;

// The standard deviation, from neighbours' distances, which a few steps or outliers hardly move.
double NoiseOf(const std::vector<double>& series) {
  std::vector<double> distances;
  for (size_t i = 1; i < series.size(); ++i)
    distances.push_back(std::abs(series[i] - series[i - 1]));
  // Rounded figures often repeat, and are still no surer than this.
  constexpr double kLeastNoise = 0.001;
  return std::max(1.4826 * Median(distances) / std::numbers::sqrt2, kLeastNoise);
}

// The places of the values that have enough like them nearby to be part of a level.
std::vector<size_t> PlacesInCompany(const std::vector<double>& series, double noise) {
  std::vector<size_t> places;
  for (size_t i = 0; i < series.size(); ++i) {
    size_t alike = 0;
    for (size_t j = i - std::min(i, kShortestLevel); j <= i + kShortestLevel && j < series.size();
         ++j)
      alike += std::abs(series[j] - series[i]) <= 3.5 * noise ? 1 : 0;
    if (alike >= kShortestLevel) places.push_back(i);
  }
  return places;
}

// A series that is cut into levels.
class Levels {
 public:
  // Cuts it wherever that saves more than `penalty` of squared error, by dynamic programming.
  Levels(std::vector<double> values, double penalty) : values_(std::move(values)), sums_(1) {
    const double mean = Mean(values_);
    for (const double value : values_) sums_.push_back(sums_.back() + value - mean);
    std::vector<double> best(values_.size() + 1, -INFINITY);
    std::vector<size_t> last_start(best.size());
    best[0] = 0;
    for (size_t end = kShortestLevel; end < best.size(); ++end) {
      for (size_t start = 0; start + kShortestLevel <= end; ++start) {
        const double fit = best[start] + Explained(start, end) - penalty;
        if (fit <= best[end]) continue;
        best[end] = fit;
        last_start[end] = start;
      }
    }
    for (edges_ = {values_.size()}; edges_.back() > 0;) edges_.push_back(last_start[edges_.back()]);
    std::ranges::reverse(edges_);
  }

  // Cuts are numbered from 1, and cut i is where level i starts.
  size_t size() const { return edges_.size() - 1; }
  double MeanOf(size_t level) const { return Mean(Values(level)); }
  double StepAt(size_t cut) const { return MeanOf(cut) - MeanOf(cut - 1); }
  size_t StartOf(size_t level) const { return edges_[level]; }
  void Undo(size_t cut) { edges_.erase(edges_.begin() + cut); }
  void CutInHalves() { edges_ = {0, values_.size() / 2, values_.size()}; }

  // How far the distance between two levels may be off, but for that chance.
  double ReachBetween(size_t a, size_t b, double chance) const {
    const double weight = 1.0 / Values(a).size() + 1.0 / Values(b).size();
    return CriticalT(chance, FreedomOf(a, b)) * std::sqrt(VarianceOf(a, b) * weight);
  }
  double ReachAt(size_t cut, double chance) const { return ReachBetween(cut - 1, cut, chance); }

  // The place at which the chances of the cut's possible places add up to each of `shares`.
  std::vector<size_t> PlacesOf(size_t cut, const std::vector<double>& shares) const {
    const size_t start = edges_[cut - 1];
    const size_t end = edges_[cut + 1];
    const double variance = VarianceOf(cut - 1, cut);
    std::vector<double> chances;
    for (size_t place = start + 1; place < end; ++place)
      chances.push_back((Explained(start, place) + Explained(place, end)) / (2 * variance));
    const double most = std::ranges::max(chances);
    for (double& chance : chances) chance = std::exp(chance - most);
    std::partial_sum(chances.begin(), chances.end(), chances.begin());
    std::vector<size_t> places(shares.size());
    std::ranges::transform(shares, places.begin(), [&](double share) {
      return start + 1 +
             (std::ranges::lower_bound(chances, share * chances.back()) - chances.begin());
    });
    return places;
  }

 private:
  std::span<const double> Values(size_t level) const {
    return std::span(values_).subspan(edges_[level], edges_[level + 1] - edges_[level]);
  }
  // The squared error that a level of its own saves this stretch.
  double Explained(size_t start, size_t end) const {
    return (sums_[end] - sums_[start]) * (sums_[end] - sums_[start]) / (end - start);
  }
  int64_t FreedomOf(size_t a, size_t b) const { return Values(a).size() + Values(b).size() - 2; }
  double VarianceOf(size_t a, size_t b) const {
    return std::max((SumOfSquares(Values(a)) + SumOfSquares(Values(b))) / FreedomOf(a, b), 1e-12);
  }

  std::vector<double> values_;
  std::vector<double> sums_;   // Of the values before each place, less their mean.
  std::vector<size_t> edges_;  // Where each level starts, and then the end.
};

// Undoes the weakest cut, until each is both sure and larger than the margin. Any place could have
// been the one that looks like a step by chance, so they share `chance`.
void KeepSureCuts(Levels& levels, double chance, double margin) {
  const auto strength = [&](size_t cut) {
    return std::abs(levels.StepAt(cut)) / std::max(levels.ReachAt(cut, chance), std::log1p(margin));
  };
  std::vector<double> strengths;
  for (size_t cut = 1; cut < levels.size(); ++cut) strengths.push_back(strength(cut));
  while (!strengths.empty() && std::ranges::min(strengths) <= 1) {
    const size_t cut = std::ranges::min_element(strengths) - strengths.begin() + 1;
    levels.Undo(cut);
    strengths.erase(strengths.begin() + (cut - 1));
    for (const size_t neighbour : {cut - 1, cut}) {
      if (neighbour > 0 && neighbour < levels.size())
        strengths[neighbour - 1] = strength(neighbour);
    }
  }
}

// The best levels of the values in some places of a series, of which there are enough for two.
Levels LevelsOf(const std::vector<double>& series, const std::vector<size_t>& kept, double noise) {
  std::vector<double> values(kept.size());
  std::ranges::transform(kept, values.begin(), [&](size_t place) { return series[place]; });
  return {std::move(values), 2 * std::log(kept.size()) * noise * noise};
}

double ChanceOfEachCut(const std::vector<size_t>& kept) {
  return kFalseAlarmChance / (kept.size() - 2 * kShortestLevel + 1);
}

// Adds the last level over each earlier one.
void AddSlowdowns(const Levels& levels, const std::vector<size_t>& kept,
                  std::vector<Slowdown>& slowdowns) {
  const size_t last = levels.size() - 1;
  for (size_t level = 0; level < last; ++level) {
    const double rise = levels.MeanOf(last) - levels.MeanOf(level);
    const double reach = levels.ReachBetween(level, last, 0.05);
    slowdowns.push_back(
        {.before = kept[levels.StartOf(level + 1) - 1],
         .first = kept[levels.StartOf(last)],
         .ratio = std::exp(rise),
         .interval = {std::exp(rise - reach), std::exp(rise + reach)},
         .beyond_chance = rise > levels.ReachBetween(level, last, ChanceOfEachCut(kept))});
  }
}

// Adds what the values in `kept` show: by the levels that fit best, which follow a creep, and by
// those that FindChanges keeps. Noise can hide every step, and then the halves are compared.
void AddSlowdownsAmong(const std::vector<double>& series, const std::vector<size_t>& kept,
                       double margin, std::vector<Slowdown>& slowdowns) {
  if (kept.size() < 2 * kShortestLevel) return;
  Levels levels = LevelsOf(series, kept, NoiseOf(series));
  if (levels.size() == 1) levels.CutInHalves();
  AddSlowdowns(levels, kept, slowdowns);
  KeepSureCuts(levels, ChanceOfEachCut(kept), margin);
  AddSlowdowns(levels, kept, slowdowns);
}

}  // namespace

std::optional<Slowdown> FindSlowdown(const std::vector<double>& series, double margin,
                                     double limit) {
  if (series.size() < 2 * kShortestLevel) return std::nullopt;
  std::vector<size_t> kept = PlacesInCompany(series, NoiseOf(series));
  std::vector<Slowdown> slowdowns;
  AddSlowdownsAmong(series, kept, margin, slowdowns);
  // A case that turned erratic, or keeps on slowing, ends in values that all stand alone.
  if (kept.size() < kShortestLevel) kept.clear();
  const size_t alone_from = kept.empty() ? 0 : kept.back() + 1;
  const auto newest = series.end() - kShortestLevel;
  const bool all_are_slow = *std::min_element(newest, series.end()) >
                            Median({series.begin(), newest}) + std::log1p(limit);
  if (series.size() - alone_from >= kShortestLevel ||
      (all_are_slow && alone_from < series.size())) {
    const size_t from = std::min(alone_from, series.size() - kShortestLevel);
    std::erase_if(kept, [&](size_t place) { return place >= from; });
    for (size_t place = from; place < series.size(); ++place) kept.push_back(place);
    AddSlowdownsAmong(series, kept, margin, slowdowns);
  }
  if (slowdowns.empty()) return std::nullopt;
  return std::ranges::max(slowdowns, {}, [&](const Slowdown& one) {
    return std::pair(one.SurelyOver(limit), one.ratio);
  });
}

std::vector<Change> FindChanges(const std::vector<double>& series, double margin) {
  if (series.size() < 2 * kShortestLevel) return {};
  const double noise = NoiseOf(series);
  const std::vector<size_t> kept = PlacesInCompany(series, noise);
  if (kept.size() < 2 * kShortestLevel) return {};
  Levels levels = LevelsOf(series, kept, noise);
  KeepSureCuts(levels, ChanceOfEachCut(kept), margin);
  std::vector<Change> changes;
  for (size_t cut = 1; cut < levels.size(); ++cut) {
    const std::vector<size_t> places = levels.PlacesOf(cut, {0.025, 0.5, 0.975});
    const double step = levels.StepAt(cut);
    const double reach = levels.ReachAt(cut, 0.05);
    changes.push_back(
        {.first = kept[places[1]],
         .surely_before = kept[places[0] - 1],
         .surely_after = kept[places[2]],
         .ratio = std::exp(step),
         .interval = {std::exp(step - reach), std::exp(step + reach)},
         .ratio_now = std::exp(levels.MeanOf(levels.size() - 1) - levels.MeanOf(cut - 1))});
  }
  return changes;
}

}  // namespace ridgeline
