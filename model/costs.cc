#include "model/costs.h"

#include <algorithm>
#include <cmath>

#include "model/names.h"

namespace ridgeline {
namespace {

// The pairs of a query and a key that it sees, among a sequence's first `positions`.
double PairsUpTo(double positions, double window) {
  const double growing = std::min(positions, window);
  return growing * (growing + 1) / 2 + (positions - growing) * growing;
}

class PassCounter {
 public:
  PassCounter(const Architecture& model, const BytesPerNumber& sizes, const CountedPass& pass,
              Cost& cost)
      : model_(model),
        sizes_(sizes),
        pass_(pass),
        cost_(cost),
        rows_(pass.sequences * pass.positions) {}

  void Count() {
    using enum Operator;
    const double layers = model_.layers;
    const double width = model_.width;
    const double routed = model_.expert_layers();
    const double windowed = std::ssize(model_.windowed_layers);
    const double norm_vectors = model_.norm == NormKind::kLayer ? 2 : 1;
    const double logit_rows = pass_.sequences * pass_.logit_positions;

    Add(kEmbed, 1, 0, (2 * rows_ + (model_.rotates() ? 0 : pass_.positions)) * width);
    Add(kNorm, 2 * layers, 0, (2 * rows_ + norm_vectors) * width);
    AddProduct(kQkv, layers, {width, 1.0 * model_.qkv_width(), model_.qkv_bias});
    if (model_.rotates()) {
      Add(kRotary, layers, 0,
          2 * rows_ * (model_.attention_width() + model_.kv_width()) +
              (pass_.positions + (model_.norms_heads ? 2 : 0)) * model_.head_width);
    }
    AddAttention(layers - windowed, INFINITY);
    AddAttention(windowed, model_.window);
    AddProduct(kAttentionOutput, layers,
               {1.0 * model_.attention_width(), width, model_.output_bias, /*adds=*/true});
    AddProduct(kMlpUp, layers - routed,
               {width, 1.0 * model_.mlp_width, model_.mlp_bias, false, 1.0 * model_.up_products()});
    AddProduct(kMlpDown, layers - routed,
               {1.0 * model_.mlp_width, width, model_.mlp_bias, /*adds=*/true});
    AddProduct(kRouter, routed, {width, 1.0 * model_.experts});
    AddExperts(routed);
    Add(kNorm, 1, 0, (2 * logit_rows + norm_vectors) * width);
    Add(kHead, 1, 2 * logit_rows * width * model_.vocab, logit_rows * (width + model_.vocab),
        width * model_.vocab);
    if (pass_.chooses) Add(kArgmax, 1, 0, logit_rows * model_.vocab);
  }

 private:
  struct Product {
    double in;
    double out;
    bool biased = false;
    bool adds = false;    // To the hidden state, which is read for that.
    double matrices = 1;  // A gate's outputs never leave the operator.
  };

  void Add(Operator op, double launches, double flops, double numbers, double weights = 0) {
    if (launches == 0) return;
    cost_.operators.push_back({op, launches * pass_.repeats, flops,
                               numbers * sizes_.activation + weights * sizes_.OfWeightIn(op)});
  }

  void AddProduct(Operator op, double launches, const Product& product) {
    const auto [in, out, biased, adds, matrices] = product;
    Add(op, launches,
        2 * rows_ * in * out * matrices * (op == Operator::kRouter ? 1 : sizes_.density),
        rows_ * (in + out * (adds ? 2 : 1)) + (biased ? out * matrices : 0), in * out * matrices);
  }

  void AddAttention(double layers, double window) {
    const double end = pass_.cached + pass_.steps * pass_.positions;
    const double pairs = (PairsUpTo(end, window) - PairsUpTo(pass_.cached, window)) / pass_.steps;
    const double read = pass_.steps > 1 ? pairs - 1 : std::min(pass_.cached, window - 1);
    const double traffic =
        2 * (pass_.sequences * read + (pass_.fills_cache ? rows_ : 0)) * model_.kv_width();
    cost_.kv_cache_bytes += pass_.repeats * layers * traffic * sizes_.kv_cache;
    Add(Operator::kAttention, layers, 4 * pass_.sequences * pairs * model_.attention_width(),
        rows_ * (model_.qkv_width() + model_.attention_width()) +
            traffic * sizes_.kv_cache / sizes_.activation);
  }

  void AddExperts(double layers) {
    const double weights = (model_.up_products() + 1.0) * model_.width * model_.expert_width;
    Add(Operator::kExperts, layers, 2 * rows_ * model_.active_experts * weights * sizes_.density,
        rows_ * (model_.experts + 3 * model_.width), pass_.experts * weights);
  }

  const Architecture& model_;
  const BytesPerNumber& sizes_;
  const CountedPass& pass_;
  Cost& cost_;
  double rows_;
};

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

double MatrixBytes(const Architecture& model, const BytesPerNumber& sizes, double experts) {
  using enum Operator;
  const auto bytes = [&](Operator op, double outputs) { return sizes.OfWeightIn(op) * outputs; };
  const double attention =
      bytes(kQkv, model.qkv_width()) + bytes(kAttentionOutput, model.attention_width());
  const double dense =
      bytes(kMlpUp, model.up_products() * model.mlp_width) + bytes(kMlpDown, model.mlp_width);
  const double routed = bytes(kRouter, model.experts) +
                        bytes(kExperts, experts * (model.up_products() + 1) * model.expert_width);
  return model.width *
         (bytes(kHead, model.vocab) + model.layers * attention + model.expert_layers() * routed +
          (model.layers - model.expert_layers()) * dense);
}

void AddPass(const Architecture& model, const BytesPerNumber& sizes, const CountedPass& pass,
             Cost& cost) {
  PassCounter(model, sizes, pass, cost).Count();
}

double MatrixWeights(const Architecture& model) {
  return MatrixBytes(model, {.matrix_weight = 1}, static_cast<double>(model.experts));
}

}  // namespace ridgeline
