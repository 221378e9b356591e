#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "runner/measure/engine.h"

namespace ridgeline {

// The right logits for two short fixed sequences.
struct Reference {
  int64_t length = 0;  // 16, or the model's context if that is shorter.
  int64_t vocab = 0;
  std::vector<Token> tokens;  // [2, length]
  std::vector<float> logits;  // [2, length, vocab]
};

// Runs the reference pass, or reads its outcome from a file in `cache`. A cache that is empty,
// unwritable or damaged costs only time. `digest` must identify the weights.
Reference ObtainReference(const Weights& weights, const Tokenizer* tokenizer,
                          const std::filesystem::path& cache, const std::string& digest);

// Sends the reference's sequences through the kernels that `c` uses, in its own shape as far as the
// phase allows, and returns the relative RMS error after subtracting each position's mean. It is
// NaN if any logit is not finite. `prompts`, the case's own, fill the rest of the batch.
double LogitError(Model& model, const Reference& reference, const Case& c,
                  const std::vector<Token>& prompts);

// Throws Error unless `logit_error` is within the precision's tolerance.
void CheckLogitError(double logit_error, Precision precision);

}  // namespace ridgeline
