#pragma once

#include <span>
#include <vector>

#include "model/tensor_source.h"
#include "model/text/tokenizer.h"

namespace ridgeline {

// GPT-2 in plain loops and double precision, sharing no code with any engine. It is slow, and meant
// for a few short sequences. Takes [rows, length] tokens and gives [rows, length, vocab] logits.
std::vector<float> ReferenceLogits(const Weights& weights, std::span<const Token> tokens,
                                   size_t length);

// The same for only these positions of each sequence, as [rows, positions, vocab]. In a model of
// one layer, each costs no more than the sequence's length.
std::vector<float> ReferenceLogitsAt(const Weights& weights, std::span<const Token> tokens,
                                     size_t length, std::span<const int64_t> positions);

}  // namespace ridgeline
