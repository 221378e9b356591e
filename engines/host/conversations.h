#pragma once

#include <deque>

#include "engines/support/prompt_writer.h"
#include "engines/support/text_prompts.h"

namespace ridgeline {

// One request, and the conversation that it belongs to.
struct Question {
  Prompt prompt;
  Asking asking;
  int64_t turn = 0;  // From 0.
  int64_t earlier_tokens =
      0;             // Of the prompt, those that the server has been sent or has made before.
  size_t entry = 0;  // In the user's file, and the message after the one that was asked.
  size_t next_message = 0;
};

// What the users of one case of the serve phase ask. Calls throw Error.
class Conversations {
 public:
  // All must outlive it. `entries` is empty if the sweep names no file.
  Conversations(const ServingTarget& target, const Work& work, const PromptWriter& writer,
                const std::vector<PromptEntry>& entries);

  // Of the conversation that has waited longest, or else of a new one.
  Question Next();
  // Without this, a conversation ends.
  void Answered(Question question, const Answer& answer);

  // Whether prompts are meant to have parts that the server has seen.
  bool repeat() const { return work_.cached_tokens > 0 || work_.turns > 1 || !entries_.empty(); }
  // Whether each has just the work's lengths.
  bool have_exact_prompts() const { return uses_ids_; }
  // As in ConfirmAnswer.
  int64_t opening() const { return opening_; }

  // The same but for its start, so that no cache holds any of it.
  Prompt WithOtherStart(Prompt prompt) const;

 private:
  Question Open();
  void AddUsersWords(Question& question);
  size_t TakeEntry();

  const Work& work_;
  const PromptWriter& writer_;
  const std::vector<PromptEntry>& entries_;
  bool uses_ids_;
  int64_t opening_ = 0;
  Prompt shared_;
  int64_t shared_tokens_ = 0;
  std::optional<TextPrompts> texts_;
  size_t taken_entries_ = 0;
  std::string pass_opening_;
  std::deque<Question> waiting_;
};

// The positions that a server needs for that work, with room for what only it can count.
int64_t PositionsToServe(const Work& work, const std::vector<PromptEntry>& entries);

}  // namespace ridgeline
