#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/text/row_writer.h"

// The agent's commands. Each prints its data to stdout, and anything else to stderr.
namespace ridgeline {

struct RunOptions {
  std::string server;
  std::string token_file;
  std::string name;
  std::map<std::string, std::string> labels;
  std::string state_dir;
  std::vector<std::string> model_dirs;
  std::string engines;        // A file.
  std::string found_engines;  // Another, that an embedded coordinator has written.
  bool parallel_gpus = false;
  bool allow_power_limits = false;
  bool exit_when_idle = false;
  double idle_seconds = 60;
  // Started by `coordinator submit` for its own user: it logs little, may read any model folder,
  // and ends with its parent.
  bool embedded = false;
  int parent_pid = 0;
};

struct GenerateOptions {
  std::string model;
  std::string prompt;
  int64_t new_tokens = 32;
  std::string device = "cpu";
  std::string precision;
  std::string kernels = "tuned";
  std::string draft;
  int draft_tokens = 4;
};

struct SelfTestOptions {
  std::string device;   // If empty, every GPU.
  std::string model;    // If empty, gpt2-small, with random weights where the engine takes them.
  std::string engines;  // A file.
  std::string engine;   // If set, `device` defaults to all that it reaches.
};

absl::Status Run(const RunOptions& options);
absl::Status ShowDevices(const std::string& agent, const std::string& engines, Format format);
absl::Status SelfTest(const SelfTestOptions& options);
absl::Status Generate(const GenerateOptions& options, Format format);

// For --version: each back end's engine, after a line break.
std::string EngineLines();

}  // namespace ridgeline
