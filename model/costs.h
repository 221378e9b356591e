#pragma once

#include <array>
#include <map>
#include <string_view>
#include <vector>

#include "model/architecture.h"

namespace ridgeline {

// The fused operators that every engine's work is counted in, whatever kernels it really launches.
enum class Operator {
  kEmbed,
  kNorm,
  kQkv,
  kRotary,           // With any norm of the heads.
  kAttention,        // Writes the KV cache too.
  kAttentionOutput,  // With the residual add.
  kMlpUp,            // With the activation, and any gate.
  kMlpDown,          // With the residual add.
  kRouter,
  kExperts,  // Their choice, their MLPs and the residual add.
  kHead,
  kArgmax,
  kLoss,  // With its gradient.
  kOptimizer,
  kRecurrence,  // With its convolution. It reads and rewrites each sequence's state.
};

inline constexpr std::array<std::string_view, 15> kOperatorNames = {
    "embed",  "norm",    "qkv",  "rotary", "attention", "attention_output", "mlp_up",    "mlp_down",
    "router", "experts", "head", "argmax", "loss",      "optimizer",        "recurrence"};

std::string_view Name(Operator op);
// Throws Error for a word that is not in the list.
Operator ParseOperator(std::string_view name);

// Whether it computes in floating point however the weights are quantized.
inline bool StaysFloat(Operator op) {
  return op == Operator::kAttention || op == Operator::kRouter || op == Operator::kRecurrence;
}

// Launches of one operator that all cost the same.
struct OperatorCost {
  Operator op;
  double launches = 0;
  double flops = 0;   // Per launch: two for each multiply-add in a matrix product.
  double bytes = 0;   // Per launch: each input read once and each output written once.
  int64_t place = 0;  // As Stage has it.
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

// Bytes for each weight in an operator's matrices.
using WeightSizes = std::map<Operator, double>;

// The bytes of a number that is no weight.
struct NumberSizes {
  double activation = 4;
  double kv_cache = 2;
};

struct BytesPerNumber {
  double matrix_weight;
  double activation;
  double kv_cache;
  WeightSizes by_operator;  // Where they are not `matrix_weight`.
  double density = 1;  // The share of a layer's weights that are multiplied by, but for a router's.

  double OfWeightIn(Operator op) const {
    return by_operator.contains(op) ? by_operator.at(op) : matrix_weight;
  }
};

// The weights in all matrix products, the output head included.
double MatrixWeights(const Architecture& model);

// Some new positions of every sequence going through the model once.
struct CountedPass {
  double sequences = 0;
  double cached = 0;  // Earlier positions of each, in the KV cache.
  double positions = 1;
  double logit_positions = 1;
  // It stands for the mean of this many passes of one position, each after the last.
  double steps = 1;
  double repeats = 1;
  double experts = 0;  // The distinct ones that a layer reads.
  bool fills_cache = true;
  bool chooses = false;
};

struct Ledger;
void AddPass(const Ledger& model, const NumberSizes& sizes, const CountedPass& pass, Cost& cost);

}  // namespace ridgeline
