#pragma once

#include <cstdint>
#include <string>

#include "measure/work.h"
#include "model/error.h"

// What `int8` means on every engine: each matrix, the head included, has 8-bit weights with one
// fp16 scale for each group of consecutive inputs to an output.
namespace ridgeline {

inline constexpr int64_t kInt8Group = 32;
inline constexpr double kInt8BytesPerWeight = 1 + 2.0 / kInt8Group;

// The device fact that gives the `quantization` of its int8 results.
inline constexpr const char* kQuantizationFact = "int8_quantization";

// The one that ends the `quantization` of its results in GGUF's precisions.
inline constexpr const char* kBlockProductsFact = "block_products";

// `activations` is what products round their other operand to.
inline std::string QuantizationText(Precision activations) {
  return Concat("group=", kInt8Group, " activations=", Name(activations), " kv=fp32");
}

}  // namespace ridgeline
