#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "model/tensor_source.h"

// A checkpoint is a folder as Transformers saves it, or a GGUF file. All of these throw an Error
// that names the file and the remedy.
namespace ridgeline {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kShardIndexFile = "model.safetensors.index.json";

struct Config {
  Architecture architecture;
  // Names a key whose arithmetic Ridgeline lacks. The architecture is then as if it were absent.
  std::optional<std::string> unimplemented;
};

// It also takes a config's own file. Throws for an unknown family, or a value that is out of range.
Config ReadConfig(const std::filesystem::path& checkpoint);

// Throws for an unimplemented key too.
Architecture ReadExactConfig(const std::filesystem::path& checkpoint);

// The single file, or its shards or parts.
std::vector<std::filesystem::path> WeightFiles(const std::filesystem::path& checkpoint);

// Checks that every tensor is present and whole, with the dims that the config gives.
std::unique_ptr<TensorSource> OpenCheckpoint(const std::filesystem::path& checkpoint);

}  // namespace ridgeline
