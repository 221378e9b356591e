#include "engines/support/server_api.h"

#include "engines/support/server_process.h"

namespace ridgeline {

std::string Prompt::JoinedText() const {
  std::string text;
  for (const ChatMessage& message : messages)
    text += (text.empty() || message.role == "assistant" ? "" : "\n") + message.content;
  return text;
}

nlohmann::json Prompt::MessagesJson() const {
  nlohmann::json list = nlohmann::json::array();
  for (const auto& [role, content] : messages)
    list.push_back({{"role", role}, {"content", content}});
  return list;
}

std::vector<Answer> ServingTarget::AskAll(std::span<const Prompt> prompts,
                                          const Asking& asking) const {
  std::vector<nlohmann::json> requests;
  for (const Prompt& prompt : prompts) requests.push_back(api.Request(prompt, asking));
  std::vector<Answer> answers;
  for (const HttpReply& reply : client.Post(api.ways.path, requests, asking.new_tokens)) {
    CheckReply(reply, server);
    answers.push_back(ReadingReplies([&] { return api.Read(reply, asking); }));
  }
  return answers;
}

}  // namespace ridgeline
