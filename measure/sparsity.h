#pragma once

#include <charconv>
#include <string_view>

#include "model/error.h"
#include "model/tensors.h"

namespace ridgeline {

// A sparsity is a share of each row of a matrix, such as "80%", or two of each four neighbours.
inline constexpr std::string_view kTwoOfFour = "2:4";

// The share of zeros. 0 for an empty text. Throws Error.
inline double ZerosIn(std::string_view sparsity) {
  if (sparsity.empty()) return 0;
  if (sparsity == kTwoOfFour) return 0.5;
  double percent = 0;
  const char* const end = std::from_chars(sparsity.begin(), sparsity.end(), percent).ptr;
  if (std::string_view(end, sparsity.end()) == "%" && percent > 0 && percent < 100)
    return percent / 100;
  throw Error(Fault::kInvalid, "the sparsity '", sparsity,
              "' is unknown; give a share such as 80%, or 2:4");
}

// As is usual, the embeddings, the head and any router stay dense.
inline bool IsPruned(Part part) {
  using enum Part;
  return part == kQuery || part == kKey || part == kValue || part == kAttentionOutput ||
         part == kGate || part == kUp || part == kDown;
}

}  // namespace ridgeline
