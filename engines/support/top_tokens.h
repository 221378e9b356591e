#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <vector>

#include "runner/sdk/right_logits.h"

namespace ridgeline {

// One of the likeliest next tokens, as a server gives it.
struct TopToken {
  std::optional<Token> id;  // Without one, it stands for the reference's token of the same rank.
  double log_probability = 0;
};

// From llama.cpp's list of objects, or from the API's map by the token's text.
std::vector<TopToken> ReadTopTokens(const nlohmann::json& listed);

// Asks for the tokens that follow several beginnings of the reference's sequences. Gives the RMS
// error of their log-probabilities over the RMS spread of all logits, or nothing if there are none.
std::optional<double> TopTokensError(
    const RightLogits& reference,
    const std::function<std::vector<TopToken>(std::span<const Token>)>& ask);

// The same between two lists of the likeliest tokens at each of some positions, over the spread in
// the first. A token that one of them lacks counts there as its last does.
double ErrorBetween(const std::vector<std::vector<TopToken>>& right,
                    const std::vector<std::vector<TopToken>>& theirs);

}  // namespace ridgeline
