#include "model/headers/estimates.h"

#include <algorithm>
#include <functional>

namespace ridgeline {
namespace {

constexpr double kQ6Bits = 6.5625;
constexpr double kQ8Bits = 8.5;

// The bits of a layer's weights in the mean: in rows that are whole blocks of 256, and in others.
struct FileType {
  std::string_view name;
  double bits;
  double short_bits = bits;
};

// clang-format off
constexpr FileType kFileTypes[] = {
    {"fp32", 32}, {"fp16", 16}, {"bf16", 16}, {"q8_0", 8.5}, {"q5_1", 6}, {"q5_0", 5.5}, {"q4_1", 5},
    {"q4_0", 4.5}, {"q1_0", 1.125}, {"mxfp4", 4.25}, {"mxfp4_moe", 4.25}, {"nvfp4", 4.5},
    {"q6_k", kQ6Bits, 8.5}, {"q5_k_m", 5.66, 6.37}, {"q5_k", 5.66, 6.37}, {"q5_k_s", 5.5, 6},
    {"q4_k_m", 4.8, 5.94}, {"q4_k", 4.8, 5.94}, {"q4_k_s", 4.55, 5.52}, {"q3_k_l", 4.23, 5.07},
    {"q3_k_m", 3.88, 4.9}, {"q3_k", 3.88, 4.9}, {"q3_k_s", 3.44, 4.5}, {"q2_k", 2.95, 4.52},
    {"q2_k_s", 2.7, 4.55}, {"iq4_nl", 4.52}, {"iq4_xs", 4.27, 4.52}, {"iq3_m", 3.6, 4.65},
    {"iq3_s", 3.46, 4.52}, {"iq3_xs", 3.27, 4.52}, {"iq3_xxs", 3.03, 4.52}, {"iq2_m", 2.7, 4.52},
    {"iq2_s", 2.5, 4.52}, {"iq2_xs", 2.36, 4.52}, {"iq2_xxs", 2.13, 4.52}, {"iq1_m", 1.86, 4.52},
    {"iq1_s", 1.7, 4.52}, {"tq2_0", 2.0625, 4.5}, {"tq1_0", 1.6875, 4.5}};
// clang-format on

// A GGUF file keeps routers and convolutions in fp32.
Ledger Retyped(Ledger ledger, const std::function<double(const Stage&)>& bits_of,
               double resting_bits) {
  ledger.basis = CostBasis::kEstimate;
  ledger.weight_bytes = ledger.resting_weights * resting_bits / 8;
  for (Stage& stage : ledger.stages) {
    if (stage.weights > 0)
      stage.weight_bytes = stage.weights * (StaysFloat(stage.op) ? 4 : bits_of(stage) / 8);
    ledger.weight_bytes += stage.launches * stage.bytes();
  }
  return ledger;
}

}  // namespace

Ledger InFloats(Ledger ledger, double bytes_per_weight) {
  const double factor = bytes_per_weight * ledger.parameters / ledger.weight_bytes;
  ledger.weight_bytes *= factor;
  for (Stage& stage : ledger.stages) {
    stage.weight_bytes = stage.weights * bytes_per_weight;
    stage.vector_bytes *= factor;
  }
  return ledger;
}

std::vector<std::string_view> FileTypeNames() {
  std::vector<std::string_view> names(std::size(kFileTypes));
  std::ranges::transform(kFileTypes, names.begin(), &FileType::name);
  return names;
}

std::optional<Ledger> InFileType(Ledger ledger, std::string_view type) {
  const FileType* const found = std::ranges::find(kFileTypes, type, &FileType::name);
  if (found == std::end(kFileTypes)) return std::nullopt;
  const bool narrows_only_experts = type.starts_with("mxfp4");
  const auto bits_of = [&](const Stage& stage) {
    const double short_share = stage.short_weights / stage.weights;
    if (narrows_only_experts) return stage.op == Operator::kExperts ? found->bits : kQ8Bits;
    const double bits = found->bits + short_share * (found->short_bits - found->bits);
    return stage.op == Operator::kHead ? std::max(bits, short_share > 0 ? kQ8Bits : kQ6Bits) : bits;
  };
  ledger.precision = type;
  const double resting_bits = narrows_only_experts      ? kQ8Bits
                              : ledger.width % 256 != 0 ? found->short_bits
                                                        : found->bits;
  return Retyped(std::move(ledger), bits_of, resting_bits);
}

std::optional<Ledger> WithFileSize(Ledger ledger, double parameters, double bytes, Spread spread) {
  // A table rounds its count, so a small difference is no further block.
  const double further =
      parameters > 1.002 * ledger.parameters ? parameters - ledger.parameters : 0;
  // The bytes grow evenly with the bits of the matrices that share the rest, so two widths tell.
  const auto solved = [&](double head_bits) {
    const auto with = [&](double bits) {
      const bool is_even = spread == Spread::kEven;
      Ledger result = Retyped(
          ledger,
          [&](const Stage& stage) {
            if (is_even) return stage.op == Operator::kHead && head_bits > 0 ? head_bits : bits;
            return stage.op == Operator::kExperts ? bits : kQ8Bits;
          },
          is_even ? bits : kQ8Bits);
      result.parameters += further;
      result.weight_bytes += further * bits / 8;
      return result;
    };
    const double fixed = with(0).weight_bytes;
    const double bits = (bytes - fixed) / (with(1).weight_bytes - fixed);
    return std::pair(bits, with(bits));
  };
  auto [bits, result] = solved(0);
  if (bits < kQ6Bits) std::tie(bits, result) = solved(kQ6Bits);
  return bits >= 1 && bits <= 33 ? std::optional(result) : std::nullopt;
}

}  // namespace ridgeline
