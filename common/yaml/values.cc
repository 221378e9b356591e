#include "common/yaml/values.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cmath>

#include "common/text/spelling.h"
#include "common/text/text.h"

namespace ridgeline {
namespace {

using Kind = YamlNode::Kind;

std::string Quoted(std::string_view text) { return "'" + Shortened(Printable(text), 60) + "'"; }

double Number(const Value& value, std::string_view text) {
  double number = 0;
  if (text.find_first_of("xX") != std::string_view::npos || !absl::SimpleAtod(text, &number) ||
      !std::isfinite(number)) {
    const bool separated = text.find_first_of(", ") != std::string_view::npos;
    value.Refuse(Quoted(text), " is not a number; ",
                 separated ? "write a list as [1, 2], and a number as 1024 or 0.5"
                           : "write digits, with no unit");
  }
  return number;
}

}  // namespace

std::string Value::Text() const {
  if (node_->kind == Kind::kList) Refuse("give one value here, not a list");
  if (node_->kind == Kind::kMap) Refuse("give a plain value here, not keys and values");
  std::string text(absl::StripAsciiWhitespace(node_->text));
  if (text.empty()) Refuse("the value is empty; give one, or remove it");
  if (ValidUtf8(text) != text || text.find('\0') != std::string::npos) {
    Refuse("the value holds an escape that is not a character; remove it");
  }
  return text;
}

int64_t Value::Integer(int64_t least, int64_t most) const {
  const std::string text = Text();
  // In a list, "1,024" arrives as 1 and 024. "1.000" may be a thousand too.
  if ((text.size() > 1 && text[0] == '0' && absl::ascii_isdigit(text[1])) ||
      text.ends_with(".000")) {
    Refuse(Quoted(text), " is ambiguous; write whole numbers without leading zeros or separators");
  }
  const double number = Number(*this, text);
  if (number != std::floor(number) || number < least || number > most) {
    Refuse(Quoted(text), " is out of range; give a whole number from ", least, " to ", most);
  }
  return static_cast<int64_t>(number);
}

double Value::Real(double least, double most) const {
  const double number = Number(*this, Text());
  if (number < least || number > most) {
    Refuse(Quoted(Text()), " is out of range; give a number from ", least, " to ", most);
  }
  return number;
}

double Value::Fraction() const {
  const std::string text = Text();
  std::string_view digits = text;
  const double scale = absl::ConsumeSuffix(&digits, "%") ? 100 : 1;
  const double fraction = Number(*this, digits) / scale;
  if (fraction <= 0 || fraction >= 1) {
    Refuse(Quoted(text), " is out of range; give a share above 0 and below 100%, as in 2% or 0.02");
  }
  return fraction;
}

bool Value::Boolean() const {
  const std::string text = absl::AsciiStrToLower(Text());
  bool truth = text == "on";
  if (!truth && text != "off" && !absl::SimpleAtob(text, &truth)) {
    Refuse(Quoted(text), " is neither true nor false");
  }
  return truth;
}

std::string Value::Choice(std::span<const std::string_view> choices) const {
  std::string text = absl::AsciiStrToLower(Text());
  if (std::ranges::count(choices, text) == 0) {
    Refuse(Quoted(Text()), " is unknown; ", SuggestSpelling(text, choices));
  }
  return text;
}

std::vector<Value> Value::Items() const {
  if (node_->kind != Kind::kList) return {*this};
  if (node_->children.empty()) Refuse("the list is empty; give at least one value");
  std::vector<Value> items;
  items.reserve(node_->children.size());
  for (const YamlNode& child : node_->children) items.emplace_back(child, name_);
  return items;
}

Section::Section(const Value& map, std::span<const std::string_view> keys,
                 std::span<const Elsewhere> sections)
    : map_(map) {
  // A section whose every line is commented out is empty, not wrong.
  if (map.node().kind != Kind::kMap && map.node().kind != Kind::kNull) {
    map.Refuse("expected lines of `key: value`, such as `", keys.front(), ": …`");
  }
  for (const YamlNode& child : map.node().children) {
    if (std::ranges::count(keys, child.key) > 0) continue;
    for (const auto& [its_keys, place] : sections) {
      if (std::ranges::count(its_keys, child.key) == 0) continue;
      throw LineError(child.key_line, "the key ", Quoted(child.key), " belongs ", place,
                      "; move it there");
    }
    throw LineError(child.key_line, "unknown key ", Quoted(child.key), " in ", map.name(), "; ",
                    SuggestSpelling(child.key, keys));
  }
}

std::optional<Value> Section::Find(std::string_view key) const {
  for (const YamlNode& child : map_.node().children) {
    if (child.key == key) return Value(child, child.key);
  }
  return std::nullopt;
}

Value Section::Require(std::string_view key, std::string_view example) const {
  if (std::optional<Value> value = Find(key)) return *std::move(value);
  map_.Refuse("the key '", key, "' is missing; add one such as `", key, ": ", example, "`");
}

}  // namespace ridgeline
