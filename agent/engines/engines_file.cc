#include "agent/engines/engines_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <regex>

#include "common/system/status.h"
#include "common/text/small_file.h"
#include "common/yaml/values.h"
#include "measure/keys.h"

namespace ridgeline {
namespace {

using Words = std::vector<std::string_view>;

constexpr size_t kMostEngines = 64;

Words KeysOf(const std::string& kind, bool has_url) {
  Words keys = {"kind", "env", "record"};
  const auto with = [&](const Words& more) {
    keys.insert(keys.end(), more.begin(), more.end());
    return keys;
  };
  if (kind == kRidgelineKind) return with({"path", "devices"});
  if (kind == kOpenAiKind && has_url)
    return with({"url", "device_name", "model", "served_as", "max_requests", "precision"});
  with({"devices", "start_seconds"});
  if (kind == kLlamaKind) return with({"path", "args", "gpus"});
  if (kind == kTransformersKind) return with({"python", "compile"});
  return kind == kRunnerKind ? with({"command", "gpus"})
                             : with({"command", "gpus", "precision", "format", "served_as"});
}

// Exactly as written. It is never shown, since it may be a secret.
std::string Verbatim(const Value& value) {
  const YamlNode& node = value.node();
  if (node.kind == YamlNode::Kind::kMap)
    value.Refuse("this must be one word; put quotes around a placeholder, as in \"{model}\"");
  if (node.kind != YamlNode::Kind::kScalar || absl::StrContains(node.text, '\0'))
    value.Refuse("this must be one word; put it in quotes");
  return node.text;
}

std::vector<std::string> ReadWords(const Value& list) {
  if (list.node().kind == YamlNode::Kind::kScalar && absl::StrContains(list.node().text, ' '))
    list.Refuse("no shell splits this; give a list of words, as in [a, --flag, b]");
  std::vector<std::string> words;
  for (const Value& item : list.Items()) words.push_back(Verbatim(item));
  return words;
}

std::vector<std::string> ReadServerCommand(const Value& command) {
  static const std::regex placeholder(R"(\{[a-z_]{1,20}\})");
  const Words known = {"{model}", "{port}", "{api_key}", "{threads}", "{context}", "{slots}"};
  const std::vector<std::string> words = ReadWords(command);
  for (const std::string& word : words) {
    for (std::sregex_iterator found(word.begin(), word.end(), placeholder), end; found != end;
         ++found) {
      if (std::ranges::count(known, found->str()) == 0)
        command.Refuse(
            found->str(),
            " is unknown; use {model}, {port}, {api_key}, {threads}, {context} or {slots}");
    }
  }
  for (const char* needed : {"{model}", "{port}"}) {
    if (!EngineDeclaration{.command = words}.Mentions(needed))
      command.Refuse("it lacks \"", needed, "\"; add that where the server takes it");
  }
  return words;
}

// A row would say one thing, and the server do another.
std::vector<std::string> ReadLlamaArguments(const Value& list) {
  const Words taken = {"-m",
                       "--model",
                       "-hf",
                       "--hf-repo",
                       "--host",
                       "--port",
                       "-t",
                       "--threads",
                       "-tb",
                       "--threads-batch",
                       "-c",
                       "--ctx-size",
                       "-np",
                       "--parallel",
                       "-b",
                       "--batch-size",
                       "-ngl",
                       "--gpu-layers",
                       "--n-gpu-layers",
                       "-dev",
                       "--device",
                       "-ctk",
                       "--cache-type-k",
                       "-ctv",
                       "--cache-type-v"};
  const std::vector<std::string> words = ReadWords(list);
  for (const std::string& word : words) {
    if (std::ranges::count(taken, absl::StrReplaceAll(word, {{"_", "-"}})) > 0)
      list.Refuse("Ridgeline sets ", word, " for each case; remove it");
  }
  return words;
}

void ReadVariables(const Section& entry, EngineDeclaration& engine) {
  if (const auto variables = entry.Find("env")) {
    if (variables->node().kind != YamlNode::Kind::kMap) variables->Refuse("give {NAME: value, …}");
    for (const YamlNode& node : variables->node().children) {
      const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
      if (node.key.empty() || !std::ranges::all_of(node.key, is_plain))
        throw LineError(node.key_line,
                        "env: a name has other than letters, digits and _; give {NAME: value, …}");
      engine.env[node.key] = Verbatim(Value(node, node.key));
    }
  }
  if (const auto recorded = entry.Find("record")) {
    engine.record = ReadWords(*recorded);
    for (const std::string& variable : engine.record) {
      if (!engine.env.contains(variable))
        recorded->Refuse(variable, " is not under env; set it there");
    }
  }
}

void ReadRemote(const Section& entry, EngineDeclaration& engine) {
  const Value url = entry.Require("url", "");
  engine.url = absl::StripSuffix(url.Text(), "/");
  if (!engine.url.starts_with("http://") && !engine.url.starts_with("https://"))
    url.Refuse("it must start with http:// or https://, as in http://127.0.0.1:8080/v1");
  if (engine.url.find_first_of("@?#") != std::string::npos)
    url.Refuse(
        "results store it, so it may hold no password or query; give a key as OPENAI_API_KEY under "
        "env");
  engine.device_name = entry.Require("device_name", "Arc B580").Text();
  engine.model = entry.Require("model", "gpt2-small").Text();
  if (const auto most = entry.Find("max_requests")) engine.max_requests = most->Integer(1, 65'536);
}

EngineDeclaration ReadEngine(const YamlNode& node) {
  if (!IsPlainName(node.key) || node.key == kOwnEngine) {
    throw LineError(node.key_line, "'", node.key.substr(0, 60),
                    "' cannot name an engine; use up to 40 letters, "
                    "digits, dots, dashes and underscores, but not 'ridgeline'");
  }
  const auto kind = std::ranges::find(node.children, "kind", &YamlNode::key);
  if (kind == node.children.end())
    throw LineError(node.key_line, node.key, ": it has no kind; write as in `", node.key,
                    ": {kind: llama.cpp}`");
  EngineDeclaration engine{.name = node.key};
  engine.kind =
      Value(*kind, "kind")
          .Choice(Words{kLlamaKind, kTransformersKind, kOpenAiKind, kRunnerKind, kRidgelineKind});
  const bool has_url = std::ranges::count(node.children, "url", &YamlNode::key) > 0;
  const Section entry(Value(node, node.key), KeysOf(engine.kind, has_url));

  ReadVariables(entry, engine);
  for (const auto& [key, field] :
       {std::pair("path", &engine.path), std::pair("python", &engine.python),
        std::pair("served_as", &engine.served_as)}) {
    if (const auto value = entry.Find(key)) *field = value->Text();
  }
  if (const auto value = entry.Find("compile")) engine.compile = value->Boolean();
  if (const auto value = entry.Find("args")) engine.args = ReadLlamaArguments(*value);
  if (const auto value = entry.Find("devices")) engine.devices = value->Distinct(&Value::Text);
  if (const auto value = entry.Find("gpus")) engine.gpus = value->Choice(Words{"one", "all"});
  if (const auto value = entry.Find("precision")) engine.precision = value->Choice(kPrecisionNames);
  if (const auto value = entry.Find("format"))
    engine.format = value->Choice(Words{"checkpoint", "gguf"});
  if (const auto value = entry.Find("start_seconds")) engine.start_seconds = value->Real(1, 3600);
  if (engine.kind == kRunnerKind)
    engine.command = ReadWords(entry.Require("command", "[python, my_runner.py]"));
  if (has_url) {
    ReadRemote(entry, engine);
  } else if (engine.kind == kOpenAiKind) {
    engine.command = ReadServerCommand(
        entry.Require("command", R"([vllm, serve, "{model}", --port, "{port}"])"));
    entry.Require("devices", "[cuda]");  // It cannot be asked.
  }
  return engine;
}

}  // namespace

absl::StatusOr<std::vector<EngineDeclaration>> ReadEnginesFile(const std::string& path) {
  std::vector<EngineDeclaration> engines;
  if (path.empty()) return engines;
  ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(path, "an engines file"));
  try {
    const YamlNode file = ParseYaml(text);
    if (file.kind != YamlNode::Kind::kMap && file.kind != YamlNode::Kind::kNull)
      throw LineError(file.line, "give each engine a name, as in `llama: {kind: llama.cpp}`");
    for (const YamlNode& node : file.children) {
      if (engines.size() == kMostEngines)
        throw LineError(node.key_line, "a file may declare ", kMostEngines,
                        " engines; remove some");
      engines.push_back(ReadEngine(node));
      engines.back().folder = std::filesystem::absolute(path).parent_path();
    }
  } catch (const LineError& error) {
    return absl::InvalidArgumentError(path + ":" + error.what());
  }
  return engines;
}

}  // namespace ridgeline
