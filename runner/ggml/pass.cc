#include "runner/ggml/pass.h"

#include <cmath>
#include <limits>
#include <numeric>

namespace ridgeline {
namespace {

size_t MostNodes(const GgmlWeights& weights) {
  size_t pieces =
      weights.token_embedding.size() + weights.position_embedding.size() + weights.head.size();
  for (const GgmlWeights::Block& block : weights.blocks) {
    pieces += block.qkv.matrix.size() + block.attention_output.matrix.size() +
              block.mlp_up.matrix.size() + block.mlp_down.matrix.size();
  }
  return 64 * (weights.blocks.size() + 1) + 3 * pieces;
}

// Joins what `part` makes of each piece, along the innermost dimension.
template <typename Part>
ggml_tensor* Join(ggml_context* context, const Pieces& pieces, const Part& part) {
  ggml_tensor* joined = nullptr;
  for (ggml_tensor* const piece : pieces) {
    joined = joined == nullptr ? part(piece) : ggml_concat(context, joined, part(piece), 0);
  }
  return joined;
}

}  // namespace

KvCache::KvCache(const VulkanDevice& device, const GgmlWeights& weights, int64_t sequences,
                 int64_t positions)
    : capacity(positions), store(2 * weights.blocks.size()) {
  const Architecture& shape = weights.config.shape;
  for (int64_t layer = 0; layer < shape.layers; ++layer) {
    keys.push_back(
        store.Declare(weights.type, {shape.head_width, capacity, shape.heads, sequences}));
    values.push_back(
        store.Declare(weights.type, {capacity, shape.head_width, shape.heads, sequences}));
  }
  store.Allocate(device);
}

Pass::Pass(const VulkanDevice& device, const GgmlWeights& weights, const Options& options)
    : weights_(weights),
      shape_(weights.config.shape),
      options_(options),
      tokens_(inputs_.Declare(GGML_TYPE_I32, {options.count * options.sequences})),
      positions_(inputs_.Declare(GGML_TYPE_I32, {options.count})),
      mask_(inputs_.Declare(
          GGML_TYPE_F32,
          {options.is_step ? options.cache->capacity : options.count, options.count})),
      program_(device, MostNodes(weights)) {
  inputs_.Allocate(device);
  SetStart(0);

  // Activations are [features, rows], with a row for each position of each sequence.
  ggml_tensor* hidden =
      program_.Add(Operator::kEmbed, ggml_add(context_, LookUp(weights.token_embedding, tokens_),
                                              LookUp(weights.position_embedding, positions_)));
  for (size_t layer = 0; layer < weights.blocks.size(); ++layer) hidden = RunBlock(hidden, layer);
  AddHead(hidden);
  program_.Finish();
}

ggml_tensor* Pass::LookUp(const Pieces& table, ggml_tensor* indices) {
  return Join(context_, table,
              [&](ggml_tensor* piece) { return ggml_get_rows(context_, piece, indices); });
}

ggml_tensor* Pass::Normalize(ggml_tensor* x, const GgmlWeights::Norm& norm) {
  x = ggml_norm(context_, x, static_cast<float>(weights_.config.norm_epsilon));
  return program_.Add(Operator::kNorm,
                      ggml_add(context_, ggml_mul(context_, x, norm.scale), norm.shift));
}

ggml_tensor* Pass::Apply(const GgmlWeights::Linear& linear, ggml_tensor* x) {
  return ggml_add(
      context_,
      Join(context_, linear.matrix, [&](ggml_tensor* piece) { return program_.Product(piece, x); }),
      linear.bias);
}

ggml_tensor* Pass::Attend(ggml_tensor* qkv, size_t layer) {
  const int64_t count = options_.count;
  const int64_t sequences = options_.sequences;
  const int64_t width = shape_.attention_width();
  const size_t row = qkv->nb[1];
  // [head_width, count, heads, sequences]
  const auto part = [&](int64_t index) {
    return ggml_view_4d(context_, qkv, shape_.head_width, count, shape_.heads, sequences, row,
                        shape_.head_width * sizeof(float), count * row,
                        index * width * sizeof(float));
  };
  // A prompt attends to these copies. A step needs them only to fill the cache from.
  ggml_tensor* keys = ggml_cont(context_, part(1));
  ggml_tensor* values = ggml_cont(context_, ggml_transpose(context_, part(2)));
  if (const KvCache* const cache = options_.cache) {
    const auto as_single_numbers = [&](ggml_tensor* tensor) {
      return ggml_reshape_4d(context_, tensor, 1, tensor->ne[0], width, sequences);
    };
    program_.Append(ggml_set_rows(context_, cache->keys[layer], keys, positions_));
    program_.Append(ggml_set_rows(context_, as_single_numbers(cache->values[layer]),
                                  as_single_numbers(values), positions_));
    if (options_.is_step) {
      keys = cache->keys[layer];
      values = cache->values[layer];
    }
  }

  const float scale = 1 / std::sqrt(static_cast<float>(shape_.head_width));
  ggml_tensor* scores = program_.Product(keys, ggml_cont(context_, part(0)));
  scores =
      options_.kernels == Kernels::kTuned
          ? ggml_soft_max_ext(context_, scores, mask_, scale, 0)
          : ggml_soft_max(context_, ggml_add(context_, ggml_scale(context_, scores, scale), mask_));
  ggml_tensor* const mixed = ggml_permute(context_, program_.Product(values, scores), 0, 2, 1, 3);
  return ggml_cont_2d(context_, mixed, width, count * sequences);
}

ggml_tensor* Pass::RunBlock(ggml_tensor* hidden, size_t layer) {
  using enum Operator;
  const GgmlWeights::Block& block = weights_.blocks[layer];
  ggml_tensor* x = program_.Add(kQkv, Apply(block.qkv, Normalize(hidden, block.before_attention)));
  x = program_.Add(kAttention, Attend(x, layer));
  hidden =
      program_.Add(kAttentionOutput, ggml_add(context_, Apply(block.attention_output, x), hidden));
  x = Normalize(hidden, block.before_mlp);
  x = program_.Add(kMlpUp, ggml_gelu(context_, Apply(block.mlp_up, x)));
  return program_.Add(kMlpDown, ggml_add(context_, Apply(block.mlp_down, x), hidden));
}

void Pass::AddHead(ggml_tensor* hidden) {
  if (options_.cache != nullptr && options_.count > 1) {
    const size_t row = hidden->nb[1];
    hidden = ggml_cont(context_, ggml_view_2d(context_, hidden, shape_.width, options_.sequences,
                                              options_.count * row, (options_.count - 1) * row));
  }
  hidden = Normalize(hidden, weights_.before_head);
  for (ggml_tensor* const piece : weights_.head) {
    logits_.push_back(program_.Product(piece, hidden));
    ggml_set_output(logits_.back());
    program_.Append(logits_.back());
  }
  program_.Add(Operator::kHead, logits_.back());
  if (!options_.chooses) return;
  choices_ = ggml_argmax(context_, Join(context_, logits_, std::identity()));
  ggml_set_output(choices_);
  program_.Add(Operator::kArgmax, choices_);
}

void Pass::SetTokens(std::span<const Token> tokens) {
  ggml_backend_tensor_set(tokens_, tokens.data(), 0, tokens.size_bytes());
}

void Pass::SetStart(int64_t start) {
  std::vector<int32_t> positions(options_.count);
  std::iota(positions.begin(), positions.end(), static_cast<int32_t>(start));
  ggml_backend_tensor_set(positions_, positions.data(), 0, ggml_nbytes(positions_));
  std::vector<float> mask(ggml_nelements(mask_), -std::numeric_limits<float>::infinity());
  for (int64_t query = 0; query < options_.count; ++query) {
    std::fill_n(&mask[query * mask_->ne[0]], start + query + 1, 0);
  }
  UploadFloats(mask, mask_);
}

std::vector<float> Pass::ReadLogits(int64_t row) const {
  std::vector<float> logits(shape_.vocab);
  float* next = logits.data();
  for (const ggml_tensor* piece : logits_) {
    ggml_backend_tensor_get(piece, next, row * piece->nb[1], piece->nb[1]);
    next += piece->ne[0];
  }
  return logits;
}

void Pass::ReadChoices(std::span<Token> into) const {
  ggml_backend_tensor_get(choices_, into.data(), 0, into.size_bytes());
}

}  // namespace ridgeline
