#include "engines/support/llama_perplexity.h"

#include <cmath>

#include "engines/support/server_process.h"
#include "model/text/prompts.h"

namespace ridgeline {

std::optional<double> LlamaPerplexity(
    HttpClient& client, int64_t most_tokens,
    const std::function<nlohmann::json(nlohmann::json)>& complete) {
  using nlohmann::json;
  const json text = {{"content", QualityText()}, {"add_special", true}};
  const HttpReply reply = client.Post("/../tokenize", {&text, 1}, kQualityPositions).front();
  if (reply.status != 200) return std::nullopt;
  std::vector<Token> tokens = json::parse(reply.body).at("tokens");
  tokens.resize(std::min(std::ssize(tokens), most_tokens));
  const int64_t given = std::ssize(tokens) / 2 + 1;
  double surprise = 0;
  for (int64_t at = given; at < std::ssize(tokens); ++at) {
    // The bias makes it choose the text's own token, whose odds it gives as they were before.
    const json odds = complete({{"prompt", std::span(tokens).first(at)},
                                {"n_predict", 1},
                                {"n_probs", 1},
                                {"id_slot", 0},
                                {"cache_prompt", true},
                                {"logit_bias", json::array({json::array({tokens[at], 1000})})}})
                          .value("completion_probabilities", json::array());
    if (odds.empty() || odds[0].at("id") != tokens[at] || !odds[0].at("logprob").is_number())
      return std::nullopt;
    surprise -= odds[0]["logprob"].get<double>();
  }
  const double perplexity = std::exp(surprise / static_cast<double>(std::ssize(tokens) - given));
  return given < std::ssize(tokens) && std::isfinite(perplexity) ? std::optional(perplexity)
                                                                 : std::nullopt;
}

}  // namespace ridgeline
