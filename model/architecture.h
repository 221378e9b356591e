#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace ridgeline {

// The sizes that fix a GPT-2 model's arithmetic.
struct Architecture {
  int64_t layers = 0;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t head_width = 0;
  int64_t mlp_width = 0;
  int64_t vocab = 0;
  int64_t context = 0;

  // Equals `width` unless heads were pruned.
  int64_t attention_width() const { return heads * head_width; }
  bool operator==(const Architecture&) const = default;
};

// The limit on each size. Within these, every count of weights fits an int64_t.
inline constexpr Architecture kLargestShape = {.layers = 1024,
                                               .width = 65536,
                                               .heads = 1024,
                                               .head_width = 65536,
                                               .mlp_width = 262144,
                                               .vocab = 1048576,
                                               .context = 1048576};

// Weights in matrix products, the output head included.
int64_t MatrixWeights(const Architecture& shape);

// All parameters, with the output head tied to the token embedding.
int64_t Parameters(const Architecture& shape);

// Every size, in the words of the sweep file. Model digests cover this text, so it must not change.
std::string Describe(const Architecture& shape);

// A published model that sweeps may name.
struct NamedModel {
  std::string_view name;  // As results store it.
  std::string_view hub_id;
  Architecture shape;
};

std::span<const NamedModel> NamedModels();

// Accepts the name or the Hub id, with or without its owner, in any letter case. Null if unknown.
const NamedModel* FindNamedModel(std::string_view name);

}  // namespace ridgeline
