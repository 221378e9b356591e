#include "engines/host/prompt_tally.h"

#include <algorithm>

#include "common/system/status.h"
#include "measure/keys.h"
#include "measure/statistics.h"
#include "runner/sdk/process_meter.h"

namespace ridgeline {
namespace {

constexpr size_t kPromptsSentAgain = 5;

double PromptSecondsOf(const Answer& answer) {
  return answer.prompt_seconds.value_or(answer.first_token_seconds.value_or(answer.seconds));
}

}  // namespace

void PromptTally::Add(const Question& question, const Answer& answer) {
  ++requests_;
  new_tokens_ += static_cast<double>(answer.new_tokens);
  if (answer.prompt_tokens == 0) return;
  prompts_.push_back({1.0 * answer.prompt_tokens, PromptSecondsOf(answer)});
  prompt_tokens_ += static_cast<double>(answer.prompt_tokens);
  earlier_tokens_ +=
      static_cast<double>(std::min(question.earlier_tokens, answer.prompt_tokens - 1));
  // Some servers leave out a count of 0.
  if (answer.cached_tokens)
    cached_tokens_ = cached_tokens_.value_or(0) + static_cast<double>(*answer.cached_tokens);
  has_own_times_ = answer.prompt_seconds.has_value();
  if (!question.asking.may_reuse || cached_tokens_) return;
  latest_.push_back(question.prompt);
  if (latest_.size() > kPromptsSentAgain) latest_.pop_front();
}

// Prompts with another start give the time of a token that is computed, and one of a single word
// what any request takes. A TTFT under load holds waiting too, so one user then asks again alone.
std::optional<double> PromptTally::HitsByTime(const ServingTarget& target,
                                              Conversations& conversations, bool had_one_user,
                                              double deadline) {
  const auto has_time = [&] { return ProcessMeter().Seconds() < deadline; };
  const auto timed = [&](const Prompt& prompt) {
    const Answer answer = target.Ask(prompt, {.streams = true, .may_reuse = true});
    return Timed{1.0 * answer.prompt_tokens, PromptSecondsOf(answer)};
  };
  if (!has_own_times_ && !had_one_user) {
    prompts_.clear();
    for (size_t i = 0; i <= 2 * kPromptsSentAgain && has_time(); ++i) {
      Question question = conversations.Next();
      const Answer answer = target.Ask(question.prompt, question.asking);
      if (i > 0) prompts_.push_back({1.0 * answer.prompt_tokens, PromptSecondsOf(answer)});
      conversations.Answered(std::move(question), answer);
    }
  }
  std::vector<double> least(3);
  for (double& seconds : least)
    seconds = timed(Prompt::OfText(FreshOpening().substr(0, 1))).seconds;
  const double fixed_seconds = Median(least);
  std::vector<double> rates;
  for (const Prompt& prompt : latest_) {
    if (!has_time()) break;
    const Timed cold = timed(conversations.WithOtherStart(prompt));
    if (cold.seconds > 2 * fixed_seconds)
      rates.push_back(cold.tokens / (cold.seconds - fixed_seconds));
  }
  if (2 * rates.size() <= latest_.size() || prompts_.empty()) return std::nullopt;
  const double rate = Median(rates);
  double computed = 0;
  double all = 0;
  for (const auto& [tokens, seconds] : prompts_) {
    computed += std::clamp((seconds - fixed_seconds) * rate, 1.0, std::max(tokens, 1.0));
    all += tokens;
  }
  return std::max(1 - computed / all, 0.0);
}

void PromptTally::Conclude(const ServingTarget& target, Conversations& conversations,
                           bool had_one_user, double deadline, protocol::Served& served) {
  if (prompts_.empty()) throw Error(Fault::kInternal, "the server counted no request's tokens");
  const auto counted = static_cast<double>(prompts_.size());
  std::map<std::string, double>& conditions = served.conditions;
  if (!conversations.have_exact_prompts() || !target.api.ways.forces_length) {
    served.flags.emplace_back(kMeanLengthsFlag);
    conditions[kCountedLength] = (prompt_tokens_ - earlier_tokens_) / counted;
    conditions[kCountedNewTokens] = new_tokens_ / static_cast<double>(requests_);
    conditions[kWholePrompt] = prompt_tokens_ / counted;
  }
  if (cached_tokens_) conditions[col::kCacheHitFraction] = *cached_tokens_ / prompt_tokens_;
  if (!conversations.repeat()) return;
  conditions[kRepeatedFraction] = earlier_tokens_ / prompt_tokens_;
  if (cached_tokens_) return;
  const auto hits = Capture([&]() -> absl::StatusOr<std::optional<double>> {
    return HitsByTime(target, conversations, had_one_user, deadline);
  });
  if (hits.ok() && *hits) conditions[col::kCacheHitFraction] = **hits;
}

}  // namespace ridgeline
