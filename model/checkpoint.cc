#include "model/checkpoint.h"

#include <set>
#include <utility>

#include "model/error.h"
#include "model/formats/json_file.h"
#include "model/formats/safetensors.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

class Checkpoint : public Weights {
 public:
  Checkpoint(const Config& config, std::map<std::string, StoredTensor> tensors)
      : config_(config), tensors_(std::move(tensors)) {}

  const Config& config() const override { return config_; }
  std::vector<float> Read(const std::string& name) const override {
    return ReadFloats(tensors_.at(name));
  }

 private:
  Config config_;
  std::map<std::string, StoredTensor> tensors_;
};

// Transformers leaves out a setting that has its default value.
Json Setting(const Json& config, const char* key, const Json& fallback) {
  return config.contains(key) && !config[key].is_null() ? config[key] : fallback;
}

// The first allowed value is the default.
void Require(const Json& config, const fs::path& file, const char* key,
             const std::vector<Json>& allowed) {
  const Json value = Setting(config, key, allowed.front());
  if (std::find(allowed.begin(), allowed.end(), value) != allowed.end()) return;
  throw Error(Fault::kInvalid, file.string(), " sets ", key, " to ", value.dump(),
              ", but GPT-2 has ", allowed.front().dump(), "; use a GPT-2 checkpoint");
}

std::string DimsText(const std::vector<int64_t>& dims) { return Json(dims).dump(); }

}  // namespace

Architecture ReadShape(const fs::path& folder) {
  const fs::path file = folder / kConfigFile;
  const Json json = ReadJsonObject(file);
  Require(json, file, "model_type", {"gpt2"});
  const auto size = [&](const char* key, int64_t fallback, int64_t most) {
    const Json value = Setting(json, key, fallback);
    if (!value.is_number_integer() || value < 1 || value > most) {
      throw Error(Fault::kInvalid, file.string(), " sets ", key, " to ", value.dump(),
                  "; it must be a whole number from 1 to ", most);
    }
    return value.get<int64_t>();
  };
  Architecture shape;
  shape.layers = size("n_layer", 12, kLargestShape.layers);
  shape.width = size("n_embd", 768, kLargestShape.width);
  shape.heads = size("n_head", 12, kLargestShape.heads);
  shape.head_width = shape.width / shape.heads;
  shape.mlp_width = size("n_inner", 4 * shape.width, kLargestShape.mlp_width);
  shape.vocab = size("vocab_size", 50257, kLargestShape.vocab);
  shape.context = size("n_positions", 1024, kLargestShape.context);
  if (shape.width % shape.heads != 0) {
    throw Error(Fault::kInvalid, file.string(), ": n_embd (", shape.width,
                ") must be a multiple of n_head (", shape.heads, ")");
  }
  return shape;
}

Config ReadConfig(const fs::path& folder) {
  Config config{.shape = ReadShape(folder)};
  const fs::path file = folder / kConfigFile;
  const Json json = ReadJsonObject(file);
  Require(json, file, "activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
  Require(json, file, "scale_attn_weights", {true});
  Require(json, file, "scale_attn_by_inverse_layer_idx", {false});
  Require(json, file, "add_cross_attention", {false});
  const Json epsilon = Setting(json, "layer_norm_epsilon", config.norm_epsilon);
  if (!epsilon.is_number() || epsilon <= 0) {
    throw Error(Fault::kInvalid, file.string(), ": layer_norm_epsilon must be a positive number");
  }
  config.norm_epsilon = epsilon.get<double>();
  config.tied_head = Setting(json, "tie_word_embeddings", true) != false;
  return config;
}

std::vector<std::string> WeightFiles(const fs::path& folder) {
  if (fs::exists(folder / kWeightsFile)) return {kWeightsFile};
  const fs::path index = folder / kShardIndexFile;
  if (!fs::exists(index)) {
    const bool pickled = fs::exists(folder / "pytorch_model.bin");
    throw Error(Fault::kInvalid, folder.string(), " has no ", kWeightsFile,
                pickled ? ", and pytorch_model.bin is a pickle, which is never loaded" : "",
                "; save the model there in the safetensors format");
  }
  std::set<std::string> shards;
  for (const Json& shard : Setting(ReadJsonObject(index), "weight_map", Json::object())) {
    const std::string name = shard.is_string() ? shard.get<std::string>() : "";
    if (!name.ends_with(".safetensors") || name.find('/') != std::string::npos) {
      throw Error(Fault::kInvalid, index.string(), " lists ", shard.dump(),
                  ", which is not a safetensors file in the same folder");
    }
    shards.insert(name);
  }
  return {shards.begin(), shards.end()};
}

std::unique_ptr<Weights> OpenCheckpoint(const fs::path& folder) {
  const Config config = ReadConfig(folder);
  constexpr std::string_view kBodyPrefix = "transformer.";
  std::map<std::string, StoredTensor> stored;
  for (const std::string& file : WeightFiles(folder)) {
    for (auto& [name, tensor] : ListSafetensors(folder / file)) {
      stored[name.substr(name.starts_with(kBodyPrefix) ? kBodyPrefix.size() : 0)] =
          std::move(tensor);
    }
  }
  // Safetensors keeps one of two tied tensors, and either may be the one.
  if (config.tied_head && stored.contains(kUntiedHead))
    stored.try_emplace(kTokenEmbedding, stored.at(kUntiedHead));
  const auto mismatch = [&](const auto&... parts) {
    return Error(Fault::kInvalid, "the checkpoint in ", folder.string(), " does not match its ",
                 kConfigFile, ": ", parts..., "; use the config and weights of one model");
  };
  for (const auto& [name, dims] : TensorsOf(config)) {
    const auto found = stored.find(name);
    if (found == stored.end()) throw mismatch("it has no tensor '", name, "'");
    if (found->second.dims != dims) {
      throw mismatch("'", name, "' is ", DimsText(found->second.dims), ", not ", DimsText(dims));
    }
    CheckReadable(found->second);
  }
  if (stored.contains(LayerPrefix(config.shape.layers) + "ln_1.weight")) {
    throw mismatch("it has more than n_layer (", config.shape.layers, ") layers");
  }
  return std::make_unique<Checkpoint>(config, std::move(stored));
}

}  // namespace ridgeline
