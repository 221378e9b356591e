#include "engines/support/declaration.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <absl/strings/str_replace.h>
#include <algorithm>

#include "common/text/secrets.h"

namespace ridgeline {

// The host needs only these.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EngineTraits, is_server, takes_gguf)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(EngineDeclaration, kind, path, command, args,
                                                devices, gpus, precision, url, device_name, model,
                                                start_seconds, env, own, folder, traits, is_here)

bool EngineDeclaration::Mentions(const std::string& placeholder) const {
  return std::ranges::any_of(
      command, [&](const std::string& word) { return absl::StrContains(word, placeholder); });
}

EngineDeclaration EngineDeclaration::With(const std::map<std::string, std::string>& chosen) const {
  EngineDeclaration started = *this;
  std::map<std::string, std::string> values;
  for (const EngineSetting& setting : settings) {
    const auto found = chosen.find(setting.name);
    if (setting.flag.empty()) {
      values["{" + setting.name + "}"] = found != chosen.end() ? found->second : setting.values[0];
    } else if (found != chosen.end()) {
      started.args.insert(started.args.end(), {setting.flag, found->second});
    }
  }
  for (std::string& word : started.command) absl::StrReplaceAll(values, &word);
  for (std::string& word : started.args) absl::StrReplaceAll(values, &word);
  for (auto& [name, value] : started.env) absl::StrReplaceAll(values, &value);
  return started;
}

std::string EngineDeclaration::ApiKey() const {
  for (const char* variable : {"OPENAI_API_KEY", "VLLM_API_KEY", "LLAMA_API_KEY"}) {
    if (env.contains(variable)) return env.at(variable);
  }
  const auto flag = std::ranges::find(command, "--api-key");
  return command.end() - flag > 1 && flag[1] != "{api_key}" ? flag[1] : "";
}

static std::string UnmaskedText(EngineDeclaration engine) {
  engine.folder.clear();
  engine.traits = {};
  engine.is_here = false;
  const nlohmann::json own = std::exchange(engine.own, nlohmann::json::object());
  nlohmann::json json = engine;
  const nlohmann::json defaults = EngineDeclaration();
  for (const auto& [key, usual] : defaults.items()) {
    if (json[key] == usual) json.erase(key);
  }
  json.update(own);
  for (const auto& [variable, value] : engine.env) {
    if (std::ranges::count(engine.record, variable) == 0) json["env"][variable] = nullptr;
  }
  return json.dump();
}

std::vector<std::string> EngineDeclaration::Secrets() const {
  std::string text = UnmaskedText(*this);
  std::vector<std::string> secrets = MaskDeclaration(text);
  for (const auto& [variable, value] : env) {
    if (std::ranges::count(record, variable) == 0) secrets.push_back(value);
  }
  constexpr size_t kShortestKey = 8;  // Or "true" would be one, in a variable such as USE_AUTH.
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::pair<std::string, std::string> variable =
        absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    if (NamesASecret(variable.first) && variable.second.size() >= kShortestKey)
      secrets.push_back(variable.second);
  }
  return secrets;
}

std::string DeclarationText(const EngineDeclaration& engine) {
  std::string text = UnmaskedText(engine);
  MaskDeclaration(text);
  return text;
}

std::string EncodeForHost(const EngineDeclaration& engine) {
  return nlohmann::json(engine).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

EngineDeclaration DecodeInHost(const std::string& text) { return nlohmann::json::parse(text); }

}  // namespace ridgeline
