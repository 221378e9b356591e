#pragma once

#include <string>
#include <vector>

#include "coordinator/commands/sweep_session.h"

// What `bench` and `tune` run: models, the engines for each, and devices.
namespace ridgeline {

struct TargetOptions {
  std::vector<std::string> models;
  std::vector<std::string> engines;
  std::string engines_file;
  std::string url;
  std::vector<std::string> devices;  // Kinds, back ends or ids.
  std::vector<std::string> precisions;
  std::string weights;
};

struct Target {
  struct Model {
    std::string name;  // As a sweep has it.
    std::vector<std::string> engines;
  };

  std::vector<Model> models;
  LocalAgent::Options agent;
};

// InvalidArgument for a wrong path or an engine that is missing. A server at --url is to get at
// most `most_requests` at once.
absl::StatusOr<Target> ResolveTarget(const Endpoint& endpoint, const TargetOptions& options,
                                     int64_t most_requests);

// The declaration of the llama-server on PATH. Empty if there is none.
std::string LlamaOnPath();

// These three write parts of a sweep file. Users' words stay words in it.
std::string YamlList(const std::vector<std::string>& words);
// Its keys `models` and `engines`, with that between them.
std::string KeysOf(const Target::Model& model, const char* separator = ", ");
// The lines for the options' precisions and weights, and for these devices.
std::string LinesOf(const TargetOptions& options, const std::vector<std::string>& devices);

// As ParseSweep. An error names no line, since the user has seen no file.
absl::StatusOr<v1::Plan> PlanOfOwnSweep(const std::string& text);

}  // namespace ridgeline
