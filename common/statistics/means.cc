#include "common/statistics/means.h"

#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

namespace ridgeline {

double Mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
}

double SumOfSquares(std::span<const double> values) {
  const double mean = Mean(values);
  double sum = 0;
  for (const double value : values) sum += (value - mean) * (value - mean);
  return sum;
}

double CriticalT(double chance, int64_t degrees_of_freedom) {
  const boost::math::students_t distribution(static_cast<double>(degrees_of_freedom));
  return quantile(complement(distribution, chance / 2));
}

double MeanReach(std::span<const double> values) {
  const int64_t count = std::ssize(values);
  return CriticalT(0.05, count - 1) * std::sqrt(SumOfSquares(values) / (count - 1) / count);
}

}  // namespace ridgeline
