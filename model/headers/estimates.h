#pragma once

#include <optional>
#include <vector>

#include "model/ledger.h"

// A ledger in other types than it was made in.
namespace ridgeline {

// With every weight in floating point of that size. It keeps its basis.
Ledger InFloats(Ledger ledger, double bytes_per_weight);

// GGUF's file types, in lower case and with floating point as "fp16".
std::vector<std::string_view> FileTypeNames();
// About as llama-quantize would write it. Nothing for any other word.
std::optional<Ledger> InFileType(Ledger ledger, std::string_view type);

// How a file's bytes are taken to be shared among its matrices.
enum class Spread {
  kEven,     // All have one width, but the head has that of Q6_K or more.
  kQ8Dense,  // All but the routed experts are Q8_0, as in MXFP4 and in Unsloth's recipes.
};
// For a file of that model of which only its sums are known. It may hold further parameters, such
// as a block that drafts. Nothing if the bytes cannot be those of such a file.
std::optional<Ledger> WithFileSize(Ledger ledger, double parameters, double bytes, Spread spread);

}  // namespace ridgeline
