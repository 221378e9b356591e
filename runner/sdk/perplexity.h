#pragma once

#include <optional>

#include "runner/sdk/engine.h"

namespace ridgeline {

// Of the second half of QualityText(), or of as much as the context holds. The first half is a
// prefill and the rest decode steps, so both kinds of kernel and the KV cache count. Nothing if
// that leaves no token to score.
std::optional<double> Perplexity(Model& model, const Architecture& shape,
                                 const Tokenizer& tokenizer);

}  // namespace ridgeline
