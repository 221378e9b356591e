#include "engines/kinds/engines_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <filesystem>

#include "common/system/status.h"
#include "common/text/secrets.h"
#include "common/text/small_file.h"
#include "common/yaml/values.h"
#include "engines/kinds/kinds.h"
#include "measure/keys.h"

namespace ridgeline {
namespace {

using Choices = std::vector<std::string_view>;

constexpr size_t kMostEngines = 64;

// Exactly as written. It is never shown, since it may be a secret.
std::string Verbatim(const Value& value) {
  const YamlNode& node = value.node();
  if (node.kind == YamlNode::Kind::kMap)
    value.Refuse("this must be one word; put quotes around a placeholder, as in \"{model}\"");
  if (node.kind != YamlNode::Kind::kScalar || absl::StrContains(node.text, '\0'))
    value.Refuse("this must be one word; put it in quotes");
  return node.text;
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

void ReadSettings(const Value& settings, EngineDeclaration& engine) {
  constexpr size_t kMostSettings = 16;
  constexpr size_t kMostValues = 256;
  const auto& nodes = settings.node().children;
  if (settings.node().kind != YamlNode::Kind::kMap || nodes.size() > kMostSettings)
    settings.Refuse("give up to ", kMostSettings, " of them, as in {tile: [32, 64]}");
  for (const YamlNode& node : nodes) {
    if (!IsPlainName(node.key) || std::ranges::count(kServerPlaceholders, node.key) > 0)
      throw LineError(node.key_line, "settings: '", node.key.substr(0, 60),
                      "' cannot name one; use up to 40 letters, digits, dots, dashes and "
                      "underscores, and no name that Ridgeline fills in");
    const Value list(node, node.key);
    const std::vector<std::string> values = list.Distinct(&Value::Text);
    if (values.size() > kMostValues) list.Refuse("it may have ", kMostValues, " values");
    std::vector<std::string> words = {node.key + "=" + values.front()};
    words.insert(words.end(), values.begin(), values.end());
    if (!MaskSecrets(words).empty())
      list.Refuse("results store a setting's values, so it may be no secret; give that under env");
    engine.settings.push_back({node.key, values});
    engine.own["settings"][node.key] = values;
  }
}

// A setting that stands nowhere would label rows with a value that changed nothing.
void PlaceSettings(const YamlNode& entry, EngineDeclaration& engine) {
  for (const EngineSetting& setting : engine.settings) {
    const std::string placeholder = "{" + setting.name + "}";
    const auto has_it = [&](const std::string& word) {
      return absl::StrContains(word, placeholder);
    };
    bool is_placed = !setting.flag.empty() || engine.Mentions(placeholder) ||
                     std::ranges::any_of(engine.args, has_it);
    for (const auto& [variable, value] : engine.env) {
      if (!setting.flag.empty() || !has_it(value)) continue;
      is_placed = true;
      if (std::ranges::count(engine.record, variable) == 0) engine.record.push_back(variable);
    }
    if (!is_placed)
      throw LineError(entry.key_line, entry.key, ": the setting ", setting.name,
                      " is used nowhere; put \"", placeholder, "\" in its command, args or env");
  }
}

void ReadUrl(const Value& url, EngineDeclaration& engine) {
  engine.url = absl::StripSuffix(url.Text(), "/");
  if (!engine.url.starts_with("http://") && !engine.url.starts_with("https://"))
    url.Refuse("it must start with http:// or https://, as in http://127.0.0.1:8080/v1");
  if (engine.url.find_first_of("@?#") != std::string::npos)
    url.Refuse(
        "results store it, so it may hold no password or query; give a key as OPENAI_API_KEY under "
        "env");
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
  Choices kinds;
  for (const EngineKind* known : kEngineKinds) kinds.push_back(known->name);
  engine.kind = Value(*kind, "kind").Choice(kinds);
  KindOf(engine).read(Value(node, node.key), engine);
  PlaceSettings(node, engine);
  return engine;
}

}  // namespace

std::vector<std::string> ReadWords(const Value& list) {
  if (list.node().kind == YamlNode::Kind::kScalar && absl::StrContains(list.node().text, ' '))
    list.Refuse("no shell splits this; give a list of words, as in [a, --flag, b]");
  std::vector<std::string> words;
  for (const Value& item : list.Items()) words.push_back(Verbatim(item));
  return words;
}

Section ReadSharedKeys(const Value& entry, Choices keys, EngineDeclaration& engine) {
  keys.insert(keys.begin(), {"kind", "env", "record"});
  Section section(entry, keys);
  ReadVariables(section, engine);
  if (const auto value = section.Find("settings")) ReadSettings(*value, engine);
  if (const auto value = section.Find("path")) engine.path = value->Text();
  if (const auto value = section.Find("url")) ReadUrl(*value, engine);
  if (const auto value = section.Find("api"))
    engine.Set("api", value->Choice(Choices{"completions", "chat"}));
  if (const auto value = section.Find("max_requests"))
    engine.Set<int64_t>("max_requests", value->Integer(1, 65'536));
  if (const auto value = section.Find("devices")) engine.devices = value->Distinct(&Value::Text);
  if (const auto value = section.Find("gpus")) engine.gpus = value->Choice(Choices{"one", "all"});
  if (const auto value = section.Find("precision"))
    engine.precision = value->Choice(kPrecisionNames);
  if (const auto value = section.Find("start_seconds")) engine.start_seconds = value->Real(1, 3600);
  return section;
}

void AdmitBatch(const EngineDeclaration& engine, int64_t batch_size, int64_t usual_most) {
  if (const int64_t most = engine.own.value("max_requests", usual_most);
      engine.is_running() && batch_size > most)
    throw Error(Fault::kUnsupported, "the batch is over the engine's max_requests (", most, ")");
}

std::optional<bool> UsesChat(const EngineDeclaration& engine, bool prompts_are_messages) {
  const std::string api = engine.own.value("api", "");
  if (prompts_are_messages && api == "completions")
    throw Error(Fault::kUnsupported,
                "the prompts are messages, and the engine has `api: completions`; remove that");
  return prompts_are_messages || !api.empty() ? std::optional(api != "completions") : std::nullopt;
}

// Ridgeline's own runners, of another build or with other variables.
const EngineKind kRidgelineKind = {"ridgeline", [](const Value& entry, EngineDeclaration& engine) {
                                     ReadSharedKeys(entry, {"path", "devices", "settings"}, engine);
                                   }};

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
