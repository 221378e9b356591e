#pragma once

#include <map>
#include <optional>
#include <string>

// Labels, tags and settings, as their columns hold them.
namespace ridgeline {

using KeyValues = std::map<std::string, std::string>;

// A JSON object, or empty if there are none.
std::string KeyValueText(const KeyValues& pairs);

// Nothing unless `text` is empty, or a JSON object of texts.
std::optional<KeyValues> KeyValuesIn(const std::string& text);

// The same two for settings, in which a number's usual spelling stands without quotes.
std::string SettingsText(const KeyValues& settings);
// Empty for any other text.
KeyValues SettingsIn(const std::string& text);

// For people: "tile=64 unroll=4".
std::string PairsText(const KeyValues& pairs);

}  // namespace ridgeline
