#include "measure/work_cost.h"

#include <algorithm>

#include "measure/quantization.h"
#include "model/names.h"

namespace ridgeline {
namespace {

// Some new positions of every sequence going through the model once.
struct Pass {
  double repeats = 1;
  double positions = 0;        // New positions per sequence.
  double cached = 0;           // Earlier positions per sequence, read from the KV cache.
  double logit_positions = 0;  // Positions per sequence that get logits.
  bool fills_cache = false;
  bool chooses = false;
};

// Bytes per number.
struct Sizes {
  double matrix_weight;
  double activation;
};

Sizes SizesOf(Precision precision) {
  if (precision == Precision::kInt8) return {kInt8BytesPerWeight, 4};
  if (precision == Precision::kFp16 || precision == Precision::kBf16) return {2, 2};
  return {4, 4};
}

// A step's cost is linear in its context, so the mean step is the one at the mean context.
Pass Steps(double prompt, double count, double repeats) {
  return {.repeats = repeats,
          .positions = 1,
          .cached = prompt + (count - 1) / 2,
          .logit_positions = 1,
          .fills_cache = true,
          .chooses = true};
}

std::vector<Pass> PassesOf(const Work& c) {
  const double prompt = c.sequence_length;
  if (c.phase == Phase::kForward) return {{.positions = prompt, .logit_positions = prompt}};
  if (c.phase == Phase::kDecode) return {Steps(prompt, c.new_tokens, 1)};
  std::vector<Pass> passes = {{.positions = prompt,
                               .logit_positions = 1,
                               .fills_cache = true,
                               .chooses = c.phase == Phase::kGenerate}};
  // The first new token comes from the prefill's logits.
  if (c.new_tokens > 1) passes.push_back(Steps(prompt, c.new_tokens - 1, c.new_tokens - 1));
  return passes;
}

void AddPass(const Architecture& shape, Sizes sizes, double batch, const Pass& pass, Cost& cost) {
  const double layers = shape.layers;
  const double width = shape.width;
  const double attention = shape.attention_width();
  const double rows = batch * pass.positions;
  const double logit_rows = batch * pass.logit_positions;

  const auto add = [&](Operator op, double launches, double flops, double numbers,
                       double weights = 0) {
    cost.operators.push_back({op, launches * pass.repeats, flops,
                              numbers * sizes.activation + weights * sizes.matrix_weight});
  };
  // `residual` is 1 where the output is added to the hidden state, which is read for that.
  const auto add_linear = [&](Operator op, double in, double out, double residual) {
    add(op, layers, 2 * rows * in * out, rows * (in + out * (1 + residual)) + out, in * out);
  };
  // Causal attention: each position meets the cached ones, those before it and itself.
  const double pairs = rows * (pass.cached + (pass.positions + 1) / 2);
  const double cache_traffic = 2 * (batch * pass.cached + (pass.fills_cache ? rows : 0));
  cost.kv_cache_bytes += pass.repeats * layers * cache_traffic * attention * sizes.activation;

  add(Operator::kEmbed, 1, 0, (2 * rows + pass.positions) * width);
  add(Operator::kNorm, 2 * layers, 0, (2 * rows + 2) * width);
  add_linear(Operator::kQkv, width, 3 * attention, 0);
  add(Operator::kAttention, layers, 4 * pairs * attention, (4 * rows + cache_traffic) * attention);
  add_linear(Operator::kAttentionOutput, attention, width, 1);
  add_linear(Operator::kMlpUp, width, shape.mlp_width, 0);
  add_linear(Operator::kMlpDown, shape.mlp_width, width, 1);
  add(Operator::kNorm, 1, 0, (2 * logit_rows + 2) * width);
  add(Operator::kHead, 1, 2 * logit_rows * width * shape.vocab, logit_rows * (width + shape.vocab),
      width * shape.vocab);
  if (pass.chooses) add(Operator::kArgmax, 1, 0, logit_rows * shape.vocab);
}

double WorkingSetBytes(const Architecture& shape, Sizes sizes, const Work& c) {
  const double batch = c.batch_size;
  const double rows = batch * (c.phase == Phase::kDecode ? 1 : c.sequence_length);
  const bool forward = c.phase == Phase::kForward;
  const double activations =
      rows * (2 * shape.width + 4 * shape.attention_width() + shape.mlp_width) +
      (forward ? rows : batch) * shape.vocab;
  const double cache = forward ? 0
                               : 2 * batch * shape.layers * shape.attention_width() *
                                     (c.sequence_length + c.new_tokens);
  return MatrixWeights(shape) * sizes.matrix_weight + (activations + cache) * sizes.activation;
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

Cost CostOf(const Architecture& shape, Precision precision, const Work& c) {
  const Sizes sizes = SizesOf(precision);
  Cost cost{.working_set_bytes = WorkingSetBytes(shape, sizes, c)};
  for (const Pass& pass : PassesOf(c)) AddPass(shape, sizes, c.batch_size, pass, cost);
  return cost;
}

double BytesPerWeight(Precision precision) { return SizesOf(precision).matrix_weight; }

double MemoryNeeded(const Architecture& shape, Precision precision, Kernels kernels,
                    const Work& c) {
  constexpr double kEngineBytes = 200e6;
  const Sizes sizes = SizesOf(precision);
  const double matrices = MatrixWeights(shape) * sizes.matrix_weight;
  // The token embedding stands beside its packed copy in the head.
  const double tables = (shape.vocab + shape.context) * shape.width * sizes.activation;
  // Loading, and the reference pass, hold one tensor at a time in fp32.
  const double loading =
      4.0 * shape.width *
      std::max({shape.vocab, shape.context, shape.mlp_width, 3 * shape.attention_width()});

  // The gate runs a short case at its own length, and decode needs its untimed prefill.
  Work largest = c;
  largest.sequence_length = std::max(c.sequence_length, std::min(kGateLength, shape.context));
  if (c.phase == Phase::kDecode) largest.phase = Phase::kGenerate;
  double running = WorkingSetBytes(shape, sizes, largest) - matrices;
  if (kernels == Kernels::kPlain) {
    // Two copies of the attention scores, and of the MLP's activations.
    const double rows = static_cast<double>(c.batch_size) * largest.sequence_length;
    running +=
        rows * (2.0 * shape.heads * largest.sequence_length + shape.mlp_width) * sizes.activation;
  }
  return kEngineBytes + matrices + tables + std::max(loading, running);
}

}  // namespace ridgeline
