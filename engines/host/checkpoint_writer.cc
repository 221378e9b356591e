#include "engines/host/checkpoint_writer.h"

#include <cstring>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "common/system/disk_room.h"
#include "model/checkpoint.h"
#include "model/error.h"
#include "model/families/family.h"

namespace ridgeline {
namespace {

nlohmann::json ConfigOfGpt2(const Architecture& model) {
  return {{"n_layer", model.layers},
          {"n_embd", model.width},
          {"n_head", model.heads},
          {"n_inner", model.mlp_width},
          {"n_positions", model.context}};
}

// Each family reads those of the keys that it has.
nlohmann::json ConfigOfDecoder(const Architecture& model) {
  nlohmann::json config = {{"num_hidden_layers", model.layers},
                           {"hidden_size", model.width},
                           {"intermediate_size", model.mlp_width},
                           {"num_attention_heads", model.heads},
                           {"num_key_value_heads", model.kv_heads()},
                           {"head_dim", model.head_width},
                           {"max_position_embeddings", model.context},
                           {"rms_norm_eps", model.norm_epsilon},
                           {"rope_theta", model.rope_theta}};
  if (model.rope_original_context > 0) {
    config["rope_scaling"] = {{"rope_type", "llama3"},
                              {"factor", model.rope_factor},
                              {"low_freq_factor", model.rope_low_turns},
                              {"high_freq_factor", model.rope_high_turns},
                              {"original_max_position_embeddings", model.rope_original_context}};
  }
  if (model.experts > 0) {
    config.update({{"num_local_experts", model.experts},
                   {"num_experts_per_tok", model.active_experts},
                   {"moe_intermediate_size", model.expert_width},
                   {"norm_topk_prob", model.renormalizes},
                   {"attention_multiplier", model.ScoreScale()}});
  }
  return config;
}

void WriteConfig(const Architecture& model, const std::filesystem::path& folder) {
  nlohmann::json config = model.rotates() ? ConfigOfDecoder(model) : ConfigOfGpt2(model);
  config.update({{"model_type", model.family},
                 {"vocab_size", model.vocab},
                 {"tie_word_embeddings", model.tied_head},
                 {"bos_token_id", 0},
                 {"eos_token_id", 0}});
  std::ofstream(folder / kConfigFile) << config.dump(2) << "\n";
  Architecture read = ReadExactConfig(folder);
  if (read.ScoreScale() == model.ScoreScale()) read.attention_scale = model.attention_scale;
  if (read != model) {
    throw Error(Fault::kUnsupported, "a ", kConfigFile,
                " cannot describe this shape of the family ", model.family, "; name a checkpoint");
  }
}

// One tensor of the file, which may hold several of the model's.
struct StoredParts {
  std::vector<std::pair<TensorId, Placement>> parts;

  const std::vector<int64_t>& dims() const { return parts.front().second.dims; }
  int64_t numbers() const {
    return std::reduce(dims().begin(), dims().end(), int64_t{1}, std::multiplies());
  }

  std::vector<float> Read(const TensorSource& weights) const {
    std::vector<float> stored(numbers());
    for (const auto& [id, place] : parts) {
      const int64_t columns = SizeOf(weights.architecture(), id).columns;
      const std::vector<float> values = ReadFloats(weights, {id});
      for (int64_t i = 0; i < std::ssize(values); ++i)
        stored[place.IndexOf(i / columns, i % columns, columns)] = values[i];
    }
    return stored;
  }
};

}  // namespace

void WriteCheckpoint(const TensorSource& weights, const std::filesystem::path& folder) {
  const Architecture& model = weights.architecture();
  if (const absl::Status room = CheckRoomFor(4 * Parameters(model), folder); !room.ok())
    throw Error(Fault::kInvalid, "cannot write a checkpoint: ", room.message());
  WriteConfig(model, folder);
  std::map<std::string, StoredParts> tensors;
  ForEachTensor(model, [&](const TensorId& id) {
    const Placement place = FamilyNamed(model.family).place(model, id).front();
    const char* const body = model.rotates() ? "model." : "transformer.";
    tensors[(id.part == Part::kHead ? "" : body) + place.name].parts.emplace_back(id, place);
  });

  nlohmann::json header = {{"__metadata__", {{"format", "pt"}}}};
  int64_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    const int64_t start = std::exchange(end, end + 4 * tensor.numbers());
    header[name] = {{"dtype", "F32"}, {"shape", tensor.dims()}, {"data_offsets", {start, end}}};
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  std::ofstream file(folder / kWeightsFile, std::ios::binary);
  file.write(reinterpret_cast<const char*>(&length), sizeof length) << text;
  for (const auto& [name, tensor] : tensors)
    file.write(reinterpret_cast<const char*>(tensor.Read(weights).data()), 4 * tensor.numbers());
  if (!file.flush())
    throw Error(Fault::kInvalid, "cannot write in ", folder.string(), ": ", std::strerror(errno),
                "; free some space there");
}

}  // namespace ridgeline
