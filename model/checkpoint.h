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

// Refuses any setting that would make the model's arithmetic differ from GPT-2's.
Config ReadConfig(const std::filesystem::path& folder);

// Only the sizes, of any GPT-2 config.
Architecture ReadShape(const std::filesystem::path& folder);

// The names of the safetensors files: the single one, or the shards that the index lists.
std::vector<std::string> WeightFiles(const std::filesystem::path& folder);

// Checks that every tensor is present and whole, with the dims that the config gives.
std::unique_ptr<Weights> OpenCheckpoint(const std::filesystem::path& folder);

}  // namespace ridgeline
