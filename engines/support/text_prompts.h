#pragma once

#include <string>
#include <vector>

#include "engines/support/server_api.h"

namespace ridgeline {

// Three words that start no other prompt of this process, nor likely of an earlier one.
std::string FreshOpening();

// Texts of one length, for a server whose tokenizer is not at hand. All have the same words, in
// other orders and after another first letter, so that it counts them alike and finds none cached.
class TextPrompts {
 public:
  // Asks the server until it counts `tokens` with its template, or just as near as words come.
  // Throws Error.
  TextPrompts(const ServingTarget& target, int64_t tokens, bool asks_for_answer);

  std::string Fresh() const;
  int64_t tokens() const { return tokens_; }

  // What the server adds to any text.
  static int64_t TemplateTokens(const ServingTarget& target);

 private:
  void Resize(int64_t words);

  std::vector<std::string_view> words_;
  int64_t padding_ = 0;
  std::string ending_;
  int64_t tokens_ = 0;
};

}  // namespace ridgeline
