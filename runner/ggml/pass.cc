#include "runner/ggml/pass.h"
#include "model/rotary.h"

#include <limits>
#include <numeric>
#include <utility>

namespace ridgeline {
namespace {

size_t MostNodes(const GgmlWeights& weights) {
  size_t pieces =
      weights.token_embedding.size() + weights.position_embedding.size() + weights.head.size();
  for (const GgmlWeights::Block& block : weights.blocks) {
    pieces += block.qkv.matrix.size() + block.attention_output.matrix.size() +
              block.mlp_up.matrix.size() + block.mlp_down.matrix.size() +
              block.router.matrix.size();
    if (block.experts)
      pieces +=
          block.experts->up.size() + block.experts->down.size() + weights.shape.active_experts;
  }
  return 96 * (weights.blocks.size() + 1) + 3 * pieces;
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

Pass::Pass(const VulkanDevice& device, const GgmlWeights& weights, const Options& options)
    : weights_(weights),
      shape_(weights.shape),
      options_(options),
      token_rows_(inputs_.Declare(GGML_TYPE_I32, {options.count})),
      choice_row_(inputs_.Declare(GGML_TYPE_I32, {1})),
      positions_(inputs_.Declare(GGML_TYPE_I32, {options.count})),
      program_(device, MostNodes(weights)) {
  for (int64_t layer = 0; layer < shape_.layers; ++layer) {
    ggml_tensor*& mask = masks_[shape_.WindowOf(layer)];
    if (mask == nullptr)
      mask = inputs_.Declare(options.kernels == Kernels::kTuned ? GGML_TYPE_F16 : GGML_TYPE_F32,
                             {options.keys, options.count});
  }
  if (!options.angles.empty()) {
    cosines_ = inputs_.Declare(GGML_TYPE_F32, {shape_.head_width, 1, options.count});
    sines_ = inputs_.Declare(GGML_TYPE_F32, {shape_.head_width, 1, options.count});
  } else if (shape_.rotates()) {
    periods_ = inputs_.Declare(GGML_TYPE_F32, {shape_.head_width / 2});
  }
  inputs_.Allocate(device);
  if (periods_ != nullptr) {
    std::vector<float> periods(shape_.head_width / 2);
    for (int64_t pair = 0; float& period : periods) period = 1 / FrequencyOf(shape_, pair++);
    UploadFloats(periods, periods_);
  }

  ggml_tensor* tokens = ggml_get_rows(context_, options.tokens->tensor(), token_rows_);
  tokens = ggml_cast(context_, ggml_transpose(context_, tokens), GGML_TYPE_I32);
  // Activations are [features, rows], with a row for each position of each sequence.
  ggml_tensor* hidden =
      LookUp(weights.token_embedding, ggml_reshape_1d(context_, tokens, ggml_nelements(tokens)));
  if (shape_.embedding_scale != 1)
    hidden = ggml_scale(context_, hidden, static_cast<float>(shape_.embedding_scale));
  if (!shape_.rotates())
    hidden = ggml_add(context_, hidden, LookUp(weights.position_embedding, positions_));
  program_.Add(Operator::kEmbed, hidden);
  for (size_t layer = 0; layer < weights.blocks.size(); ++layer) hidden = RunBlock(hidden, layer);
  AddHead(hidden);
  program_.Finish();
}

ggml_tensor* Pass::LookUp(const Pieces& table, ggml_tensor* indices) {
  return Join(context_, table,
              [&](ggml_tensor* piece) { return ggml_get_rows(context_, piece, indices); });
}

ggml_tensor* Pass::Normalize(ggml_tensor* x, const GgmlWeights::Norm& norm) {
  const auto epsilon = static_cast<float>(shape_.norm_epsilon);
  if (norm.shift == nullptr)
    return ggml_mul(context_, ggml_rms_norm(context_, x, epsilon), norm.scale);
  return ggml_add(context_, ggml_mul(context_, ggml_norm(context_, x, epsilon), norm.scale),
                  norm.shift);
}

ggml_tensor* Pass::Apply(const GgmlWeights::Linear& linear, ggml_tensor* x) {
  x = Join(context_, linear.matrix, [&](ggml_tensor* piece) { return program_.Product(piece, x); });
  return linear.bias != nullptr ? ggml_add(context_, x, linear.bias) : x;
}

ggml_tensor* Pass::AddResidual(ggml_tensor* change, ggml_tensor* hidden) {
  if (shape_.residual_scale != 1)
    change = ggml_scale(context_, change, static_cast<float>(shape_.residual_scale));
  return ggml_add(context_, change, hidden);
}

// Some of the heads that each row has side by side: [head_width, count, positions, sequences].
ggml_tensor* Pass::HeadsOf(ggml_tensor* qkv, int64_t first, int64_t count) {
  const size_t head = shape_.head_width * sizeof(float);
  const size_t row = ggml_nbytes(qkv) / (options_.count * options_.sequences);
  return ggml_view_4d(context_, qkv, shape_.head_width, count, options_.count, options_.sequences,
                      head, row, options_.count * row, first * head);
}

ggml_tensor* Pass::Rotate(ggml_tensor* qkv, const GgmlWeights::Block& block) {
  const auto heads = [&](int64_t first, int64_t count) {
    ggml_tensor* const view = HeadsOf(qkv, first, count);
    return periods_ != nullptr && !shape_.norms_heads ? view : ggml_cont(context_, view);
  };
  ggml_tensor* const x =
      shape_.norms_heads
          ? ggml_concat(context_, Normalize(heads(0, shape_.heads), block.of_queries),
                        Normalize(heads(shape_.heads, shape_.kv_heads()), block.of_keys), 1)
          : heads(0, shape_.heads + shape_.kv_heads());
  if (periods_ != nullptr) {
    // With a base of 1 and no scaling, the periods alone set the angles.
    return ggml_rope_ext(context_, x, positions_, periods_, static_cast<int>(shape_.head_width),
                         GGML_ROPE_TYPE_NEOX, 0, 1, 1, 0, 1, 0, 0);
  }
  ggml_tensor* const swapped =
      ggml_roll(context_, x, static_cast<int>(shape_.head_width / 2), 0, 0, 0);
  return ggml_add(context_, ggml_mul(context_, x, cosines_), ggml_mul(context_, swapped, sines_));
}

// It copies its operands, since ggml's products round a strided one to fp16.
ggml_tensor* Pass::AttendInSteps(ggml_tensor* queries, ggml_tensor* keys, ggml_tensor* values,
                                 ggml_tensor* mask) {
  const auto copy = [&](ggml_tensor* x) {
    return ggml_is_quantized(x->type) ? ggml_cast(context_, x, GGML_TYPE_F32)
                                      : ggml_cont(context_, x);
  };
  const auto scale = static_cast<float>(shape_.ScoreScale());
  ggml_tensor* scores = program_.Product(copy(keys), copy(queries));
  scores =
      options_.kernels == Kernels::kTuned
          ? ggml_soft_max_ext(context_, scores, mask, scale, 0)
          : ggml_soft_max(context_, ggml_add(context_, ggml_scale(context_, scores, scale), mask));
  if (ggml_is_quantized(values->type)) values = copy(values);
  ggml_tensor* const mixed = program_.Product(copy(ggml_transpose(context_, values)), scores);
  return copy(ggml_permute(context_, mixed, 0, 2, 1, 3));
}

ggml_tensor* Pass::Attend(ggml_tensor* queries_and_keys, ggml_tensor* qkv, size_t layer) {
  const int64_t kv_heads = shape_.kv_heads();
  const auto by_head = [&](ggml_tensor* from, int64_t first, int64_t count) {
    return ggml_permute(context_, HeadsOf(from, first, count), 0, 2, 1, 3);
  };
  ggml_tensor* const queries = by_head(queries_and_keys, 0, shape_.heads);
  ggml_tensor* keys = by_head(queries_and_keys, shape_.heads, kv_heads);
  ggml_tensor* values = by_head(qkv, shape_.heads + kv_heads, kv_heads);
  if (const KvCache* const cache = options_.cache) {
    const auto through = [&](ggml_tensor* stored, ggml_tensor* fresh) {
      program_.Append(ggml_set_rows(context_, stored, fresh, positions_));
      return ggml_view_4d(context_, stored, shape_.head_width, options_.keys, kv_heads,
                          options_.sequences, stored->nb[1], stored->nb[2], stored->nb[3], 0);
    };
    keys = through(cache->keys[layer], keys);
    values = through(cache->values[layer], values);
  } else if (weights_.cache_type == GGML_TYPE_F16) {
    keys = ggml_cast(context_, keys, GGML_TYPE_F16);
    values = ggml_cast(context_, values, GGML_TYPE_F16);
  }

  ggml_tensor* const mask = masks_.at(shape_.WindowOf(static_cast<int64_t>(layer)));
  ggml_tensor* mixed = nullptr;
  if (options_.kernels == Kernels::kTuned) {
    mixed = ggml_flash_attn_ext(context_, queries, keys, values, mask,
                                static_cast<float>(shape_.ScoreScale()), 0, 0);
    ggml_flash_attn_ext_set_prec(mixed, GGML_PREC_F32);
  }
  if (mixed == nullptr || !program_.CanRun(mixed))
    mixed = AttendInSteps(queries, keys, values, mask);
  return ggml_reshape_2d(context_, mixed, shape_.attention_width(),
                         options_.count * options_.sequences);
}

ggml_tensor* Pass::MixExperts(ggml_tensor* x, ggml_tensor* scores, size_t layer) {
  const GgmlWeights::Experts& experts = weights_.blocks[layer].experts.value();
  const int64_t rows = x->ne[1];
  const int64_t active = shape_.active_experts;
  ggml_tensor* const chosen = chosen_experts_[layer] =
      ggml_cont(context_, ggml_argsort_top_k(context_, scores, static_cast<int>(active)));
  ggml_set_output(chosen);
  const auto of_chosen = [&](ggml_tensor* all) {
    return ggml_get_rows(context_, ggml_reshape_3d(context_, all, 1, shape_.experts, rows), chosen);
  };
  ggml_tensor* const shares =
      shape_.renormalizes
          ? ggml_soft_max(context_, ggml_reshape_2d(context_, of_chosen(scores), active, rows))
          : of_chosen(ggml_soft_max(context_, scores));
  const auto apply = [&](const Pieces& matrices, ggml_tensor* inputs) {
    return Join(context_, matrices, [&](ggml_tensor* piece) {
      return ggml_mul_mat_id(context_, piece, inputs, chosen);
    });
  };
  ggml_tensor* const inner =
      ggml_swiglu(context_, apply(experts.up, ggml_reshape_3d(context_, x, shape_.width, 1, rows)));
  ggml_tensor* const parts = ggml_mul(context_, apply(experts.down, inner),
                                      ggml_reshape_3d(context_, shares, 1, active, rows));
  ggml_tensor* sum = nullptr;
  for (int64_t i = 0; i < active; ++i) {
    ggml_tensor* const part =
        ggml_view_2d(context_, parts, shape_.width, rows, parts->nb[2], i * parts->nb[1]);
    sum = i == 0 ? part : ggml_add(context_, sum, part);
  }
  return sum;
}

ggml_tensor* Pass::RunBlock(ggml_tensor* hidden, size_t layer) {
  using enum Operator;
  const GgmlWeights::Block& block = weights_.blocks[layer];
  ggml_tensor* x = program_.Add(kNorm, Normalize(hidden, block.before_attention));
  ggml_tensor* const qkv = program_.Add(kQkv, Apply(block.qkv, x));
  x = shape_.rotates() ? program_.Add(kRotary, Rotate(qkv, block)) : qkv;
  x = program_.Add(kAttention, Attend(x, qkv, layer));
  hidden = program_.Add(kAttentionOutput, AddResidual(Apply(block.attention_output, x), hidden));

  x = program_.Add(kNorm, Normalize(hidden, block.before_mlp));
  if (block.experts) {
    ggml_tensor* const scores = program_.Add(kRouter, Apply(block.router, x));
    return program_.Add(kExperts, AddResidual(MixExperts(x, scores, layer), hidden));
  }
  x = Apply(block.mlp_up, x);
  x = program_.Add(kMlpUp, shape_.activation == Activation::kGelu ? ggml_gelu(context_, x)
                                                                  : ggml_swiglu(context_, x));
  return program_.Add(kMlpDown, AddResidual(Apply(block.mlp_down, x), hidden));
}

void Pass::AddHead(ggml_tensor* hidden) {
  if (!options_.all_logits && options_.count > 1) {
    const size_t row = hidden->nb[1];
    hidden = ggml_cont(context_, ggml_view_2d(context_, hidden, shape_.width, options_.sequences,
                                              options_.count * row, (options_.count - 1) * row));
  }
  hidden = program_.Add(Operator::kNorm, Normalize(hidden, weights_.before_head));
  for (ggml_tensor* const piece : weights_.head) {
    logits_.push_back(program_.Product(piece, hidden));
    ggml_set_output(logits_.back());
    program_.Append(logits_.back());
  }
  program_.Add(Operator::kHead, logits_.back());
  if (!options_.chooses) return;
  choices_ = ggml_argmax(context_, Join(context_, logits_, std::identity()));
  ggml_set_output(choices_);
  program_.Add(Operator::kArgmax,
               options_.all_logits
                   ? choices_
                   : ggml_set_rows(context_, options_.tokens->tensor(),
                                   ggml_cast(context_, choices_, GGML_TYPE_F32), choice_row_));
}

void Pass::SetStart(int64_t start) {
  std::vector<int32_t> indices(options_.count);
  const auto upload = [&](ggml_tensor* tensor) {
    ggml_backend_tensor_set(tensor, indices.data(), 0, ggml_nbytes(tensor));
  };
  for (int64_t i = 0; i < options_.count; ++i) indices[i] = options_.tokens->RowToRead(start + i);
  upload(token_rows_);
  if (std::exchange(start_, start) == start) return;
  std::iota(indices.begin(), indices.end(), static_cast<int32_t>(start));
  upload(positions_);
  indices.front() = TokenTable::RowOfChoice(start + options_.count);
  upload(choice_row_);
  for (const auto& [window, tensor] : masks_) {
    std::vector<float> mask(ggml_nelements(tensor), -std::numeric_limits<float>::infinity());
    for (int64_t query = 0; query < options_.count; ++query) {
      const int64_t end = start + query + 1;
      const int64_t seen = window > 0 ? std::min(window, end) : end;
      std::fill_n(&mask[query * tensor->ne[0] + end - seen], seen, 0);
    }
    UploadFloats(mask, tensor);
  }
  if (options_.angles.empty()) return;
  const int64_t pairs = shape_.head_width / 2;
  std::vector<float> cosines(ggml_nelements(cosines_));
  std::vector<float> sines(cosines.size());
  for (int64_t i = 0; i < std::ssize(cosines); ++i) {
    const float* const row = &options_.angles[(start + i / (2 * pairs)) * 2 * pairs];
    cosines[i] = row[i % pairs];
    sines[i] = i / pairs % 2 == 0 ? -row[pairs + i % pairs] : row[pairs + i % pairs];
  }
  UploadFloats(cosines, cosines_);
  UploadFloats(sines, sines_);
}

std::vector<Token> Pass::ReadChoices() const {
  std::vector<Token> choices(ggml_nelements(choices_));
  ggml_backend_tensor_get(choices_, choices.data(), 0, ggml_nbytes(choices_));
  return choices;
}

void Pass::LogExperts(int64_t first_sequence, Routing& routing) const {
  for (const auto& [layer, tensor] : chosen_experts_) {
    std::vector<int32_t> chosen(ggml_nelements(tensor));
    ggml_backend_tensor_get(tensor, chosen.data(), 0, ggml_nbytes(tensor));
    for (int64_t row = 0; row < tensor->ne[1]; ++row) {
      routing.Set(static_cast<int64_t>(layer), first_sequence + row / options_.count,
                  start_ + row % options_.count, &chosen[row * tensor->ne[0]]);
    }
  }
}

}  // namespace ridgeline
