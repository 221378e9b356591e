#pragma once

#include <cstdint>
#include <span>

// Means of values whose noise is about normal, as the logarithms of separate runs' times are.
namespace ridgeline {

double Mean(std::span<const double> values);
// Of the values' distances from their mean.
double SumOfSquares(std::span<const double> values);

// The |t| that Student's distribution passes with that chance.
double CriticalT(double chance, int64_t degrees_of_freedom);

// Half of the mean's 95% interval. It takes two values or more.
double MeanReach(std::span<const double> values);

}  // namespace ridgeline
