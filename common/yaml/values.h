#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/yaml/yaml_tree.h"

// Reads the typed values of a YAML file. Everything here throws LineError.
namespace ridgeline {

// A YAML value and the key that messages call it by.
class Value {
 public:
  Value(const YamlNode& node, std::string name) : node_(&node), name_(std::move(name)) {}

  const YamlNode& node() const { return *node_; }
  const std::string& name() const { return name_; }

  // Not empty, and without white space around it.
  std::string Text() const;
  int64_t Integer(int64_t least, int64_t most) const;
  double Real(double least, double most) const;
  // "2%" or 0.02.
  double Fraction() const;
  bool Boolean() const;
  // One of `choices`, in any letter case.
  std::string Choice(std::span<const std::string_view> choices) const;

  // The items of a list, which must have some. A single value is a list of one.
  std::vector<Value> Items() const;

  // Each distinct value that `read` gives for the items, in order.
  template <typename Read>
  auto Distinct(const Read& read) const {
    std::vector<std::invoke_result_t<Read, const Value&>> values;
    std::set<typename decltype(values)::value_type> seen;
    for (const Value& item : Items()) {
      auto value = std::invoke(read, item);
      if (seen.insert(value).second) values.push_back(std::move(value));
    }
    return values;
  }

  template <typename... Parts>
  [[noreturn]] void Refuse(const Parts&... parts) const {
    throw LineError(node_->line, name_, ": ", parts...);
  }

 private:
  const YamlNode* node_;
  std::string name_;
};

// A map whose keys are all known.
class Section {
 public:
  // The keys of another section, and where that is, as in "under `measure:`".
  struct Elsewhere {
    std::span<const std::string_view> keys;
    std::string_view place;
  };

  // Refuses any key but `keys`, and says where it belongs or else suggests the nearest.
  Section(const Value& map, std::span<const std::string_view> keys,
          std::span<const Elsewhere> sections = {});

  std::optional<Value> Find(std::string_view key) const;
  // `example` is a value to show if the key is missing.
  Value Require(std::string_view key, std::string_view example) const;

 private:
  Value map_;
};

}  // namespace ridgeline
