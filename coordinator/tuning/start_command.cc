#include "coordinator/tuning/start_command.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <nlohmann/json.hpp>

#include "common/rpc/model_names.h"
#include "common/system/paths.h"
#include "common/text/key_values.h"
#include "model/formats/gguf_names.h"

namespace ridgeline {
namespace {

using Words = std::vector<std::string>;

std::string Quoted(const std::string& word) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("/._-+,:=@%", c);
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  return "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
}

std::string LlamaProgram(const std::string& declared, const std::filesystem::path& folder) {
  if (declared.empty()) return "llama-server";
  const std::filesystem::path path = folder / ExpandHome(declared);
  std::error_code ignored;
  const bool is_program =
      std::filesystem::is_regular_file(path, ignored) || path.filename() == "llama-server";
  return is_program ? path : path / "llama-server";
}

Words LlamaFlags(const ResultRow& row, const v1::Engine& offer, const Deployment& deployment) {
  // Any other model was timed in a file without a tokenizer, which is of no use to serve.
  Words words = {"--model", IsGgufName(deployment.model) ? deployment.model : "MODEL.gguf"};
  const auto add = [&](const std::string& flag, const auto& value) {
    words.insert(words.end(), {flag, absl::StrCat(value)});
  };
  if (const std::optional<HubFile> file = AsHubFile(deployment.model))
    words = {"--hf-repo", file->id, "--hf-file", file->path};
  const int64_t users = row.Count(col::kBatchSize);
  add("--parallel", users);
  add("--ctx-size", users * deployment.context);
  KeyValues settings = SettingsIn(row.Text(col::kSettings));
  add("--device", offer.device_key().empty() ? "none" : offer.device_key());
  for (const v1::EngineSetting& setting : offer.settings()) {
    if (setting.name() == "gpu_layers") settings.try_emplace(setting.name(), "999");
    if (setting.flag().empty() || !settings.contains(setting.name())) continue;
    add(setting.flag(), settings.at(setting.name()));
    if (setting.name() == "ubatch" && settings.at("ubatch") == "4096") add("--batch-size", 4096);
  }
  if (row.Count(col::kThreads) > 0) add("--threads", row.Count(col::kThreads));
  if (const std::string type = row.Text(col::kKvType); !type.empty() && type != "fp16") {
    for (const char* flag : {"--cache-type-k", "--cache-type-v"})
      add(flag, type == "fp32" ? "f32" : type);
  }
  return words;
}

}  // namespace

std::string StartCommand(const ResultRow& row, const v1::Engine& offer,
                         const Deployment& deployment) {
  auto declared =
      nlohmann::json::parse(row.Text(col::kEngineDeclaration), nullptr, /*allow_exceptions=*/false);
  const bool is_llama = offer.kind() == "llama.cpp";
  if (!declared.is_object() || !(is_llama || declared.contains("command"))) return "";
  const int64_t users = row.Count(col::kBatchSize);
  std::map<std::string, std::string> values;
  if (offer.kind() == "openai") {
    values = {{"{model}", deployment.model},
              {"{port}", "8000"},
              {"{api_key}", "[hidden]"},
              {"{threads}", absl::StrCat(row.Count(col::kThreads))},
              {"{context}", absl::StrCat(deployment.context)},
              {"{total_context}", absl::StrCat(users * deployment.context)},
              {"{slots}", absl::StrCat(users)}};
  }
  for (const auto& [name, value] : SettingsIn(row.Text(col::kSettings)))
    values["{" + name + "}"] = value;

  Words line;
  if (!offer.visible_card().empty())
    line.push_back("CUDA_VISIBLE_DEVICES=" + Quoted(offer.visible_card()));
  if (!is_llama && !offer.fixes_threads() && row.Count(col::kThreads) > 0)
    line.push_back("OMP_NUM_THREADS=" + row.Text(col::kThreads));
  for (const auto& [name, value] : declared["env"].items()) {
    // One that is not recorded may be a secret, and is left to the user's shell.
    if (value.is_string() && Quoted(name) == name)
      line.push_back(name + "=" + Quoted(absl::StrReplaceAll(value.get<std::string>(), values)));
  }
  if (is_llama) line.push_back(Quoted(LlamaProgram(declared.value("path", ""), deployment.folder)));
  for (const std::string& word : declared.value(is_llama ? "args" : "command", Words()))
    line.push_back(Quoted(absl::StrReplaceAll(word, values)));
  for (const std::string& word : is_llama ? LlamaFlags(row, offer, deployment) : Words())
    line.push_back(Quoted(word));
  return absl::StrJoin(line, " ");
}

}  // namespace ridgeline
