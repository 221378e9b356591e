#pragma once

#include <cstddef>
#include <vector>

namespace ridgeline {

// For each knob, the index of a value. 0 is the default.
using Choice = std::vector<size_t>;

// The logarithm of a choice's time, in one batch of choices that took turns.
struct Observed {
  Choice choice;
  size_t batch = 0;
  double value = 0;
  double variance = 0;
};

// What the observations say of every choice, whether or not it was tried. It is a Gaussian process:
// a time is the sum of an effect for each knob's value, one for the whole choice, one for the
// machine's speed during the batch, and noise.
class Posterior {
 public:
  // There must be some.
  explicit Posterior(std::vector<Observed> observed);

  struct Difference {
    double mean = 0;
    double deviation = 0;
  };
  // The logarithm of `choice`'s time over `base`'s.
  Difference Of(const Choice& choice, const Choice& base) const;

 private:
  double Covariance(const Choice& a, const Choice& b) const;
  // Returns the logarithm of the observations' likelihood.
  double Fit();
  std::vector<double> Whitened(std::vector<double> values) const;

  std::vector<Observed> observed_;
  double interaction_ = 0;                   // The deviation of a whole choice's own effect.
  std::vector<std::vector<double>> factor_;  // Cholesky's, of the observations' covariance.
  std::vector<double> whitened_;
};

}  // namespace ridgeline
