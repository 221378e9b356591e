#include "common/text/prompts_file.h"

#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>

#include <map>

#include "common/system/checksum.h"
#include "common/text/line_error.h"

namespace ridgeline {
namespace {

using nlohmann::json;

// The end of the object that starts at `at`. It counts the lines that it passes.
size_t EndOfObject(std::string_view text, size_t at, int64_t& line) {
  constexpr int kDeepest = 64;
  const int64_t first_line = line;
  int depth = 0;
  for (bool is_quoted = false; at < text.size() && depth <= kDeepest; ++at) {
    const char mark = text[at];
    if (mark == '\n' && is_quoted)
      throw LineError(line, "a quote is not closed; write a line break in a text as \\n");
    line += mark == '\n' ? 1 : 0;
    if (mark == '"') is_quoted = !is_quoted;
    if (is_quoted) {
      at += mark == '\\' ? 1 : 0;
    } else if (mark == '{' || mark == '[') {
      ++depth;
    } else if ((mark == '}' || mark == ']') && --depth == 0) {
      return at + 1;
    }
  }
  throw LineError(first_line,
                  "the entry that starts here is not closed; add what it lacks, or remove it");
}

std::string RoleOf(const json& message, int64_t line) {
  static const std::map<std::string, std::string> roles = {
      {"system", "system"},    {"developer", "system"},
      {"user", "user"},        {"human", "user"},
      {"tool", "user"},        {"function", "user"},
      {"observation", "user"}, {"assistant", "assistant"},
      {"gpt", "assistant"},    {"chatgpt", "assistant"},
      {"bing", "assistant"},   {"bard", "assistant"},
      {"model", "assistant"},  {"function_call", "assistant"}};
  const json word =
      message.is_object() ? message.value("role", message.value("from", json())) : json();
  const auto role =
      roles.find(word.is_string() ? absl::AsciiStrToLower(word.get<std::string>()) : "");
  if (role != roles.end()) return role->second;
  throw LineError(line, "a message has no known role; give system, user or assistant");
}

// A server would fetch an image from any address that it is given, so only text passes.
std::string ContentOf(const json& message, int64_t line) {
  const json content = message.value("content", message.value("value", json()));
  std::string text;
  for (const json& part : content.is_array() ? content : json::array({content})) {
    const json words = part.is_object() ? part.value("text", json(0)) : part;
    if (!words.is_string() && !words.is_null())
      throw LineError(line, "a message holds something other than text; remove that part");
    if (words.is_string()) text += words.get<std::string>();
  }
  const json calls = message.value("tool_calls", json());
  return calls.is_null() ? text : text + calls.dump();
}

PromptEntry EntryOf(const json& object, int64_t line) {
  using enum PromptEntry::Form;
  const auto has = [&](const char* key) { return !object.value(key, json()).is_null(); };
  if (int{has("prompt")} + int{has("messages")} + int{has("conversations")} != 1)
    throw LineError(
        line,
        "an entry needs just one of \"prompt\", \"messages\" and ShareGPT's \"conversations\"");
  PromptEntry entry{has("prompt") ? kText : has("messages") ? kMessages : kShareGpt};
  if (has("max_tokens")) {
    const json& most = object["max_tokens"];
    const double count = most.is_number() ? most.get<double>() : 0;
    entry.max_tokens = static_cast<int64_t>(std::clamp(count, 0.0, 0x1p20));
    if (entry.max_tokens < 1 || entry.max_tokens != count)
      throw LineError(line, "max_tokens must be a whole number from 1 to 1048576; correct it");
  }
  if (entry.form == kText && !object["prompt"].is_string())
    throw LineError(line,
                    "\"prompt\" must be one text in quotes; give a conversation as \"messages\"");
  const json messages = entry.form == kText
                            ? json::array({{{"role", "user"}, {"content", object["prompt"]}}})
                            : object[entry.form == kMessages ? "messages" : "conversations"];
  if (!messages.is_array())
    throw LineError(line, "the messages must be a list; put them in [ and ]");
  for (const json& given : messages) {
    ChatMessage message{RoleOf(given, line), ContentOf(given, line)};
    if (message.content.empty()) continue;
    // Many templates demand that the two sides take turns.
    if (!entry.messages.empty() && entry.messages.back().role == message.role) {
      entry.messages.back().content += "\n" + message.content;
    } else {
      entry.messages.push_back(std::move(message));
    }
  }
  return entry;
}

}  // namespace

std::vector<PromptEntry> ParsePrompts(std::string_view text) {
  std::vector<PromptEntry> entries;
  int64_t line = 1;
  int open_lists = 0;
  for (size_t at = 0; at < text.size();) {
    if (const char mark = text[at]; mark != '{') {
      if (!absl::ascii_isspace(mark) && mark != ',' && mark != '[' && mark != ']')
        throw LineError(line, R"(this is no JSON object; write each line as {"prompt": "…"})");
      line += mark == '\n' ? 1 : 0;
      open_lists += int{mark == '['} - int{mark == ']'};
      ++at;
      continue;
    }
    const int64_t first_line = line;
    const size_t start = std::exchange(at, EndOfObject(text, at, line));
    const json object =
        json::parse(text.substr(start, at - start), nullptr, /*allow_exceptions=*/false);
    if (object.is_discarded())
      throw LineError(first_line,
                      "the entry is not JSON; check its quotes, commas and backslashes");
    PromptEntry entry = EntryOf(object, first_line);
    if (std::ranges::count(entry.messages, "user", &ChatMessage::role) > 0) {
      entries.push_back(std::move(entry));
    } else if (entry.form != PromptEntry::Form::kShareGpt) {  // Published sets have many such.
      throw LineError(first_line, "the entry has no text from the user; add some, or remove it");
    }
  }
  if (open_lists != 0) throw LineError(line, "the list is not closed; is the file cut short?");
  if (entries.empty())
    throw LineError(1, R"(it holds no prompt; write each line as {"prompt": "…"})");
  return entries;
}

std::string PromptsText(const std::vector<PromptEntry>& entries) {
  using enum PromptEntry::Form;
  std::string text;
  for (const auto& [form, messages, max_tokens] : entries) {
    json object;
    if (max_tokens > 0) object["max_tokens"] = max_tokens;
    for (const auto& [role, content] : messages) {
      if (form == kText) {
        object["prompt"] = content;
      } else {
        object[form == kMessages ? "messages" : "conversations"].push_back(
            {{"role", role}, {"content", content}});
      }
    }
    text += object.dump() + "\n";
  }
  return text;
}

std::string PromptsDigest(std::string_view text) { return "@" + Sha256(text).substr(0, 12); }

}  // namespace ridgeline
