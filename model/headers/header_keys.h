#pragma once

#include <nlohmann/json.hpp>

#include <string>

#include "model/error.h"

namespace ridgeline {

// The sizes in a GGUF header or a config. Each getter throws Error for a value that is no size.
class HeaderKeys {
 public:
  // Both must outlive it. Each key gets the prefix.
  HeaderKeys(const nlohmann::json& keys, const std::string& origin, std::string prefix = "")
      : keys_(keys), origin_(origin), prefix_(std::move(prefix)) {}

  // Null if it is absent.
  const nlohmann::json& At(const std::string& key) const {
    static const nlohmann::json absent;
    const auto found = keys_.find(prefix_ + key);
    return found != keys_.end() ? *found : absent;
  }

  // A list has a value for each layer.
  int64_t Size(const std::string& key, int64_t fallback = 0, int64_t layer = 0) const {
    constexpr int64_t kLargest = 1 << 26;
    const nlohmann::json& given = At(key);
    if (given.is_null()) return fallback;
    const nlohmann::json& value =
        given.is_array() && layer < std::ssize(given) ? given[layer] : given;
    if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
    if (value.is_number() && value >= 0 && value <= kLargest) return value.get<int64_t>();
    Refuse(key, "is not a number from 0 to ", kLargest, ", or a list of one for each layer");
  }

  // The first of these that is above 0. Else 0.
  int64_t AnySize(std::initializer_list<const char*> keys, int64_t layer = 0) const {
    for (const char* key : keys) {
      if (const int64_t size = Size(key, 0, layer); size > 0) return size;
    }
    return 0;
  }

  // The same, which must be there.
  int64_t Needed(std::initializer_list<const char*> keys, int64_t layer = 0) const {
    if (const int64_t size = AnySize(keys, layer); size > 0) return size;
    Refuse(*keys.begin(), "is missing or 0");
  }

  template <typename... Parts>
  [[noreturn]] void Refuse(const std::string& key, const Parts&... parts) const {
    throw Error(Fault::kInvalid, origin_, " does not describe a whole language model: its key ",
                prefix_, key, " ", parts...);
  }

 private:
  const nlohmann::json& keys_;
  const std::string& origin_;
  std::string prefix_;
};

// Whether the word is among those of a list, which starts and ends with a space.
inline bool IsListed(std::string_view list, std::string_view word) {
  return word.find(' ') == std::string_view::npos &&
         list.find(" " + std::string(word) + " ") != std::string_view::npos;
}

}  // namespace ridgeline
