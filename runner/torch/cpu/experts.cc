#include "runner/torch/cpu/experts.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace ridgeline::cpu {
namespace {

// The best first. A score that is NaN is never better, and the gate then finds it in the logits.
template <typename T>
void ChooseForRow(const T* scores, const Architecture& shape, int64_t* chosen, float* shares) {
  const auto score = [&](int64_t expert) { return static_cast<float>(scores[expert]); };
  const int64_t active = shape.active_experts;
  for (int64_t expert = 0; expert < shape.experts; ++expert) {
    int64_t rank = std::min(expert, active);
    for (; rank > 0 && score(expert) > score(chosen[rank - 1]); --rank) {
      if (rank < active) chosen[rank] = chosen[rank - 1];
    }
    if (rank < active) chosen[rank] = expert;
  }
  const auto weight = [&](int64_t expert) { return std::exp(score(expert) - score(chosen[0])); };
  float total = 0;
  for (int64_t i = 0; i < (shape.renormalizes ? active : shape.experts); ++i)
    total += weight(shape.renormalizes ? chosen[i] : i);
  for (int64_t i = 0; i < active; ++i)
    shares[i] = static_cast<float>(shape.residual_scale) * weight(chosen[i]) / total;
}

template <typename T>
void ChooseForRows(const Mixture& mixture, const Architecture& shape, float* shares) {
  const T* const scores = mixture.scores.const_data_ptr<T>();
  auto* const chosen = mixture.chosen.data_ptr<int64_t>();
  const int64_t rows = mixture.x.size(0);
#pragma omp parallel for schedule(static) if (rows >= 64)
  for (int64_t row = 0; row < rows; ++row) {
    ChooseForRow(scores + row * shape.experts, shape, chosen + row * shape.active_experts,
                 shares + row * shape.active_experts);
  }
}

}  // namespace

void Dispatch::Route(const Mixture& mixture, const Architecture& shape) {
  const std::span<const int64_t> chosen(mixture.chosen.data_ptr<int64_t>(), mixture.chosen.numel());
  shares.resize(chosen.size());
  places.resize(chosen.size());
  const at::ScalarType type = mixture.scores.scalar_type();
  (type == at::kFloat  ? ChooseForRows<float>
   : type == at::kHalf ? ChooseForRows<at::Half>
                       : ChooseForRows<at::BFloat16>)(mixture, shape, shares.data());
  starts.assign(shape.experts + 1, 0);
  for (size_t visit = 0; visit < chosen.size(); ++visit)
    places[visit] = starts[chosen[visit] + 1]++;
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (size_t visit = 0; visit < chosen.size(); ++visit) places[visit] += starts[chosen[visit]];
}

void Dispatch::Gather(const at::Tensor& x, const at::Tensor& into) const {
  const int64_t bytes = x.size(1) * x.element_size();
  const int64_t active = std::ssize(places) / x.size(0);
  const auto* const from = static_cast<const char*>(x.data_ptr());
  auto* const to = static_cast<char*>(into.data_ptr());
#pragma omp parallel for schedule(static) if (places.size() >= 64)
  for (int64_t visit = 0; visit < std::ssize(places); ++visit)
    std::memcpy(to + places[visit] * bytes, from + visit / active * bytes, bytes);
}

}  // namespace ridgeline::cpu
