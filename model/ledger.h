#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "model/costs.h"

namespace ridgeline {

// Launches of one operator that are all alike, in one pass. The sizes are of one launch.
struct Stage {
  Operator op = Operator::kEmbed;
  double launches = 1;
  int64_t place = 0;      // In the ledger's `places`.
  bool is_final = false;  // It takes only the positions that get logits.

  // Of kExperts, these four are of all experts together.
  double weights = 0;  // That it multiplies by.
  double weight_bytes = 0;
  double vector_bytes = 0;   // Of norms and biases, and of one row of each table.
  double short_weights = 0;  // Those in rows that are no multiple of 256.

  double numbers = 0;         // The activations that it reads and writes for each token.
  double shared_numbers = 0;  // And for each position, whatever the batch.

  double cached_numbers = 0;     // In the KV cache, for each position.
  bool owns_cache = true;        // Otherwise it reads another layer's.
  double window = 0;             // 0 for none.
  double pair_flops = 0;         // For each query and each key that it sees.
  double prompt_pair_flops = 0;  // If a prompt can do with fewer.

  double state_bytes = 0;  // Of each sequence.
  double state_flops = 0;  // For each token.

  double bytes() const { return weight_bytes + vector_bytes; }
  auto operator<=>(const Stage&) const = default;
};

enum class CostBasis { kArchitecture, kHeader, kEstimate };
inline constexpr std::array<std::string_view, 3> kCostBasisNames = {"architecture", "header",
                                                                    "estimate"};
inline std::string_view Name(CostBasis basis) {
  return kCostBasisNames.at(static_cast<size_t>(basis));
}

// The name among a ledger's `places` of the host, beside GPUs.
inline constexpr const char* kHostPlace = "cpu";

// All that a model's costs follow from, in the types that it is stored in.
struct Ledger {
  std::string family;
  CostBasis basis = CostBasis::kArchitecture;
  std::string precision;  // As its file says. Empty if it has none, or that does not tell.
  int64_t width = 0;
  int64_t vocab = 0;
  int64_t context = 0;  // 0 if it is unknown.
  int64_t experts = 0;
  int64_t active_experts = 0;
  // Past this many positions, the header does not tell which layers see them all. 0 if it does.
  int64_t sure_positions = 0;

  double parameters = 0;
  double weight_bytes = 0;
  double resting_weights = 0;  // In no stage: lookup tables, and blocks that no step runs.
  double density = 1;          // The share of a layer's weights that are multiplied by.
  double held_numbers = 0;     // A token's activations in one layer.
  double kept_numbers = 0;     // Those of all layers that training keeps for the way back.
  std::vector<Stage> stages;
  // The devices of a split model, by the engine's names, with the case's own first. Else empty.
  std::vector<std::string> places;

  // How much of a stage's weights are read with so many distinct experts in each layer.
  double ShareOf(const Stage& stage, double experts_read) const {
    return stage.op == Operator::kExperts ? experts_read / static_cast<double>(experts) : 1;
  }
  // Those that one token is multiplied by.
  double ActiveWeights() const;
  // What one token reads of the weights: in all, or in one place.
  double StepBytes(std::optional<int64_t> place = std::nullopt) const;
  // The share of those that do not lie on the host of a split model.
  double GpuShare() const;
  // With all experts, unless a count is given.
  double MatrixBytes(std::optional<double> experts_read = std::nullopt) const;
  // Each of these two is the least that holds one sequence.
  double CachedNumbers(int64_t positions) const;
  double StateBytes() const;

  bool IsSureAt(int64_t positions) const {
    return sure_positions == 0 || positions <= sure_positions;
  }
};

Ledger LedgerOf(const Architecture& model, const BytesPerNumber& sizes);

// As results store it: JSON, without defaults.
std::string LedgerText(const Ledger& ledger);
// Throws Error unless it is of a possible model.
Ledger ParseLedger(std::string_view text);

}  // namespace ridgeline
