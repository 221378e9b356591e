#include "engines/support/top_tokens.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ridgeline {
namespace {

std::vector<double> LogSoftmax(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  std::vector<double> values(logits.begin(), logits.end());
  const double shift = largest + std::log(sum);
  for (double& value : values) value -= shift;
  return values;
}

double Variance(const std::vector<double>& values) {
  const double mean = std::reduce(values.begin(), values.end()) / values.size();
  double squares = 0;
  for (const double value : values) squares += std::pow(value - mean, 2);
  return squares / values.size();
}

}  // namespace

std::vector<TopToken> ReadTopTokens(const nlohmann::json& listed) {
  std::vector<TopToken> tokens;
  for (const auto& [text, entry] : listed.items()) {
    if (entry.is_object()) {
      tokens.push_back({entry.at("id").get<Token>(), entry.at("logprob").get<double>()});
      continue;
    }
    std::string_view digits = text;
    Token id = 0;
    const bool has_id = absl::ConsumePrefix(&digits, "token_id:") && absl::SimpleAtoi(digits, &id);
    tokens.push_back({has_id ? std::optional(id) : std::nullopt, entry.get<double>()});
  }
  return tokens;
}

std::optional<double> TopTokensError(
    const RightLogits& reference,
    const std::function<std::vector<TopToken>(std::span<const Token>)>& ask) {
  constexpr int64_t kPositions = 4;
  const int64_t length = reference.length();
  const int64_t vocab = reference.architecture().vocab;
  double error = 0;
  double spread = 0;
  for (const int64_t start : {int64_t{0}, length}) {
    for (int64_t count = std::max<int64_t>(length - kPositions, 1); count < length; ++count) {
      std::vector<TopToken> theirs = ask(std::span(reference.tokens()).subspan(start, count));
      if (theirs.empty()) return std::nullopt;
      std::ranges::sort(theirs, std::greater(), &TopToken::log_probability);
      const std::vector<double> right =
          LogSoftmax(std::span(reference.logits()).subspan((start + count - 1) * vocab, vocab));
      std::vector<double> ranked(std::min(theirs.size(), right.size()));
      std::ranges::partial_sort_copy(right, ranked, std::greater());
      const double variance = Variance(right);
      for (size_t rank = 0; rank < ranked.size(); ++rank) {
        const auto& [id, log_probability] = theirs[rank];
        if (id && (*id < 0 || *id >= vocab)) return INFINITY;
        error += std::pow(log_probability - (id ? right[*id] : ranked[rank]), 2);
        spread += variance;
      }
    }
  }
  return spread > 0 ? std::optional(std::sqrt(error / spread)) : std::nullopt;
}

double ErrorBetween(const std::vector<std::vector<TopToken>>& right,
                    const std::vector<std::vector<TopToken>>& theirs) {
  constexpr size_t kCompared = 20;
  double error = 0;
  double spread = 0;
  for (size_t position = 0; position < right.size(); ++position) {
    if (right[position].empty() || theirs.at(position).empty()) return INFINITY;
    std::vector<double> values;
    for (const TopToken& token : right[position]) values.push_back(token.log_probability);
    const double variance = Variance(values);
    for (const auto& [one, other] : {std::tie(right[position], theirs[position]),
                                     std::tie(theirs[position], right[position])}) {
      for (const TopToken& token : std::span(one).first(std::min(one.size(), kCompared))) {
        const auto same = std::ranges::find(other, token.id, &TopToken::id);
        error += std::pow(
            token.log_probability - (same != other.end() ? *same : other.back()).log_probability,
            2);
        spread += variance;
      }
    }
  }
  return error == 0 ? 0 : std::sqrt(error / spread);
}

}  // namespace ridgeline
