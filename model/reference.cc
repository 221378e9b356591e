#include "model/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace ridgeline {
namespace {

using Vector = std::vector<double>;
using Rows = std::vector<Vector>;  // One for each position of each sequence.

Rows Normalize(const Weights& weights, const std::string& name, Rows rows) {
  const std::vector<float> scale = weights.Read(name + ".weight");
  const std::vector<float> shift = weights.Read(name + ".bias");
  for (Vector& row : rows) {
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / row.size();
    for (double& value : row) value -= mean;
    const double variance =
        std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / row.size();
    const double deviation = std::sqrt(variance + weights.config().norm_epsilon);
    for (size_t i = 0; i < row.size(); ++i) row[i] = row[i] / deviation * scale[i] + shift[i];
  }
  return rows;
}

Rows Linear(const Weights& weights, const std::string& name, const Rows& rows) {
  const std::vector<float> matrix = weights.Read(name + ".weight");
  const std::vector<float> bias = weights.Read(name + ".bias");
  Rows out(rows.size(), Vector(bias.begin(), bias.end()));
  for (size_t i = 0; i < rows.front().size(); ++i) {
    const float* const from_input = &matrix[i * bias.size()];
    for (size_t row = 0; row < rows.size(); ++row) {
      const double input = rows[row][i];
      for (size_t j = 0; j < bias.size(); ++j) out[row][j] += input * from_input[j];
    }
  }
  return out;
}

// Gives a row for each of `queries`, which are indices into `qkv`.
Rows Attend(const Architecture& shape, const Rows& qkv, size_t length,
            std::span<const size_t> queries) {
  const int64_t width = shape.attention_width();
  Rows out;
  for (const size_t row : queries) {
    Vector& mixed = out.emplace_back(width);
    const size_t first = row - row % length;
    for (int64_t at = 0; at < width; at += shape.head_width) {
      const double* const query = &qkv[row][at];
      Vector shares;
      for (size_t seen = first; seen <= row; ++seen) {
        shares.push_back(
            std::inner_product(query, query + shape.head_width, &qkv[seen][width + at], 0.0) /
            std::sqrt(static_cast<double>(shape.head_width)));
      }
      const double largest = std::ranges::max(shares);
      for (double& share : shares) share = std::exp(share - largest);
      const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
      for (size_t seen = first; seen <= row; ++seen) {
        const double share = shares[seen - first] / total;
        for (int64_t d = at; d < at + shape.head_width; ++d)
          mixed[d] += share * qkv[seen][2 * width + d];
      }
    }
  }
  return out;
}

Rows Gelu(Rows rows) {
  const double slope = std::sqrt(2 / std::numbers::pi);
  for (Vector& row : rows) {
    for (double& x : row) x = x / 2 * (1 + std::tanh(slope * (x + 0.044715 * x * x * x)));
  }
  return rows;
}

void Add(const Rows& change, Rows& rows) {
  for (size_t row = 0; row < rows.size(); ++row) {
    for (size_t i = 0; i < rows[row].size(); ++i) rows[row][i] += change[row][i];
  }
}

Rows LookUp(const std::vector<float>& table, size_t width, std::span<const Token> indices) {
  Rows rows;
  for (const Token index : indices) {
    const auto row = std::span(table).subspan(index * width, width);
    rows.emplace_back(row.begin(), row.end());
  }
  return rows;
}

}  // namespace

std::vector<float> ReferenceLogits(const Weights& weights, std::span<const Token> tokens,
                                   size_t length) {
  std::vector<int64_t> all(length);
  std::iota(all.begin(), all.end(), 0);
  return ReferenceLogitsAt(weights, tokens, length, all);
}

std::vector<float> ReferenceLogitsAt(const Weights& weights, std::span<const Token> tokens,
                                     size_t length, std::span<const int64_t> positions) {
  const Architecture& shape = weights.config().shape;
  std::vector<Token> places(tokens.size());
  for (size_t i = 0; i < tokens.size(); ++i) places[i] = static_cast<Token>(i % length);
  std::vector<size_t> queries(tokens.size());
  std::iota(queries.begin(), queries.end(), 0);
  Rows hidden = LookUp(weights.Read(kTokenEmbedding), shape.width, tokens);
  Add(LookUp(weights.Read(kPositionEmbedding), shape.width, places), hidden);

  for (int64_t layer = 0; layer < shape.layers; ++layer) {
    const std::string h = LayerPrefix(layer);
    const Rows qkv = Linear(weights, h + "attn.c_attn", Normalize(weights, h + "ln_1", hidden));
    if (layer + 1 == shape.layers) {  // No later layer attends to the other rows.
      queries.clear();
      Rows wanted;
      for (size_t first = 0; first < tokens.size(); first += length) {
        for (const int64_t position : positions)
          wanted.push_back(hidden[queries.emplace_back(first + position)]);
      }
      hidden = std::move(wanted);
    }
    Add(Linear(weights, h + "attn.c_proj", Attend(shape, qkv, length, queries)), hidden);
    const Rows expanded = Linear(weights, h + "mlp.c_fc", Normalize(weights, h + "ln_2", hidden));
    Add(Linear(weights, h + "mlp.c_proj", Gelu(expanded)), hidden);
  }

  hidden = Normalize(weights, "ln_f", hidden);
  const std::vector<float> head = weights.Read(weights.config().head());
  std::vector<float> logits(hidden.size() * shape.vocab);
  for (int64_t token = 0; token < shape.vocab; ++token) {
    for (size_t row = 0; row < hidden.size(); ++row) {
      logits[row * shape.vocab + token] = static_cast<float>(std::inner_product(
          hidden[row].begin(), hidden[row].end(), &head[token * shape.width], 0.0));
    }
  }
  return logits;
}

}  // namespace ridgeline
