#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace ridgeline {

// A config.json. Transformers leaves out a key that has its default value, so each getter takes
// that, and gives it for null too. A key may be a path, as "rope_scaling/factor" is. A value of the
// wrong kind throws an Error that names the file and the key.
class ConfigFile {
 public:
  explicit ConfigFile(std::filesystem::path file);
  // With the keys that another kind of file holds.
  ConfigFile(std::filesystem::path file, const nlohmann::json& keys);
  ~ConfigFile();

  bool Has(const std::string& key) const;  // Null and an empty object count as absent.
  bool IsNull(const std::string& key) const;

  int64_t Count(const std::string& key, int64_t fallback, int64_t most, int64_t least = 1) const;
  double Positive(const std::string& key, double fallback) const;
  bool Flag(const std::string& key, bool fallback) const;
  std::string Word(const std::string& key, const std::string& fallback) const;
  std::vector<int64_t> Counts(const std::string& key) const;
  std::vector<std::string> Words(const std::string& key) const;
  void RequireObject(const std::string& key) const;

  // These note a key whose arithmetic Ridgeline lacks, unless it is absent or among JSON `values`.
  void Implements(const std::string& key, const std::vector<std::string>& values);
  void Lacks(const std::string& key) { Implements(key, {}); }
  // The message for the first such key.
  const std::optional<std::string>& unimplemented() const { return unimplemented_; }

  [[noreturn]] void Refuse(const std::string& key, const std::string& rule) const;

 private:
  const nlohmann::json* Find(const std::string& key) const;
  std::string Sets(const std::string& key) const;

  std::filesystem::path file_;
  std::unique_ptr<nlohmann::json> json_;
  std::optional<std::string> unimplemented_;
};

}  // namespace ridgeline
