#include "model/formats/gguf_names.h"

#include <strings.h>

#include <algorithm>
#include <string>

namespace ridgeline {

bool IsGgufName(const std::filesystem::path& path) {
  return strcasecmp(path.extension().c_str(), ".gguf") == 0;
}

bool IsGguf(const std::filesystem::path& path) {
  std::error_code absent;
  return IsGgufName(path) && !std::filesystem::is_directory(path, absent);
}

std::vector<std::filesystem::path> GgufParts(const std::filesystem::path& file) {
  constexpr std::string_view kPattern = "-00000-of-00000";
  const std::string stem = file.stem();
  const size_t start = stem.size() - kPattern.size();
  const auto fits = [](char wanted, char c) {
    return wanted == '0' ? c >= '0' && c <= '9' : c == wanted;
  };
  if (stem.size() < kPattern.size() || !std::ranges::equal(kPattern, stem.substr(start), fits))
    return {file};
  std::vector<std::filesystem::path> parts;
  for (int part = 1; part <= std::stoi(stem.substr(stem.size() - 5)); ++part) {
    const std::string name =
        std::string(stem).replace(start + 1, 5, std::to_string(100'000 + part).substr(1));
    parts.push_back(file.parent_path() / (name + file.extension().string()));
  }
  return parts.empty() ? std::vector{file} : parts;
}

}  // namespace ridgeline
