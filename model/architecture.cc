#include "model/architecture.h"

#include <algorithm>
#include <cmath>

#include "model/architecture_json.h"
#include "model/error.h"
#include "model/tensors.h"

namespace ridgeline {

bool Architecture::HasExperts(int64_t layer) const {
  return experts > 0 && !std::ranges::binary_search(dense_layers, layer);
}

int64_t Architecture::WindowOf(int64_t layer) const {
  return std::ranges::binary_search(windowed_layers, layer) ? window : 0;
}

double Architecture::ScoreScale() const {
  return attention_scale > 0 ? attention_scale : 1 / std::sqrt(static_cast<double>(head_width));
}

std::optional<std::string> ProblemWith(const Architecture& model) {
  const auto within = [](int64_t size, int64_t most) { return size >= 1 && size <= most; };
  const auto are_layers = [&](const std::vector<int64_t>& list) {
    return list.empty() || (list.front() >= 0 && list.back() < model.layers &&
                            std::ranges::adjacent_find(list, std::greater_equal()) == list.end());
  };
  const auto& most = kLargestShape;
  if (!within(model.layers, most.layers) || !within(model.width, most.width) ||
      !within(model.heads, most.heads) || !within(model.head_width, most.head_width) ||
      !within(model.mlp_width, most.mlp_width) || !within(model.vocab, most.vocab) ||
      !within(model.context, most.context) || !are_layers(model.windowed_layers) ||
      !are_layers(model.dense_layers) || (!model.windowed_layers.empty() && model.window < 1) ||
      (model.experts != 0 &&
       (!within(model.experts, most.experts) || !within(model.expert_width, most.mlp_width))))
    return "a size is out of range";
  if (model.heads_per_kv_head < 1 || model.heads % model.heads_per_kv_head != 0)
    return "the heads are no multiple of the KV heads";
  if (model.rotates() && model.head_width % 2 != 0)
    return Concat("rotary positions need an even head width, and it is ", model.head_width);
  if (!model.rope_divisors.empty() &&
      (std::ssize(model.rope_divisors) != model.head_width / 2 ||
       !std::ranges::all_of(model.rope_divisors, [](double by) { return by > 0 && by < 1e30; })))
    return "its rotary frequencies need one positive divisor each";
  if (model.experts > 0 && !within(model.active_experts, model.experts))
    return Concat("a token cannot use ", model.active_experts, " of ", model.experts, " experts");
  return std::nullopt;
}

int64_t Parameters(const Architecture& model) {
  int64_t count = 0;
  ForEachTensor(model, [&](const TensorId& id) { count += SizeOf(model, id).numbers(); });
  return count;
}

std::string DescribeSizes(const Architecture& model) {
  return Concat("layers ", model.layers, ", width ", model.width, ", heads ", model.heads,
                ", head_width ", model.head_width, ", mlp_width ", model.mlp_width, ", vocab ",
                model.vocab, ", context ", model.context);
}

std::string Describe(const Architecture& model) {
  if (model.family == kGpt2Family) return DescribeSizes(model);
  return Concat(DescribeSizes(model), ", family ", model.family, ", ", TraitsText(model));
}

}  // namespace ridgeline
