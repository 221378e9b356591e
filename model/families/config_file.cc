#include "model/families/config_file.h"

#include <algorithm>

#include "model/error.h"
#include "model/formats/json_file.h"

namespace ridgeline {

using nlohmann::json;

ConfigFile::ConfigFile(std::filesystem::path file)
    : file_(std::move(file)), json_(std::make_unique<json>(ReadJsonObject(file_))) {}

ConfigFile::ConfigFile(std::filesystem::path file, const json& keys)
    : file_(std::move(file)), json_(std::make_unique<json>(keys)) {}

ConfigFile::~ConfigFile() = default;

const json* ConfigFile::Find(const std::string& key) const {
  const json::json_pointer pointer("/" + key);
  return json_->contains(pointer) ? &json_->at(pointer) : nullptr;
}

bool ConfigFile::Has(const std::string& key) const {
  const json* const value = Find(key);
  return value != nullptr && !value->is_null() && *value != json::object();
}

bool ConfigFile::IsNull(const std::string& key) const {
  return Find(key) != nullptr && Find(key)->is_null();
}

std::string ConfigFile::Sets(const std::string& key) const {
  std::string name = key;
  std::ranges::replace(name, '/', '.');
  if (!Has(key)) return Concat(file_.string(), " leaves ", name, " at its default");
  return Concat(file_.string(), " sets ", name, " to ",
                Find(key)->dump(-1, ' ', true, json::error_handler_t::replace).substr(0, 80));
}

void ConfigFile::Refuse(const std::string& key, const std::string& rule) const {
  throw Error(Fault::kInvalid, Sets(key), "; ", rule);
}

int64_t ConfigFile::Count(const std::string& key, int64_t fallback, int64_t most,
                          int64_t least) const {
  if (!Has(key)) return fallback;
  const json& value = *Find(key);
  if (!value.is_number_integer() || value < least || value > most)
    Refuse(key, Concat("it must be a whole number from ", least, " to ", most));
  return value.get<int64_t>();
}

double ConfigFile::Positive(const std::string& key, double fallback) const {
  if (!Has(key)) return fallback;
  const json& value = *Find(key);
  if (!value.is_number() || !(value >= 1e-30 && value <= 1e30))
    Refuse(key, "it must be a positive number");
  return value.get<double>();
}

bool ConfigFile::Flag(const std::string& key, bool fallback) const {
  if (!Has(key)) return fallback;
  if (!Find(key)->is_boolean()) Refuse(key, "it must be true or false");
  return Find(key)->get<bool>();
}

std::string ConfigFile::Word(const std::string& key, const std::string& fallback) const {
  if (!Has(key)) return fallback;
  if (!Find(key)->is_string()) Refuse(key, "it must be text");
  return Find(key)->get<std::string>();
}

std::vector<int64_t> ConfigFile::Counts(const std::string& key) const {
  if (!Has(key)) return {};
  if (!Find(key)->is_array() || !std::ranges::all_of(*Find(key), &json::is_number_integer))
    Refuse(key, "it must be a list of whole numbers");
  return Find(key)->get<std::vector<int64_t>>();
}

std::vector<std::string> ConfigFile::Words(const std::string& key) const {
  if (!Has(key)) return {};
  if (!Find(key)->is_array() || !std::ranges::all_of(*Find(key), &json::is_string))
    Refuse(key, "it must be a list of words");
  return Find(key)->get<std::vector<std::string>>();
}

void ConfigFile::RequireObject(const std::string& key) const {
  if (Has(key) && !Find(key)->is_object()) Refuse(key, "it must be an object");
}

void ConfigFile::Implements(const std::string& key, const std::vector<std::string>& values) {
  const auto is_set = [&](const std::string& value) { return json::parse(value) == *Find(key); };
  if (unimplemented_ || !Has(key) || std::ranges::any_of(values, is_set)) return;
  std::string known;
  for (const std::string& value : values) known += (known.empty() ? " (it has " : ", ") + value;
  unimplemented_ =
      Concat(Sets(key), ", which Ridgeline does not compute", known, known.empty() ? "" : ")");
}

}  // namespace ridgeline
