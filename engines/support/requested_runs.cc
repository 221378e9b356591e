#include "engines/support/requested_runs.h"

#include <algorithm>

#include "engines/support/text_prompts.h"

namespace ridgeline {
namespace {

class RequestedRuns {
 public:
  RequestedRuns(const ServingTarget& target, const ServerFacts& facts, const Work& work,
                const PromptWriter& writer)
      : target_(target), facts_(facts), work_(work), writer_(writer) {
    if (facts.hides_slots && work.batch_size > 1) ConfirmSlots();
    if (target.api.ways.takes_ids) return;
    opening_ = TextPrompts::TemplateTokens(target) + 1;
    texts_.emplace(target, work.sequence_length, TraitsOf(work.phase).makes_tokens);
    facts.AdmitRequest(texts_->tokens(), TokensToAskFor(work));
  }

  protocol::Ran operator()() {
    return TraitsOf(work_.phase).times_steps ? TimeSteps() : TimeRequests();
  }

 private:
  static constexpr int kTries = 8;

  // Streams that take their steps together all start before any ends.
  void ConfirmSlots() const {
    for (const int64_t tokens : {32, 96, 192}) {
      std::vector<Prompt> prompts(work_.batch_size);
      for (Prompt& prompt : prompts)
        prompt = Prompt::OfText(FreshOpening() + "Once upon a time, there");
      double last_start = 0;
      double first_end = INFINITY;
      for (const Answer& answer :
           target_.AskAll(prompts, {.new_tokens = tokens, .streams = true})) {
        const std::vector<double>& chunks = answer.chunk_seconds;
        last_start = std::max(last_start, chunks.front());
        first_end = std::min(first_end, chunks[chunks.size() * 3 / 4]);
      }
      if (last_start < first_end) return;
    }
    throw Error(Fault::kUnsupported, "the server has too few slots, so a batch of ",
                work_.batch_size, " would queue; raise OLLAMA_NUM_PARALLEL, or use serve");
  }

  std::vector<Answer> SendBatch(bool streams) const {
    std::vector<Prompt> prompts(work_.batch_size);
    for (Prompt& prompt : prompts)
      prompt = texts_ ? Prompt::OfText(texts_->Fresh())
                      : Prompt{writer_.Uncached(work_.sequence_length)};
    const Asking asking{TokensToAskFor(work_), streams};
    std::vector<Answer> answers = target_.AskAll(prompts, asking);
    for (size_t i = 0; i < answers.size(); ++i) {
      ConfirmAnswer(answers[i], prompts[i], asking, target_.api, opening_);
      facts_.AdmitRequest(answers[i].prompt_tokens, asking.new_tokens);
    }
    return answers;
  }

  // Some servers count one token less than they were asked for.
  bool IsWhole(const Answer& answer) const {
    return answer.prompt_tokens > 0 &&
           answer.new_tokens >= std::max<int64_t>(TokensToAskFor(work_) - 1,
                                                  TraitsOf(work_.phase).times_steps ? 2 : 0);
  }

  protocol::Ran RanOf(double seconds, std::span<const Answer> answers) const {
    protocol::Ran ran{.seconds = seconds};
    for (const Answer& answer : answers) {
      ran.drafted_tokens += answer.drafts.proposed;
      ran.accepted_tokens += answer.drafts.accepted;
    }
    if (target_.api.ways.takes_ids && target_.api.ways.forces_length) return ran;
    const Answer& first = answers.front();
    const PhaseTraits& phase = TraitsOf(work_.phase);
    ran.counted_length =
        first.prompt_tokens - (phase.times_steps ? 0 : first.cached_tokens.value_or(0));
    if (phase.makes_tokens)
      ran.counted_new_tokens = std::max<int64_t>(first.new_tokens - (phase.times_steps ? 1 : 0), 1);
    return ran;
  }

  [[noreturn]] void RefuseShortAnswers() const {
    throw Error(Fault::kUnsupported, "the model ends its answers before ", work_.new_tokens,
                " tokens, and this server cannot be made to go on; ask for fewer, or use serve");
  }

  protocol::Ran TimeRequests() const {
    for (int tries = 0; tries < kTries; ++tries) {
      const std::vector<Answer> answers = SendBatch(/*streams=*/false);
      if (!std::ranges::all_of(answers, std::bind_front(&RequestedRuns::IsWhole, this))) continue;
      const auto [first, last] = std::ranges::minmax_element(answers, {}, &Answer::seconds);
      double start = last->seconds;
      for (const Answer& answer : answers)
        start = std::min(start, answer.prompt_seconds
                                    ? answer.seconds - *answer.prompt_seconds - answer.steps_seconds
                                    : 0);
      protocol::Ran ran = RanOf(last->seconds - start, answers);
      // Sequences that take their steps together end together.
      ran.was_queued = !facts_.slots && TraitsOf(work_.phase).makes_tokens &&
                       first->seconds < 0.6 * last->seconds;
      return ran;
    }
    RefuseShortAnswers();
  }

  // A stream may be in bursts only because this process was late to read.
  protocol::Ran TimeSteps() const {
    constexpr int64_t kFewestSteps = 8;
    std::optional<protocol::Ran> longest;
    int bursts = 0;
    for (int tries = 0; tries < kTries; ++tries) {
      const std::vector<Answer> answers = SendBatch(/*streams=*/true);
      const Answer& answer = answers.front();
      if (!IsWhole(answer) && (answer.prompt_tokens == 0 || answer.new_tokens <= kFewestSteps))
        continue;
      // Only llama-server says whether that is speculation.
      if (!answer.prompt_seconds && !facts_.is_llama_server && target_.api.ways.takes_ids &&
          std::ssize(answer.chunk_seconds) < 0.9 * answer.new_tokens)
        throw Error(Fault::kUnsupported,
                    "the server sends several tokens in a chunk, so its steps cannot be timed; use "
                    "generate");
      if (!answer.prompt_seconds && !answer.first_token_seconds) {
        ++bursts;
        continue;
      }
      const protocol::Ran ran =
          RanOf(answer.prompt_seconds ? answer.steps_seconds
                                      : answer.chunk_seconds.back() - *answer.first_token_seconds,
                answers);
      if (IsWhole(answer)) return ran;
      if (!longest || ran.counted_new_tokens > longest->counted_new_tokens) longest = ran;
    }
    if (longest) return *longest;
    if (2 * bursts < kTries) RefuseShortAnswers();
    throw Error(Fault::kUnsupported,
                "the stream comes in bursts, so its steps cannot be timed; use generate, or "
                "switch off buffering in any proxy on the way");
  }

  ServingTarget target_;
  const ServerFacts& facts_;
  Work work_;
  const PromptWriter& writer_;
  std::optional<TextPrompts> texts_;
  int64_t opening_ = 0;
};

}  // namespace

void ConfirmAnswer(const Answer& answer, const Prompt& prompt, const Asking& asking,
                   const ServerApi& api, int64_t opening) {
  if (!prompt.tokens.empty())
    ConfirmCount("prompt tokens", answer.prompt_tokens, std::ssize(prompt.tokens));
  if (api.ways.forces_length || answer.new_tokens > asking.new_tokens)
    ConfirmCount("new tokens", answer.new_tokens, asking.new_tokens);
  // Unlike prompts may have a first token in common.
  const int64_t allowed = std::max(opening, answer.prompt_tokens / 100) + (opening > 0 ? 2 : 0);
  if (!asking.may_reuse && answer.cached_tokens > allowed)
    ConfirmCount("cached prompt tokens", *answer.cached_tokens, 0);
}

void AdmitRequested(const Work& work) {
  RequireServersPhase(work);
  if (work.cached_tokens > 0 && !TraitsOf(work.phase).needs_server)
    throw Error(Fault::kUnsupported, "this API cannot hold a server to a count of cached tokens");
  if (work.phase == Phase::kDecode && work.batch_size > 1)
    throw Error(Fault::kUnsupported,
                "this API does not tell a batch's steps from its prefills; use generate");
}

HostedEngine::Run StartRequestedRuns(const ServingTarget& target, const ServerFacts& facts,
                                     const Work& work, const PromptWriter& writer) {
  return RequestedRuns(target, facts, work, writer);
}

}  // namespace ridgeline
