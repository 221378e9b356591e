#include "coordinator/tasks/target.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "common/hub/http.h"
#include "common/rpc/address.h"
#include "common/rpc/model_names.h"
#include "common/system/paths.h"
#include "common/system/status.h"
#include "common/text/small_file.h"
#include "common/yaml/values.h"
#include "coordinator/sweep/sweep_file.h"
#include "model/checkpoint.h"
#include "model/formats/gguf_names.h"

namespace ridgeline {
namespace {

using Names = std::vector<std::string>;
using Kinds = std::map<std::string, std::string>;  // By an engine's name.

constexpr const char* kLlama = "llama.cpp";
constexpr const char* kOllama = "ollama";
constexpr std::string_view kOllamaPrefix = "ollama:";

absl::Status Refusal(const auto&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

bool IsProgram(const std::filesystem::path& file) { return access(file.c_str(), X_OK) == 0; }

// As Ollama's own client reads OLLAMA_HOST.
std::string OllamaUrl() {
  std::string host(absl::StripSuffix(Env("OLLAMA_HOST").value_or("127.0.0.1"), "/"));
  if (absl::StrContains(host, "://")) return host;
  if (host.starts_with(':')) host.insert(0, "127.0.0.1");
  return absl::StrCat("http://", host, ParseHostPort(host).ok() ? "" : ":11434");
}

absl::StatusOr<Kinds> KindsInFile(const std::string& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(file, "an engines file"));
  Kinds kinds;
  try {
    for (const YamlNode& engine : ParseYaml(text).children) {
      const auto kind = std::ranges::find(engine.children, "kind", &YamlNode::key);
      kinds[engine.key] =
          kind != engine.children.end() ? kind->text : "";  // The agent says what is wrong.
    }
  } catch (const LineError& error) {
    return Refusal(file, ":", error.what());
  }
  if (kinds.empty())
    return Refusal(file, " declares no engine; add one, as in `llama: {kind: llama.cpp}`");
  return kinds;
}

absl::StatusOr<Kinds> KindsInFleet(const Endpoint& endpoint) {
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint));
  ASSIGN_OR_RETURN(const v1::ListAgentsResponse fleet, connection->ListAgents({}));
  Kinds kinds;
  for (const v1::AgentStatus& agent : fleet.agents()) {
    for (const v1::Device& device : agent.devices()) {
      if (agent.connected() && device.unusable().empty()) kinds[kOwnEngine] = "";
      for (const v1::Engine& engine : device.engines()) {
        if (agent.connected() && engine.unusable().empty()) kinds[engine.name()] = engine.kind();
      }
    }
  }
  return kinds;
}

bool Exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(ExpandHome(path), ignored);
}

// Of a GGUF file that is elsewhere, nothing is known.
bool OwnEngineRuns(const std::string& model) {
  if (!Exists(model)) return !IsGgufName(model);
  return Capture([&]() -> absl::StatusOr<bool> {
           ReadExactConfig(ExpandHome(model));
           return !IsGgufName(model) || !OpenCheckpoint(ExpandHome(model))->precision().empty();
         })
      .value_or(false);
}

absl::Status CheckPath(const std::string& model) {
  const bool is_path = IsGgufName(model) || absl::StrContains("/.~", model.front());
  if (!is_path || Exists(model) || AsHubFile(model)) return absl::OkStatus();
  return Refusal("there is no file or folder ", model, "; check the path");
}

class Resolver {
 public:
  Resolver(const Endpoint& endpoint, const TargetOptions& options)
      : endpoint_(endpoint), options_(options) {
    target_.agent = {.engines_file = options.engines_file, .shows_start = true};
    // The probes between a case's turns set its share of the roof, so fewer are needed before.
    if (!Env("RIDGELINE_PROBE_PASSES")) target_.agent.environment["RIDGELINE_PROBE_PASSES"] = "2";
  }

  absl::StatusOr<Target> ForModels() {
    RETURN_IF_ERROR(FindEngines());
    for (const std::string& model : options_.models) {
      if (model.empty() || model == kOllamaPrefix)
        return Refusal("a model's name is empty; give one");
      const bool is_ollamas = model.starts_with(kOllamaPrefix);
      if (is_embedded() && !is_ollamas) RETURN_IF_ERROR(CheckPath(model));
      ASSIGN_OR_RETURN(const Names engines, is_ollamas ? OllamaEngines() : EnginesFor(model));
      target_.models.push_back({model.substr(is_ollamas ? kOllamaPrefix.size() : 0), engines});
    }
    const auto is_used = [&](const std::string& name) {
      return std::ranges::any_of(target_.models, [&](const Target::Model& model) {
        return std::ranges::count(model.engines, name) > 0;
      });
    };
    for (const auto& [name, declaration] : found_) {
      if (is_used(name)) target_.agent.found_engines += declaration;
    }
    return target_;
  }

  absl::StatusOr<Target> ForServer(int64_t most_requests) {
    if (!is_embedded())
      return Refusal(
          "a fleet runs only the engines that its agents declare; leave out --url, or give --db");
    std::string url(absl::StripSuffix(options_.url, "/"));
    if (!url.starts_with("http://") && !url.starts_with("https://"))
      return Refusal("--url must start with http:// or https://, as in http://127.0.0.1:8000/v1");
    if (url.find_first_of("@?#") != std::string::npos)
      return Refusal(
          "results store --url, so it may hold no password or query; declare the server in a "
          "file for --engines, with its key as OPENAI_API_KEY under env");
    if (std::ranges::count(url, '/') == 2) url += "/v1";
    ASSIGN_OR_RETURN(const Names served, ModelsAt(url));
    if (options_.models.empty() && served.size() != 1)
      return Refusal(url, " lists ", served.size(), " models; name one, such as ",
                     served.empty() ? "its own" : served[0]);
    for (const std::string& model : options_.models.empty() ? served : options_.models) {
      const bool is_listed = std::ranges::count(served, model) > 0;
      if (!is_listed && served.size() > 1)
        return Refusal(url, " does not list ", model, "; it has ",
                       absl::StrJoin(served, ", ").substr(0, 300));
      const size_t index = target_.models.size();
      const std::string name = index == 0 ? "server" : absl::StrCat("server-", index + 1);
      absl::StrAppend(&target_.agent.found_engines, name, ": {kind: openai, url: ", JsonText(url),
                      ", device_name: ", JsonText("The server at " + url),
                      ", model: ", JsonText(model),
                      is_listed ? ", served_as: " + JsonText(model) : "",
                      ", max_requests: ", most_requests, "}\n");
      target_.models.push_back({model, {name}});
    }
    target_.agent.environment["HF_HUB_OFFLINE"] = "1";  // The server has the weights.
    return target_;
  }

 private:
  bool is_embedded() const { return endpoint_.server.empty(); }

  static absl::StatusOr<Names> ModelsAt(const std::string& url) {
    const absl::StatusOr<std::string> body = http::GetDirectly({url + "/models"});
    if (!body.ok())
      return Refusal(
          body.status().message(),
          absl::IsPermissionDenied(body.status())
              ? "; declare it in a file for --engines, with its key as OPENAI_API_KEY under env"
              : "; check --url, and that the server runs");
    try {
      Names names;
      const nlohmann::json listed = nlohmann::json::parse(*body).at("data");
      for (const nlohmann::json& model : listed) names.push_back(model.at("id"));
      return names;
    } catch (const nlohmann::json::exception&) {
      return Refusal(url, "/models gives no list of models; check --url");
    }
  }

  absl::Status FindEngines() {
    if (!is_embedded()) {
      ASSIGN_OR_RETURN(kinds_, KindsInFleet(endpoint_));
      return absl::OkStatus();
    }
    if (!options_.engines_file.empty()) {
      ASSIGN_OR_RETURN(kinds_, KindsInFile(options_.engines_file));
      for (const auto& [name, kind] : kinds_) declared_.push_back(name);
    }
    const auto find = [&](const char* kind, const std::string& declaration) {
      if (declaration.empty() || !Named(kind).empty()) return;
      kinds_[kind] = kind;
      found_[kind] = declaration;
    };
    find(kLlama, LlamaOnPath());
    find(kOllama, absl::StrCat(kOllama, ": {kind: ollama, max_requests: 1024, url: ",
                               JsonText(OllamaUrl()), "}\n"));
    if (IsProgram(ProgramDirectory() / "runner-torch") || !options_.engines.empty())
      kinds_[kOwnEngine] = "";
    return absl::OkStatus();
  }

  // The engine of that name, or else those of that kind.
  Names Named(const std::string& word) const {
    if (kinds_.contains(word)) return {word};
    Names names;
    for (const auto& [name, kind] : kinds_) {
      if (kind == word) names.push_back(name);
    }
    return names;
  }

  absl::Status Missing(const std::string& engine) const {
    if (!is_embedded())
      return Refusal("no connected agent has the engine ", engine,
                     "; `coordinator agents` lists those that there are");
    if (engine == kLlama)
      return Refusal(
          "llama-server is not on PATH; install llama.cpp, or give its path in a file for "
          "--engines");
    return Refusal("the engine ", engine,
                   " is unknown; give ridgeline, llama.cpp, or one of a file for --engines");
  }

  absl::StatusOr<Names> OllamaEngines() const {
    Names names;
    for (const std::string& name : options_.engines) {
      if (Named(name).empty()) return Missing(name);
      if (kinds_.contains(name) && kinds_.at(name) == kOllama) names.push_back(name);
    }
    if (names.empty()) names = Named(kOllama);
    if (names.empty()) return Missing(kOllama);
    return names;
  }

  absl::StatusOr<Names> EnginesFor(const std::string& model) const {
    Names names;
    for (const std::string& word : options_.engines) {
      if (Named(word).empty()) return Missing(word);
      for (const std::string& name : Named(word)) names.push_back(name);
    }
    if (names.empty()) names = declared_;
    if (!names.empty()) return names;
    names = Named(kLlama);
    if (kinds_.contains(kOwnEngine) && (OwnEngineRuns(model) || (names.empty() && !Exists(model))))
      names.emplace_back(kOwnEngine);
    if (names.empty()) return Missing(kLlama);
    return names;
  }

  const Endpoint& endpoint_;
  const TargetOptions& options_;
  Target target_;
  Kinds kinds_;
  Names declared_;
  std::map<std::string, std::string> found_;  // Their declarations, by name.
};

// By the key of a sweep's `devices`. "cpu" is both a kind and a back end.
std::map<std::string, Names> SelectorOf(const Names& devices) {
  std::map<std::string, Names> selector;
  for (const std::string& word : devices) {
    const bool is_kind = word == "software" || word.ends_with("-gpu");
    if (word != "cpu")
      selector[absl::StrContains(word, ':') ? "id" : is_kind ? "kind" : "backend"].push_back(word);
  }
  if (std::ranges::count(devices, "cpu") > 0)
    selector[selector.contains("backend") ? "backend" : "kind"].emplace_back("cpu");
  return selector;
}

}  // namespace

absl::StatusOr<Target> ResolveTarget(const Endpoint& endpoint, const TargetOptions& options,
                                     int64_t most_requests) {
  if (SelectorOf(options.devices).size() > 1)
    return Refusal("--device takes kinds, back ends or ids, and no mix of them");
  if (!options.url.empty()) return Resolver(endpoint, options).ForServer(most_requests);
  if (options.models.empty()) return Refusal("name a model, such as model.gguf, or give --url");
  return Resolver(endpoint, options).ForModels();
}

std::string LlamaOnPath() {
  for (const std::string_view folder :
       absl::StrSplit(Env("PATH").value_or(""), ':', absl::SkipEmpty())) {
    if (IsProgram(std::filesystem::path(folder) / "llama-server"))
      return absl::StrCat(kLlama, ": {kind: llama.cpp}\n");
  }
  return "";
}

std::string YamlList(const Names& words) {
  return "[" +
         absl::StrJoin(
             words, ", ",
             [](std::string* text, const std::string& word) { *text += JsonText(word); }) +
         "]";
}

std::string KeysOf(const Target::Model& model, const char* separator) {
  const bool is_shape = model.name.starts_with('{') && model.engines.front() != "server";
  return absl::StrCat("models: ", is_shape ? "[" + model.name + "]" : YamlList({model.name}),
                      separator, "engines: ", YamlList(model.engines));
}

std::string LinesOf(const TargetOptions& options, const Names& devices) {
  std::string lines;
  if (!options.precisions.empty()) lines += "precisions: " + YamlList(options.precisions) + "\n";
  if (!options.weights.empty()) lines += "weights: " + YamlList({options.weights}) + "\n";
  const std::map<std::string, Names> selector = SelectorOf(devices);
  if (!selector.empty()) lines += "devices:\n";
  for (const auto& [key, words] : selector)
    absl::StrAppend(&lines, "  ", key, ": ", YamlList(words), "\n");
  return lines;
}

absl::StatusOr<v1::Plan> PlanOfOwnSweep(const std::string& text) {
  absl::StatusOr<v1::Plan> plan = ParseSweep(text, "");
  if (plan.ok()) return plan;
  const std::string_view message = plan.status().message();
  return Refusal(message.substr(message.find(' ') + 1));
}

}  // namespace ridgeline
