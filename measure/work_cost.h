#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "measure/work.h"
#include "model/architecture.h"

namespace ridgeline {

// The fused operators that every engine's work is counted in, whatever kernels it really launches.
enum class Operator {
  kEmbed,
  kNorm,
  kQkv,
  kAttention,        // Writes the KV cache too.
  kAttentionOutput,  // With the residual add.
  kMlpUp,            // With GELU.
  kMlpDown,          // With the residual add.
  kHead,
  kArgmax,
};

inline constexpr std::array<std::string_view, 9> kOperatorNames = {
    "embed",  "norm",     "qkv",  "attention", "attention_output",
    "mlp_up", "mlp_down", "head", "argmax"};

std::string_view Name(Operator op);
// Throws Error for a word that is not in the list.
Operator ParseOperator(std::string_view name);

// Launches of one operator that all cost the same.
struct OperatorCost {
  Operator op;
  double launches = 0;
  double flops = 0;  // Per launch: two for each multiply-add in a matrix product.
  double bytes = 0;  // Per launch: each input read once and each output written once.
};

// The work that one `latency_s` stands for: a run, or the mean step of a decode run.
struct Cost {
  std::vector<OperatorCost> operators;
  // The distinct bytes that a run touches, which decide the memory level that it runs from.
  double working_set_bytes = 0;
  double kv_cache_bytes = 0;  // The part of bytes() that reads and fills the KV cache.

  double flops() const;
  double bytes() const;
};

Cost CostOf(const Architecture& shape, Precision precision, const Work& c);

// In a matrix, with its share of any scales.
double BytesPerWeight(Precision precision);

// The positions on which the correctness gate compares every case with the reference.
inline constexpr int64_t kGateLength = 16;

// About the most memory that a runner holds while it loads the model and runs the case.
double MemoryNeeded(const Architecture& shape, Precision precision, Kernels kernels, const Work& c);

}  // namespace ridgeline
