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

// The host gets its engine's declaration in this variable. Other users cannot read that, and the
// engine's own variables, such as LD_PRELOAD, then act only on the engine.
inline constexpr const char* kDeclarationVariable = "RIDGELINE_ENGINE";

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
  bool is_server() const { return kind == kLlamaKind || kind == kOpenAiKind; }
  // The key that the file gives this server. Empty if there is none.
  std::string ApiKey() const;
  // What it may not repeat: its keys, the values of the variables that are not recorded, and the
  // keys in the agent's own environment.
  std::vector<std::string> Secrets() const;
};

// As results store it: JSON, without defaults or secrets, and with null for the variables that are
// not recorded.
std::string DeclarationText(const EngineDeclaration& engine);

// The whole of it, for kDeclarationVariable.
std::string EncodeForHost(const EngineDeclaration& engine);
EngineDeclaration DecodeInHost(const std::string& text);

}  // namespace ridgeline
