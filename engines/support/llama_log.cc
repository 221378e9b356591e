#include "engines/support/llama_log.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <map>
#include <regex>

#include "model/formats/gguf.h"

namespace ridgeline {
namespace {

// Tables that are only looked up in stay on the CPU, and blocks that only draft may not be loaded.
double BytesForGpus(Gguf gguf) {
  const auto count = [&](const char* key) {
    const nlohmann::json& value =
        gguf.metadata[Concat(gguf.metadata.value("general.architecture", ""), ".", key)];
    return value.is_number_integer() ? value.get<int64_t>() : 0;
  };
  const int64_t layers = count("block_count") - count("nextn_predict_layers");
  const bool is_tied = !gguf.tensors.contains("output.weight");
  double bytes = 0;
  for (const auto& [name, tensor] : gguf.tensors) {
    const bool is_table =
        name.ends_with("_embd.weight") && !(is_tied && name == "token_embd.weight");
    const bool drafts = name.starts_with("blk.") && std::strtoll(&name[4], nullptr, 10) >= layers;
    if (!is_table && !drafts && tensor.dims.size() > 1) bytes += static_cast<double>(tensor.bytes);
  }
  return bytes;
}

}  // namespace

std::vector<std::vector<std::string>> FindInLines(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  std::vector<std::vector<std::string>> found;
  for (const std::string_view whole : absl::StrSplit(text, '\n')) {
    const std::string line(whole.substr(0, 600));
    if (std::smatch groups; std::regex_search(line, groups, expression))
      found.emplace_back(groups.begin(), groups.end());
  }
  return found;
}

bool LacksInstructions(const std::string& log) {
  const auto lines = FindInLines(log, "system_info: .*");
  if (lines.empty()) return false;
  const auto lacks = [&](const char* name) {
    return !absl::StrContains(lines[0][0], Concat(" ", name, " = 1"));
  };
  return (__builtin_cpu_supports("avx2") && lacks("AVX2")) ||
         (__builtin_cpu_supports("avx512f") && lacks("AVX512"));
}

bool HoldsAllOnGpus(const std::string& log, const std::filesystem::path& gguf_file) {
  constexpr double kMebibyte = 1 << 20;
  // A trial load before the model's has empty buffers, and a draft's come after it.
  std::map<std::string, double> buffers;
  for (const auto& line : FindInLines(log, R"((\w+) model buffer size = +(\d{1,9}\.\d\d) MiB)")) {
    const bool is_on_host =
        line[1].starts_with("CPU") || line[1].ends_with("_Host") || line[1] == "AMX";
    if (!is_on_host && std::stod(line[2]) > 0) buffers.emplace(line[1], std::stod(line[2]));
  }
  double bytes = 0;
  for (const auto& [name, mebibytes] : buffers) bytes += (mebibytes + 0.01) * kMebibyte;
  return bytes >= 0.997 * BytesForGpus(ReadGguf(gguf_file));
}

}  // namespace ridgeline
