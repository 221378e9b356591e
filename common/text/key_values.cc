#include "common/text/key_values.h"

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

}  // namespace ridgeline
