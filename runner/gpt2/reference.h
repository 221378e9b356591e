#pragma once

#include <span>
#include <vector>

#include "runner/gpt2/tokenizer.h"
#include "runner/gpt2/weights.h"

namespace ridgeline {

// GPT-2 in plain loops and double precision, sharing no code with any engine. It is slow, and meant
// for a few short sequences. Takes [rows, length] tokens and gives [rows, length, vocab] logits.
std::vector<float> ReferenceLogits(const Weights& weights, std::span<const Token> tokens,
                                   size_t length);

}  // namespace ridgeline
