#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ridgeline {

inline constexpr const char* kLlamaKind = "llama.cpp";
inline constexpr const char* kTransformersKind = "transformers";
inline constexpr const char* kOpenAiKind = "openai";
inline constexpr const char* kRunnerKind = "runner";
inline constexpr const char* kRidgelineKind = "ridgeline";

// An engine's variables reach its host under this prefix, so that one such as LD_PRELOAD acts only
// on the engine.
inline constexpr std::string_view kGuestVariablePrefix = "RIDGELINE_GUEST_";

// One entry of an engines file, whose keys docs/engines.md explains.
struct EngineDeclaration {
  std::string kind;
  std::string path;
  std::string python;
  bool compile = false;
  std::vector<std::string> command;
  std::vector<std::string> args;
  std::vector<std::string> devices;
  std::string gpus = "one";
  std::string precision;
  std::string format = "checkpoint";
  std::string url;
  std::string device_name;
  std::string model;
  std::string served_as;
  int64_t max_requests = 1;
  double start_seconds = 600;
  std::map<std::string, std::string> env;
  std::vector<std::string> record;

  // Not among its keys.
  std::string name;
  std::string folder;  // The file's, in which its programs run.

  bool is_remote() const { return !url.empty(); }
  bool spans_gpus() const { return gpus == "all"; }
  bool is_given_gguf() const { return kind == kLlamaKind || format == "gguf"; }
  bool Mentions(const std::string& placeholder) const;
  // The values of the variables that are not recorded, but for ones too short to tell from words.
  std::vector<std::string> Secrets() const;
};

// As results store it: JSON, without defaults, and with null for the variables that are not
// recorded.
std::string DeclarationText(const EngineDeclaration& engine);
// All but the variables.
EngineDeclaration DeclarationOfText(const std::string& text);

}  // namespace ridgeline
