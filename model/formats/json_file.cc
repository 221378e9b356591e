#include "model/formats/json_file.h"

#include <cerrno>
#include <cstring>
#include <fstream>

#include "model/error.h"

namespace ridgeline {
namespace {

// Copying or printing a value recurses. The parser's own callback could count depth, but makes it
// quadratic on long arrays.
void CheckDepth(std::string_view text, const std::string& origin) {
  constexpr int kMaxDepth = 32;
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kMaxDepth) {
      throw Error(Fault::kInvalid, origin, " is nested over 32 deep");
    }
  }
}

}  // namespace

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
  CheckDepth(text, origin);
  try {
    nlohmann::json json = nlohmann::json::parse(text);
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
