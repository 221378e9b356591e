#include "model/costs.h"

#include <algorithm>
#include <cmath>

#include "model/ledger.h"
#include "model/names.h"

namespace ridgeline {
namespace {

// The pairs of a query and a key that it sees, among a sequence's first `positions`.
double PairsUpTo(double positions, double window) {
  const double growing = std::min(positions, window);
  return growing * (growing + 1) / 2 + (positions - growing) * growing;
}

// Adds the attention over the cache to the cost of one launch, and gives its traffic in numbers.
double Attend(const Stage& stage, const CountedPass& pass, OperatorCost& cost) {
  const double window = stage.window > 0 ? stage.window : INFINITY;
  const double end = pass.cached + pass.steps * pass.positions;
  const double pairs = (PairsUpTo(end, window) - PairsUpTo(pass.cached, window)) / pass.steps;
  const double read = pass.steps > 1 ? pairs - 1 : std::min(pass.cached, window - 1);
  const bool is_cheaper = pass.positions > 1 && stage.prompt_pair_flops > 0;
  cost.flops += pass.sequences * pairs * (is_cheaper ? stage.prompt_pair_flops : stage.pair_flops);
  const double written = pass.fills_cache && stage.owns_cache ? pass.positions : 0;
  return pass.sequences * (read + written) * stage.cached_numbers;
}

}  // namespace

std::string_view Name(Operator op) { return kOperatorNames.at(static_cast<size_t>(op)); }

Operator ParseOperator(std::string_view name) {
  return ParseName<Operator>(kOperatorNames, name, "operator");
}

double Cost::flops() const {
  double total = 0;
  for (const OperatorCost& entry : operators) total += entry.launches * entry.flops;
  return total;
}

double Cost::bytes() const {
  double total = 0;
  for (const OperatorCost& entry : operators) total += entry.launches * entry.bytes;
  return total;
}

void AddPass(const Ledger& model, const NumberSizes& sizes, const CountedPass& pass, Cost& cost) {
  for (const Stage& stage : model.stages) {
    if (stage.op == Operator::kArgmax && !pass.chooses) continue;
    const double rows = pass.sequences * (stage.is_final ? pass.logit_positions : pass.positions);
    const double density = stage.is_final || StaysFloat(stage.op) ? 1 : model.density;
    OperatorCost launch{stage.op, stage.launches * pass.repeats};
    launch.place = stage.place;
    launch.flops =
        rows * (2 * stage.weights * model.ShareOf(stage, model.active_experts) * density +
                stage.state_flops);
    const double cache = Attend(stage, pass, launch) * sizes.kv_cache;
    const double state = pass.fills_cache ? 2 * pass.sequences * stage.state_bytes : 0;
    launch.bytes =
        (rows * stage.numbers + pass.positions * stage.shared_numbers) * sizes.activation +
        stage.bytes() * model.ShareOf(stage, pass.experts) + cache + state;
    cost.kv_cache_bytes += launch.launches * cache;
    cost.operators.push_back(launch);
  }
}

double MatrixWeights(const Architecture& model) {
  return LedgerOf(model, {.matrix_weight = 1}).MatrixBytes();
}

}  // namespace ridgeline
