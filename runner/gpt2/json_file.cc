#include "runner/gpt2/json_file.h"

#include <cerrno>
#include <cstring>
#include <fstream>

#include "runner/gpt2/error.h"

namespace ridgeline {

std::string ReadTextFile(const std::filesystem::path& path) {
  constexpr uintmax_t kMaxBytes = 64 << 20;
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw Error(Fault::kInvalid, "cannot read ", path.string(), ": ", error.message());
  if (size > kMaxBytes) throw Error(Fault::kInvalid, path.string(), " is over the limit of 64 MiB");
  std::string text(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text))) {
    throw Error(Fault::kInvalid, "cannot read ", path.string(), ": ", std::strerror(errno));
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

nlohmann::json ParseJsonObject(std::string_view text, const std::string& origin) {
  constexpr int kMaxDepth = 32;
  const auto limit_depth = [&](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
    if (depth > kMaxDepth) throw Error(Fault::kInvalid, origin, " is nested over 32 deep");
    return true;
  };
  try {
    nlohmann::json json = nlohmann::json::parse(text, limit_depth);
    if (!json.is_object()) throw Error(Fault::kInvalid, origin, " does not hold a JSON object");
    return json;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    throw Error(Fault::kInvalid, origin,
                " is damaged or is not JSON: ", what.substr(what.find(' ') + 1, 200));
  }
}

nlohmann::json ReadJsonObject(const std::filesystem::path& path) {
  return ParseJsonObject(ReadTextFile(path), path.string());
}

}  // namespace ridgeline
