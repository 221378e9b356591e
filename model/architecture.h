#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ridgeline {

enum class NormKind { kLayer, kRms };
enum class Activation {
  kGelu,       // down(gelu(up(x))), in the tanh form.
  kGatedSilu,  // down(silu(gate(x)) × up(x))
};

inline constexpr const char* kGpt2Family = "gpt2";

// All that fixes a decoder's arithmetic. Graphs, the reference pass and the costs read this, and
// know no family. The defaults are GPT-2's, and must stay: stored shapes and digests omit them.
struct Architecture {
  int64_t layers = 0;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t head_width = 0;
  int64_t mlp_width = 0;
  int64_t vocab = 0;
  int64_t context = 0;

  std::string family = kGpt2Family;  // It names the tensors, and so seeds random ones.

  NormKind norm = NormKind::kLayer;
  double norm_epsilon = 1e-5;
  Activation activation = Activation::kGelu;
  bool qkv_bias = true;
  bool output_bias = true;
  bool mlp_bias = true;
  bool tied_head = true;
  bool transposed_matrices = true;  // A layer's are [in, out] in memory when PyTorch runs it.

  int64_t heads_per_kv_head = 1;
  bool norms_heads = false;  // Each query and key is RMS-normalized before it is rotated.
  // In `windowed_layers`, a query sees this many positions, its own included.
  int64_t window = 0;
  std::vector<int64_t> windowed_layers;  // Ascending.

  double rope_theta = 0;  // 0 for learned positions.
  // Frequencies are divided by this: all of them or, as in Llama 3, those whose wavelength fits
  // fewer than `rope_low_turns` times into `rope_original_context`, fading out at
  // `rope_high_turns`.
  double rope_factor = 1;
  int64_t rope_original_context = 0;
  double rope_low_turns = 0;
  double rope_high_turns = 0;
  std::vector<double> rope_divisors;  // GGUF's form of the same: one for each frequency, or none.

  // Each position goes through the `active_experts` that its router scores highest. Their shares
  // are a softmax over all scores or, if `renormalizes`, over the chosen ones.
  int64_t experts = 0;
  int64_t active_experts = 0;
  int64_t expert_width = 0;
  bool renormalizes = false;
  std::vector<int64_t> dense_layers;  // Ascending. They have an MLP although there are experts.

  double embedding_scale = 1;
  double attention_scale = 0;  // 0 for one over the root of `head_width`.
  double residual_scale = 1;   // Of what attention and the MLP add.
  double logit_scale = 1;

  int64_t kv_heads() const { return heads / heads_per_kv_head; }
  int64_t attention_width() const { return heads * head_width; }
  int64_t kv_width() const { return kv_heads() * head_width; }
  int64_t qkv_width() const { return attention_width() + 2 * kv_width(); }
  // The products that come before the activation.
  int64_t up_products() const { return activation == Activation::kGatedSilu ? 2 : 1; }
  int64_t expert_layers() const { return experts > 0 ? layers - std::ssize(dense_layers) : 0; }
  bool rotates() const { return rope_theta > 0; }
  bool HasExperts(int64_t layer) const;
  int64_t WindowOf(int64_t layer) const;  // 0 for none.
  double ScoreScale() const;

  bool operator==(const Architecture&) const = default;
};

// The limit on each size. Within these, every count of weights fits an int64_t.
inline constexpr struct {
  int64_t layers = 1024;
  int64_t width = 65536;
  int64_t heads = 1024;
  int64_t head_width = 65536;
  int64_t mlp_width = 262144;
  int64_t vocab = 1048576;
  int64_t context = 1048576;
  int64_t experts = 1024;
} kLargestShape;

// Why no model can have it, if that is so.
std::optional<std::string> ProblemWith(const Architecture& model);

// A tied head counts once.
int64_t Parameters(const Architecture& model);

// The seven sizes, in the words of the sweep file.
std::string DescribeSizes(const Architecture& model);

// Those and, unless the family is GPT-2, all else. Digests cover this text, which must not change.
std::string Describe(const Architecture& model);

}  // namespace ridgeline
