#pragma once

#include <map>
#include <optional>
#include <string>

// Labels and tags, as their columns hold them.
namespace ridgeline {

using KeyValues = std::map<std::string, std::string>;

// A JSON object, or empty if there are none.
std::string KeyValueText(const KeyValues& pairs);

// Nothing unless `text` is empty, or a JSON object of texts.
std::optional<KeyValues> KeyValuesIn(const std::string& text);

}  // namespace ridgeline
