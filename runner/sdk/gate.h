#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "runner/sdk/engine.h"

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
double LogitError(Model& model, const Reference& reference, const Work& c,
                  const std::vector<Token>& prompts);

double ToleranceOf(Precision precision);

// Throws Error unless `error` is within the precision's tolerance. The message calls it `what`.
void CheckLogitError(double error, Precision precision, const std::string& what = "logit_error");

}  // namespace ridgeline
