#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "model/architecture.h"

namespace ridgeline {

// The experts that each position of some sequences went through, by layer. -1 until they are set.
class Routing {
 public:
  Routing() = default;
  Routing(const Architecture& model, int64_t sequences, int64_t positions)
      : sequences_(sequences),
        positions_(positions),
        active_(model.experts > 0 ? model.active_experts : 0),
        experts_(model.layers * sequences * positions * active_, -1) {}

  // In ascending order.
  std::span<const int32_t> At(int64_t layer, int64_t sequence, int64_t position) const {
    return std::span(experts_).subspan(Start(layer, sequence, position), active_);
  }

  template <typename Integer>
  void Set(int64_t layer, int64_t sequence, int64_t position, const Integer* chosen) {
    const auto place = std::span(experts_).subspan(Start(layer, sequence, position), active_);
    std::ranges::transform(chosen, chosen + active_, place.begin(),
                           [](Integer expert) { return static_cast<int32_t>(expert); });
    std::ranges::sort(place);
  }

  auto operator<=>(const Routing&) const = default;

 private:
  size_t Start(int64_t layer, int64_t sequence, int64_t position) const {
    return ((layer * sequences_ + sequence) * positions_ + position) * active_;
  }

  int64_t sequences_ = 0;
  int64_t positions_ = 0;
  int64_t active_ = 0;
  std::vector<int32_t> experts_;
};

}  // namespace ridgeline
