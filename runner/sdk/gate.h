#pragma once

#include <span>
#include <string>
#include <vector>

#include "measure/columns.h"
#include "runner/sdk/engine.h"
#include "runner/sdk/right_logits.h"

namespace ridgeline {

// Sums of squares over logits, after subtracting each position's mean.
struct LogitDistance {
  double error = 0;
  double spread = 0;

  void Add(std::span<const float> actual, std::span<const float> expected);
  // The relative RMS error. Equal logits have no spread, as with a vocabulary of one.
  double relative() const;
};

// Sends the reference's sequences through the kernels that `c` uses, in its own shape as far as the
// phase allows, and returns the relative RMS error after subtracting each position's mean. It is
// NaN if any logit is not finite. `prompts`, the case's own, fill the rest of the batch.
// Throws Error if a token that the engine chooses is not the largest of its own logits.
// Past the precision's tolerance, the reference gets to follow the engine's experts.
double LogitError(Model& model, RightLogits& reference, const Work& c,
                  const std::vector<Token>& prompts, const Formats& formats = {});

// The larger of the precision's and the KV type's.
double ToleranceOf(const Formats& formats);

// Throws Error unless `error` is within the precision's tolerance. The message calls it `what`.
void CheckLogitError(double error, const Formats& formats,
                     const std::string& what = col::kLogitError);

}  // namespace ridgeline
