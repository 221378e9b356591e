#pragma once

#include <span>
#include <vector>

#include "model/routing.h"
#include "model/tensor_source.h"
#include "model/text/tokenizer.h"

namespace ridgeline {

struct ReferenceOptions {
  // The positions of each sequence to give logits for. If empty, all. In a model of one layer, each
  // costs no more than the sequence's length.
  std::span<const int64_t> positions;
  // An engine's experts. They are taken wherever none of them scores more than `tie` standard
  // deviations below the last that the reference would choose: rounding decides such a choice.
  const Routing* follows = nullptr;
  double tie = 0;
};

// The model in plain loops and double precision, sharing no kernel with any engine. It is slow, and
// meant for a few short sequences. Takes [rows, length] tokens, and gives [rows, positions, vocab].
std::vector<float> ReferenceLogits(const TensorSource& tensors, std::span<const Token> tokens,
                                   size_t length, const ReferenceOptions& options = {});

}  // namespace ridgeline
