#pragma once

#include <array>
#include <optional>
#include <string>

#include "measure/work.h"
#include "model/recipes.h"

namespace ridgeline {

enum class KvType { kFp32, kFp16, kQ8_0, kBf16 };
// A sweep cannot name the last, which only `bf16` has.
inline constexpr std::array<std::string_view, 4> kKvTypeNames = {"fp32", "fp16", "q8_0", "bf16"};

std::string_view Name(KvType type);
KvType ParseKvType(std::string_view name);  // Throws Error.

// What the KV cache has unless a sweep says otherwise. For GGUF's precisions, llama.cpp's default.
KvType OwnKvType(Precision precision);
// The same in words. Empty for a word that is no precision.
std::string_view OwnKvType(std::string_view precision);

// Only GGUF's precisions have one.
std::optional<Recipe> RecipeOf(Precision precision);

inline bool IsQuantized(Precision precision) {
  return precision == Precision::kInt8 || RecipeOf(precision);
}

// How a set-up stores its numbers.
struct Formats {
  Formats(Precision precision = Precision::kFp32,  // NOLINT(google-explicit-constructor)
          std::optional<KvType> kv_type = std::nullopt)
      : precision(precision), kv_type(kv_type.value_or(OwnKvType(precision))) {}

  Precision precision;
  KvType kv_type;
  WeightSizes stored;  // As a runner found them. A publisher's file may depart from the recipe.
  double density = 1;  // Of the matrices that are pruned.
  double activation_bytes = 0;  // If a runner's are not the precision's usual ones.
};

// An empty `kv_type` is the precision's own. Throws Error for an unknown word.
Formats ParseFormats(std::string_view precision, std::string_view kv_type);

// The same for a result, whose precision may be any of GGUF's or unknown. Its ledger then has the
// weights' sizes, and all else is as in any quantized file.
inline Formats FormatsAsRun(std::string_view precision, std::string_view kv_type) {
  return ParseFormats(IsOwnPrecision(precision) ? precision : Name(Precision::kQ4_0), kv_type);
}

// The name of an entry of Formats::stored among a result's conditions.
std::string BytesPerWeightCondition(Operator op);
inline constexpr const char* kDensityCondition = "density";
inline constexpr const char* kActivationBytesCondition = "bytes_per_activation";

NumberSizes NumberSizesOf(const Formats& formats);
BytesPerNumber SizesOf(const Architecture& model, const Formats& formats);

// The `quantization` of a result in one of GGUF's precisions starts so, as "blocks=Q4_K,Q6_K".
std::string BlocksText(const Architecture& model,
                       const std::function<Encoding(const TensorId&)>& encoding_of);

}  // namespace ridgeline
