#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

namespace ridgeline {

// The host gets its engine's declaration in this variable. Other users cannot read that, and the
// engine's own variables, such as LD_PRELOAD, then act only on the engine.
inline constexpr const char* kDeclarationVariable = "RIDGELINE_ENGINE";

// All that the agent and the host need to know of an engine's ways. The defaults are Ridgeline's.
struct EngineTraits {
  bool is_hosted = false;   // It runs behind engine-host, with no plain kernels or sparsity.
  bool is_server = false;   // It starts only once it has cases, and takes requests from many users.
  bool takes_gguf = false;  // It is given a GGUF file, which is written if there is none.
  bool takes_random_weights = true;
  bool takes_draft = true;
  bool takes_kv_type = true;
  bool takes_threads = true;
  bool hides_kv_type = false;      // Nothing tells in which type it keeps its cache.
  bool chooses_precision = false;  // Unless the model's file settles that.
  bool places_itself = false;      // Only it knows which layers lie on which device.
  bool reserves_gpu = false;       // No other runner may live beside it there.
  bool decodes_batches = true;
  std::string process_name;  // If it is running and this machine has such a process, it is here.
};

// As v1::EngineSetting.
struct EngineSetting {
  std::string name;
  std::vector<std::string> values;
  std::string flag;
  bool needs_gpu = false;
};

// A hosted engine's device has this fact if the engine tells: v1::Engine.lacks.
inline constexpr const char* kLacksFact = "lacks";

// One entry of an engines file, whose keys docs/engines.md explains.
struct EngineDeclaration {
  std::string kind;
  std::string path;
  std::vector<std::string> command;
  std::vector<std::string> args;
  std::vector<std::string> devices;
  std::string gpus = "one";
  std::string precision;
  std::string url;
  std::string device_name;
  std::string model;
  double start_seconds = 600;
  std::map<std::string, std::string> env;
  std::vector<std::string> record;
  nlohmann::json own = nlohmann::json::object();  // The keys of its kind alone, without defaults.

  // Not among its keys.
  std::string name;
  EngineTraits traits;
  std::vector<EngineSetting> settings;  // Its owner's, and those of its kind.
  std::string folder;                   // The file's, in which its programs run.
  bool is_here = false;                 // It is running, and the agent has found its process.

  bool is_running() const { return !url.empty(); }
  bool is_remote() const { return is_running() && !is_here; }
  bool spans_gpus() const { return gpus == "all"; }
  bool Mentions(const std::string& placeholder) const;
  // As it is to be started. Its owner's settings that are not chosen have their defaults.
  EngineDeclaration With(const std::map<std::string, std::string>& chosen) const;
  // Takes a key into `own`.
  template <typename T>
  void Set(const char* key, const T& value, const T& usual = {}) {
    if (value != usual) own[key] = value;
  }

  // The key that the file gives this server. Empty if there is none.
  std::string ApiKey() const;
  // What it may not repeat: its keys, the values of the variables that are not recorded, and the
  // keys in the agent's own environment.
  std::vector<std::string> Secrets() const;
};

// As results store it: JSON, without defaults or secrets, and null for unrecorded variables.
std::string DeclarationText(const EngineDeclaration& engine);

// The whole of it, for kDeclarationVariable.
std::string EncodeForHost(const EngineDeclaration& engine);
EngineDeclaration DecodeInHost(const std::string& text);

}  // namespace ridgeline
