#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ridgeline {

struct ChatMessage {
  std::string role;  // "system", "user" or "assistant".
  std::string content;
};

// One entry of a user's file of prompts. It has a message from the user.
struct PromptEntry {
  enum class Form { kText, kMessages, kShareGpt };

  Form form = Form::kText;
  std::vector<ChatMessage> messages;  // Text is one, from the user.
  int64_t max_tokens = 0;             // 0 if it has none.
};

inline constexpr size_t kMostPromptsBytes = 64 << 20;
// It travels in parts.
inline constexpr size_t kPromptsPartBytes = 1 << 20;
inline constexpr int kMostPromptsParts = 128;

// From JSON lines or a JSON array. Throws LineError, which never quotes the text.
std::vector<PromptEntry> ParsePrompts(std::string_view text);

// As JSON lines, which are the same however the file was saved.
std::string PromptsText(const std::vector<PromptEntry>& entries);

// That text's part of the column `prompts`, which follows the file's name.
std::string PromptsDigest(std::string_view text);

}  // namespace ridgeline
