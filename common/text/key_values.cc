#include "common/text/key_values.h"

#include <absl/strings/str_join.h>
#include <algorithm>
#include <nlohmann/json.hpp>

namespace ridgeline {

std::string KeyValueText(const KeyValues& pairs) {
  return pairs.empty() ? "" : nlohmann::json(pairs).dump();
}

std::optional<KeyValues> KeyValuesIn(const std::string& text) {
  if (text.empty()) return KeyValues();
  const auto object = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object() || !std::ranges::all_of(object, &nlohmann::json::is_string))
    return std::nullopt;
  return object.get<KeyValues>();
}

std::string SettingsText(const KeyValues& settings) {
  nlohmann::json object;
  for (const auto& [name, value] : settings) {
    const auto number = nlohmann::json::parse(value, nullptr, /*allow_exceptions=*/false);
    object[name] = number.is_number() && number.dump() == value ? number : nlohmann::json(value);
  }
  return settings.empty() ? "" : object.dump();
}

KeyValues SettingsIn(const std::string& text) {
  const auto object = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  KeyValues settings;
  if (!object.is_object()) return settings;
  for (const auto& [name, value] : object.items())
    settings[name] = value.is_string() ? value.get<std::string>() : value.dump();
  return settings;
}

std::string PairsText(const KeyValues& pairs) {
  return absl::StrJoin(pairs, " ", absl::PairFormatter("="));
}

}  // namespace ridgeline
