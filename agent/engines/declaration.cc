#include "agent/engines/declaration.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace ridgeline {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(EngineDeclaration, kind, path, python, compile,
                                                command, args, devices, gpus, precision, format,
                                                url, device_name, model, served_as, max_requests,
                                                start_seconds)

bool EngineDeclaration::Mentions(const std::string& placeholder) const {
  return std::ranges::any_of(
      command, [&](const std::string& word) { return absl::StrContains(word, placeholder); });
}

std::vector<std::string> EngineDeclaration::Secrets() const {
  constexpr size_t kShortestSecret = 4;
  std::vector<std::string> secrets;
  for (const auto& [variable, value] : env) {
    if (value.size() >= kShortestSecret && std::ranges::count(record, variable) == 0)
      secrets.push_back(value);
  }
  // One may be a part of another.
  std::ranges::sort(secrets, std::greater(), &std::string::size);
  return secrets;
}

std::string DeclarationText(const EngineDeclaration& engine) {
  nlohmann::json json = engine;
  const nlohmann::json defaults = EngineDeclaration();
  for (const auto& [key, usual] : defaults.items()) {
    if (json[key] == usual) json.erase(key);
  }
  for (const auto& [variable, value] : engine.env)
    json["env"][variable] =
        std::ranges::count(engine.record, variable) > 0 ? nlohmann::json(value) : nlohmann::json();
  return json.dump();
}

EngineDeclaration DeclarationOfText(const std::string& text) { return nlohmann::json::parse(text); }

}  // namespace ridgeline
