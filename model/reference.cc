#include "model/reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "model/parallel.h"
#include "model/rotary.h"

namespace ridgeline {
namespace {

using Vector = std::vector<double>;
using Rows = std::vector<Vector>;  // One for each position of each sequence.

// Adds each of `rows` times the matrix, [outputs, inputs], to its outputs from `first` on.
void AddProducts(const Rows& rows, std::span<const float> matrix, size_t first, Rows& out) {
  constexpr size_t kTogether = 8;  // Rows side by side, which the compiler can vectorize.
  const size_t inputs = rows.front().size();
  std::vector<std::array<double, kTogether>> blocks((rows.size() + kTogether - 1) / kTogether *
                                                    inputs);
  for (size_t row = 0; row < rows.size(); ++row) {
    for (size_t i = 0; i < inputs; ++i)
      blocks[row / kTogether * inputs + i][row % kTogether] = rows[row][i];
  }
  const auto add_outputs = [&](int64_t begin, int64_t end) {
    for (size_t row = 0; row < rows.size(); row += kTogether) {
      const auto* const block = &blocks[row / kTogether * inputs];
      for (int64_t output = begin; output < end; ++output) {
        std::array<double, kTogether> sums{};
        for (size_t i = 0; i < inputs; ++i) {
          const double weight = matrix[output * inputs + i];
          for (size_t lane = 0; lane < kTogether; ++lane) sums[lane] += weight * block[i][lane];
        }
        for (size_t lane = 0; lane < std::min(kTogether, rows.size() - row); ++lane)
          out[row + lane][first + output] += sums[lane];
      }
    }
  };
  InParallel(static_cast<int64_t>(matrix.size() / inputs),
             static_cast<double>(matrix.size() * rows.size()), add_outputs);
}

Vector Softmax(Vector scores) {
  const double largest = std::ranges::max(scores);
  for (double& score : scores) score = std::exp(score - largest);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= total;
  return scores;
}

double Mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double MeanSquare(std::span<const double> values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
         static_cast<double>(values.size());
}

double Gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

void AddScaled(const Vector& change, double scale, Vector& row) {
  for (size_t i = 0; i < row.size(); ++i) row[i] += scale * change[i];
}

class ReferencePass {
 public:
  ReferencePass(const TensorSource& tensors, size_t length, const ReferenceOptions& options)
      : tensors_(tensors), model_(tensors.architecture()), length_(length), options_(options) {
    if (model_.rotates()) angles_ = RotaryTable(model_, static_cast<int64_t>(length));
  }

  std::vector<float> Run(std::span<const Token> tokens) {
    using enum Part;
    Rows hidden = Embed(tokens);
    places_.resize(tokens.size());
    std::iota(places_.begin(), places_.end(), 0);
    for (int64_t layer = 0; layer < model_.layers; ++layer) {
      const Rows x = Normalize({kAttentionNorm, layer}, hidden);
      const Rows queries = Rotate({kQueryNorm, layer}, Linear({kQuery, layer}, x));
      const Rows keys = Rotate({kKeyNorm, layer}, Linear({kKey, layer}, x));
      // No later layer attends to the other rows.
      if (layer + 1 == model_.layers && !options_.positions.empty()) hidden = KeepWanted(hidden);
      const Rows mixed = Attend(queries, keys, Linear({kValue, layer}, x), model_.WindowOf(layer));
      AddResidual(Linear({kAttentionOutput, layer}, mixed), hidden);
      const Rows y = Normalize({kMlpNorm, layer}, hidden);
      AddResidual(model_.HasExperts(layer) ? MixExperts(layer, y) : Mlp(layer, kNoExpert, y),
                  hidden);
    }
    std::vector<float> logits;
    for (const Vector& row : Linear(HeadOf(model_), Normalize({kFinalNorm}, hidden))) {
      for (const double logit : row)
        logits.push_back(static_cast<float>(logit * model_.logit_scale));
    }
    return logits;
  }

 private:
  Vector ReadRow(const TensorId& table, int64_t row) const {
    const std::vector<float> values = ReadFloats(tensors_, table, row, 1);
    return {values.begin(), values.end()};
  }

  Rows Embed(std::span<const Token> tokens) const {
    Rows rows(tokens.size(), Vector(model_.width));
    for (size_t i = 0; i < tokens.size(); ++i) {
      AddScaled(ReadRow({Part::kTokenEmbedding}, tokens[i]), model_.embedding_scale, rows[i]);
      if (!model_.rotates())
        AddScaled(ReadRow({Part::kPositionEmbedding}, static_cast<int64_t>(i % length_)), 1,
                  rows[i]);
    }
    return rows;
  }

  Rows KeepWanted(const Rows& all) {
    places_.clear();
    Rows wanted;
    for (size_t first = 0; first < all.size(); first += length_) {
      for (const int64_t position : options_.positions)
        wanted.push_back(all[places_.emplace_back(first + position)]);
    }
    return wanted;
  }

  // Each stretch of a row that is as long as the weight is normalized on its own.
  Rows Normalize(const TensorId& id, Rows rows) const {
    const std::vector<float> scale = ReadFloats(tensors_, {id});
    const bool centres = HasBias(model_, id);
    const std::vector<float> shift =
        centres ? ReadFloats(tensors_, {id.bias()}) : std::vector<float>(scale.size());
    for (Vector& row : rows) {
      for (size_t first = 0; first < row.size(); first += scale.size()) {
        const std::span<double> part = std::span(row).subspan(first, scale.size());
        const double mean = centres ? Mean(part) : 0;
        for (double& value : part) value -= mean;
        const double size = std::sqrt(MeanSquare(part) + model_.norm_epsilon);
        for (size_t i = 0; i < part.size(); ++i) part[i] = part[i] / size * scale[i] + shift[i];
      }
    }
    return rows;
  }

  Rows Linear(const TensorId& id, const Rows& rows) const {
    constexpr int64_t kWeightsAtOnce = 1 << 22;
    const TensorSize size = SizeOf(model_, id);
    Vector bias(size.rows);
    if (HasBias(model_, id)) std::ranges::copy(ReadFloats(tensors_, {id.bias()}), bias.begin());
    Rows out(rows.size(), bias);
    const int64_t at_once = std::max<int64_t>(kWeightsAtOnce / size.columns, 1);
    for (int64_t first = 0; first < size.rows; first += at_once)
      AddProducts(rows, ReadFloats(tensors_, id, first, std::min(at_once, size.rows - first)),
                  first, out);
    return out;
  }

  Rows Rotate(const TensorId& norm, Rows rows) const {
    if (model_.norms_heads) rows = Normalize(norm, std::move(rows));
    if (!model_.rotates()) return rows;
    const size_t pairs = model_.head_width / 2;
    for (size_t row = 0; row < rows.size(); ++row) {
      const float* const angles = &angles_[row % length_ * model_.head_width];
      for (size_t head = 0; head < rows[row].size(); head += model_.head_width) {
        double* const x = &rows[row][head];
        for (size_t i = 0; i < pairs; ++i) {
          const double first = x[i];
          x[i] = first * angles[i] - x[i + pairs] * angles[i + pairs];
          x[i + pairs] = x[i + pairs] * angles[i] + first * angles[i + pairs];
        }
      }
    }
    return rows;
  }

  Rows Attend(const Rows& queries, const Rows& keys, const Rows& values, size_t window) const {
    const int64_t width = model_.head_width;
    Rows out(places_.size(), Vector(model_.attention_width()));
    const auto attend_heads = [&](int64_t begin, int64_t end) {
      for (int64_t head = begin; head < end; ++head) {
        const int64_t shared = head / model_.heads_per_kv_head * width;
        for (size_t i = 0; i < places_.size(); ++i) {
          const size_t row = places_[i];
          const size_t visible = std::min(row % length_ + 1, window > 0 ? window : length_);
          const double* const query = &queries[row][head * width];
          Vector scores(visible);
          for (size_t back = 0; back < visible; ++back) {
            scores[back] = model_.ScoreScale() *
                           std::inner_product(query, query + width, &keys[row - back][shared], 0.0);
          }
          const Vector shares = Softmax(std::move(scores));
          for (size_t back = 0; back < visible; ++back) {
            for (int64_t d = 0; d < width; ++d)
              out[i][head * width + d] += shares[back] * values[row - back][shared + d];
          }
        }
      }
    };
    InParallel(model_.heads, static_cast<double>(out.size() * length_ * model_.attention_width()),
               attend_heads);
    return out;
  }

  Rows Mlp(int64_t layer, int64_t expert, const Rows& x) const {
    Rows inner = Linear({Part::kUp, layer, expert}, x);
    switch (model_.activation) {
      case Activation::kGelu:
        for (Vector& row : inner) std::ranges::transform(row, row.begin(), Gelu);
        break;
      case Activation::kGatedSilu: {
        const Rows gates = Linear({Part::kGate, layer, expert}, x);
        for (size_t row = 0; row < inner.size(); ++row) {
          for (size_t i = 0; i < inner[row].size(); ++i)
            inner[row][i] *= gates[row][i] / (1 + std::exp(-gates[row][i]));
        }
      }
    }
    return Linear({Part::kDown, layer, expert}, inner);
  }

  std::vector<int32_t> Choose(int64_t layer, size_t place, const Vector& scores) const {
    std::vector<int32_t> best(scores.size());
    std::iota(best.begin(), best.end(), 0);
    std::ranges::stable_sort(best, std::greater(), [&](int32_t expert) { return scores[expert]; });
    best.resize(model_.active_experts);
    if (options_.follows == nullptr) return best;
    const auto theirs = options_.follows->At(layer, static_cast<int64_t>(place / length_),
                                             static_cast<int64_t>(place % length_));
    const double deviation = std::sqrt(MeanSquare(scores) - Mean(scores) * Mean(scores));
    const auto is_near = [&](int32_t expert) {
      return expert >= 0 && expert < model_.experts &&
             scores[expert] >= scores[best.back()] - options_.tie * deviation;
    };
    const bool plausible =
        std::ranges::all_of(theirs, is_near) && std::ranges::adjacent_find(theirs) == theirs.end();
    return plausible ? std::vector(theirs.begin(), theirs.end()) : best;
  }

  Rows MixExperts(int64_t layer, const Rows& x) const {
    const Rows scores = Linear({Part::kRouter, layer}, x);
    std::vector<std::vector<std::pair<size_t, double>>> visitors(model_.experts);  // Row and share.
    for (size_t row = 0; row < x.size(); ++row) {
      const Vector shares = Softmax(scores[row]);
      const std::vector<int32_t> chosen = Choose(layer, places_[row], scores[row]);
      double total = 0;
      for (const int32_t expert : chosen) total += shares[expert];
      for (const int32_t expert : chosen)
        visitors[expert].emplace_back(row, shares[expert] / (model_.renormalizes ? total : 1));
    }
    Rows out(x.size(), Vector(model_.width));
    for (int64_t expert = 0; expert < model_.experts; ++expert) {
      if (visitors[expert].empty()) continue;
      Rows inputs;
      for (const auto& [row, share] : visitors[expert]) inputs.push_back(x[row]);
      const Rows outputs = Mlp(layer, expert, inputs);
      for (size_t i = 0; i < outputs.size(); ++i)
        AddScaled(outputs[i], visitors[expert][i].second, out[visitors[expert][i].first]);
    }
    return out;
  }

  void AddResidual(const Rows& change, Rows& hidden) const {
    for (size_t row = 0; row < hidden.size(); ++row)
      AddScaled(change[row], model_.residual_scale, hidden[row]);
  }

  const TensorSource& tensors_;
  const Architecture& model_;
  size_t length_;
  ReferenceOptions options_;
  std::vector<float> angles_;
  std::vector<size_t> places_;  // Of the rows that are still computed, among all tokens.
};

}  // namespace

std::vector<float> ReferenceLogits(const TensorSource& tensors, std::span<const Token> tokens,
                                   size_t length, const ReferenceOptions& options) {
  return ReferencePass(tensors, length, options).Run(tokens);
}

}  // namespace ridgeline
