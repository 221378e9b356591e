#include "runner/sdk/perplexity.h"

#include <algorithm>
#include <cmath>

#include "model/text/prompts.h"

namespace ridgeline {

std::optional<double> Perplexity(Model& model, const Architecture& shape,
                                 const Tokenizer& tokenizer) {
  std::vector<Token> tokens = tokenizer.EncodePrompt(QualityText());
  tokens.resize(std::min(std::ssize(tokens), shape.context));
  CheckTokens(tokens, shape.vocab);
  const int64_t given = std::ssize(tokens) / 2 + 1;
  const int64_t scored = std::ssize(tokens) - given;
  if (scored < 1) return std::nullopt;

  const std::unique_ptr<Batch> batch = model.NewBatch({Phase::kDecode, given, 1, scored});
  batch->SetTokens(0, tokens);
  double surprise = 0;
  for (int64_t at = given; at < std::ssize(tokens); ++at) {
    batch->Extend(at == given ? given : 1);
    const std::vector<float> logits = batch->ReadLogits(0, 0);
    const double largest = std::ranges::max(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - largest);
    surprise += std::log(total) + largest - logits.at(tokens[at]);
  }
  const double perplexity = std::exp(surprise / static_cast<double>(scored));
  return std::isfinite(perplexity) ? std::optional(perplexity) : std::nullopt;
}

}  // namespace ridgeline
