#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "model/tensor_source.h"

// A checkpoint is a folder as Transformers saves it. All of these throw an Error that names the
// file and the remedy.
namespace ridgeline {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kShardIndexFile = "model.safetensors.index.json";

struct Config {
  Architecture architecture;
  // Names a key whose arithmetic Ridgeline lacks. The architecture is then as if it were absent.
  std::optional<std::string> unimplemented;
};

// Throws for an unknown family, or a value that is out of range.
Config ReadConfig(const std::filesystem::path& folder);

// Throws for an unimplemented key too.
Architecture ReadExactConfig(const std::filesystem::path& folder);

// The names of the safetensors files: the single one, or the shards that the index lists.
std::vector<std::string> WeightFiles(const std::filesystem::path& folder);

// Checks that every tensor is present and whole, with the dims that the config gives.
std::unique_ptr<TensorSource> OpenCheckpoint(const std::filesystem::path& folder);

}  // namespace ridgeline
