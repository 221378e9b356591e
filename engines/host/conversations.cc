#include "engines/host/conversations.h"

#include <algorithm>

namespace ridgeline {

Conversations::Conversations(const ServingTarget& target, const Work& work,
                             const PromptWriter& writer, const std::vector<PromptEntry>& entries)
    : work_(work),
      writer_(writer),
      entries_(entries),
      uses_ids_(target.api.ways.takes_ids && work.turns <= 1 && entries.empty()) {
  if (uses_ids_) {
    if (work.cached_tokens > 0)
      shared_.tokens = writer.Uncached(shared_tokens_ = work.cached_tokens);
    return;
  }
  const int64_t of_template = TextPrompts::TemplateTokens(target);
  opening_ = of_template + 1;
  if (work.cached_tokens > 0) {
    const TextPrompts prefix(target, work.cached_tokens, /*asks_for_answer=*/false);
    shared_ = Prompt::OfText(prefix.Fresh() + " ");
    shared_tokens_ = prefix.tokens();
  }
  // A template counts once, with whatever comes first.
  if (entries.empty())
    texts_.emplace(target, work.sequence_length + (work.cached_tokens > 0 ? of_template : 0),
                   /*asks_for_answer=*/true);
}

// A server would find all of an entry in its cache from the second pass through the file on. So in
// each pass the user's words start otherwise, and a system prompt stays shared.
size_t Conversations::TakeEntry() {
  const size_t entry = taken_entries_++ % entries_.size();
  if (entry == 0) pass_opening_ = FreshOpening();
  return entry;
}

Question Conversations::Open() {
  Question question{
      .asking = {work_.new_tokens, /*streams=*/true, repeat(), /*keeps_text=*/work_.turns > 1},
      .earlier_tokens = shared_tokens_};
  if (uses_ids_) {
    question.prompt = shared_;
    std::ranges::copy(writer_.Uncached(work_.sequence_length),
                      std::back_inserter(question.prompt.tokens));
    return question;
  }
  std::vector<ChatMessage>& messages = question.prompt.messages;
  if (texts_) {
    AddUsersWords(question);
  } else {
    const PromptEntry& entry = entries_[question.entry = TakeEntry()];
    const auto is_users = [](const ChatMessage& message) { return message.role == "user"; };
    const bool is_whole = work_.turns == 0 && entry.form == PromptEntry::Form::kMessages;
    const auto first = std::ranges::find_if(entry.messages, is_users);
    const auto end =
        is_whole ? std::find_if(entry.messages.rbegin(), entry.messages.rend(), is_users).base()
                 : first + 1;
    messages.assign(entry.messages.begin(), end);
    messages[first - entry.messages.begin()].content.insert(0, pass_opening_);
    question.next_message = messages.size();
    if (entry.max_tokens > 0) question.asking.new_tokens = entry.max_tokens;
  }
  messages.front().content.insert(0, shared_.JoinedText());
  return question;
}

// Where an entry has no more, the next one's follow.
void Conversations::AddUsersWords(Question& question) {
  if (texts_) return question.prompt.messages.push_back({"user", texts_->Fresh()});
  for (;; question.entry = TakeEntry(), question.next_message = 0) {
    const PromptEntry& entry = entries_[question.entry];
    while (question.next_message < entry.messages.size()) {
      const ChatMessage& message = entry.messages[question.next_message++];
      if (message.role != "user") continue;
      question.asking.new_tokens = entry.max_tokens > 0 ? entry.max_tokens : work_.new_tokens;
      return question.prompt.messages.push_back(message);
    }
  }
}

Question Conversations::Next() {
  if (waiting_.empty()) return Open();
  Question question = std::move(waiting_.front());
  waiting_.pop_front();
  AddUsersWords(question);
  return question;
}

void Conversations::Answered(Question question, const Answer& answer) {
  if (++question.turn >= work_.turns || answer.prompt_tokens == 0) return;
  question.prompt.messages.push_back({"assistant", answer.text});
  question.earlier_tokens = answer.prompt_tokens + answer.new_tokens;
  waiting_.push_back(std::move(question));
}

Prompt Conversations::WithOtherStart(Prompt prompt) const {
  constexpr int64_t kChanged = 3;
  if (uses_ids_) {
    std::ranges::copy(writer_.Uncached(std::min(std::ssize(prompt.tokens), kChanged)),
                      prompt.tokens.begin());
  } else {
    prompt.messages.front().content.insert(0, FreshOpening());
  }
  return prompt;
}

int64_t PositionsToServe(const Work& work, const std::vector<PromptEntry>& entries) {
  constexpr int64_t kOfATemplate = 64;
  constexpr int64_t kFewBytes = 2048;
  constexpr int64_t kMost = 32'768;
  const int64_t turns = std::max<int64_t>(work.turns, 1);
  // An answer may take more tokens when it is read again.
  if (entries.empty()) return work.positions() + (turns - 1) * (kOfATemplate + work.new_tokens);
  int64_t longest = 0;
  for (const PromptEntry& entry : entries) {
    int64_t bytes = 0;
    int64_t asked = 0;
    for (const ChatMessage& message : entry.messages) {
      const bool is_whole = work.turns == 0 && entry.form == PromptEntry::Form::kMessages;
      if (is_whole || (message.role != "assistant" && asked < turns))
        bytes += std::ssize(message.content);
      asked += message.role == "user" ? 1 : 0;
    }
    bytes *= (turns + asked - 1) / asked;
    const int64_t answer = entry.max_tokens > 0 ? entry.max_tokens : work.new_tokens;
    longest = std::max(longest, std::max(std::min(bytes, kFewBytes), bytes / 3) +
                                    turns * (kOfATemplate + 2 * answer));
  }
  return work.cached_tokens + std::min(longest, kMost);
}

}  // namespace ridgeline
