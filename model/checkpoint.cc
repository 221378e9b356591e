#include "model/checkpoint.h"

#include <cstring>
#include <set>
#include <utility>

#include "model/error.h"
#include "model/families/family.h"
#include "model/formats/gguf_names.h"
#include "model/formats/json_file.h"
#include "model/formats/safetensors.h"
#include "model/gguf_config.h"
#include "model/gguf_tensors.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

using StoredTensors = std::map<std::string, StoredTensor>;

std::string DimsText(const std::vector<int64_t>& dims) { return Json(dims).dump(); }

class Checkpoint : public TensorSource {
 public:
  Checkpoint(fs::path folder, Architecture model, StoredTensors stored)
      : folder_(std::move(folder)),
        model_(std::move(model)),
        family_(FamilyNamed(model_.family)),
        stored_(std::move(stored)) {
    SettleHead();
    ForEachTensor(model_, [this](const TensorId& id) { Checkpoint::EncodingOf(id); });
    if (Has({Part::kAttentionNorm, model_.layers}))
      Mismatch("it has more than ", model_.layers, " layers");
  }

  const Architecture& architecture() const override { return model_; }

  Encoding EncodingOf(const TensorId& id) const override {
    const StoredTensor& tensor = stored_.at(PlaceOf(id).name);
    const Encoding encoding = ridgeline::EncodingOf(tensor);
    if (FormatOf(encoding).quantized()) Mismatch("'", tensor.name, "' is ", tensor.dtype);
    return encoding;
  }

  EncodedRows Read(const TensorId& id, int64_t first_row, int64_t rows) const override {
    const Placement place = PlaceOf(id);
    const StoredTensor& tensor = stored_.at(place.name);
    const int64_t columns = SizeOf(model_, id).columns;
    const int64_t first = place.IndexOf(first_row, 0, columns);
    const int64_t last = place.IndexOf(first_row + rows - 1, columns - 1, columns);
    EncodedRows read{Checkpoint::EncodingOf(id), ReadNumbers(tensor, first, last + 1 - first)};
    if (!place.transposed) return read;
    const int64_t size = EncodedBytes(read.encoding, 1);
    std::vector<std::byte> turned(rows * columns * size);
    constexpr int64_t kRowsAtOnce = 16;  // They share a cache line.
    for (int64_t block = 0; block < rows; block += kRowsAtOnce) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = block; row < std::min(block + kRowsAtOnce, rows); ++row) {
          std::memcpy(&turned[(row * columns + column) * size],
                      &read.bytes[(column * place.dims.back() + row) * size], size);
        }
      }
    }
    return {read.encoding, std::move(turned)};
  }

 private:
  template <typename... Parts>
  [[noreturn]] void Mismatch(const Parts&... parts) const {
    throw Error(Fault::kInvalid, "the checkpoint in ", folder_.string(), " does not match its ",
                kConfigFile, ": ", parts..., "; use the config and weights of one model");
  }

  std::string UsualName(const TensorId& id) const { return family_.place(model_, id).front().name; }
  bool Has(const TensorId& id) const { return stored_.contains(UsualName(id)); }

  Placement PlaceOf(const TensorId& id) const {
    for (Placement& place : family_.place(model_, id)) {
      const auto found = stored_.find(place.name);
      if (found == stored_.end()) continue;
      if (found->second.dims == place.dims) return std::move(place);
      Mismatch("'", place.name, "' is ", DimsText(found->second.dims), ", not ",
               DimsText(place.dims));
    }
    Mismatch("it has no tensor '", UsualName(id), "'");
  }

  // A file may keep either of two tied tensors, or both. As in Transformers, unlike ones untie.
  void SettleHead() {
    constexpr int64_t kRowsAtOnce = 1024;
    const TensorId head{Part::kHead};
    const TensorId embedding{Part::kTokenEmbedding};
    if (!model_.tied_head || !Has(head)) return;
    if (stored_.try_emplace(UsualName(embedding), stored_.at(UsualName(head))).second) return;
    for (int64_t first = 0; first < model_.vocab && model_.tied_head; first += kRowsAtOnce) {
      const int64_t rows = std::min(kRowsAtOnce, model_.vocab - first);
      model_.tied_head =
          ReadFloats(*this, head, first, rows) == ReadFloats(*this, embedding, first, rows);
    }
  }

  fs::path folder_;
  Architecture model_;
  const Family& family_;
  StoredTensors stored_;
};

}  // namespace

Config ReadConfig(const fs::path& checkpoint) {
  if (IsGguf(checkpoint)) return ReadGgufConfig(checkpoint, ReadGguf(checkpoint));
  std::error_code unlisted;
  for (const fs::path& entry : fs::directory_iterator(checkpoint, unlisted)) {
    if (!IsGguf(entry) || fs::exists(checkpoint / kConfigFile)) continue;
    throw Error(Fault::kInvalid, checkpoint.string(), " has no ", kConfigFile,
                "; name a GGUF file itself, such as ", entry.filename().string());
  }
  ConfigFile file(fs::is_regular_file(checkpoint) ? checkpoint : checkpoint / kConfigFile);
  const std::string type = file.Word("model_type", kGpt2Family);
  const auto family = std::ranges::find(Families(), type, &Family::name);
  if (family == Families().end()) {
    std::string names;
    for (const std::string_view name : FamilyNames())
      names += Concat(names.empty() ? "" : ", ", name);
    file.Refuse("model_type", "Ridgeline runs " + names);
  }
  Architecture model = family->traits;
  family->read_config(file, model);
  if (const auto problem = ProblemWith(model))
    throw Error(Fault::kInvalid, (checkpoint / kConfigFile).string(),
                " is of no model: ", *problem);
  file.Lacks("quantization_config");
  file.Lacks("auto_map/AutoModelForCausalLM");  // Its own code may compute anything.
  return {std::move(model), file.unimplemented()};
}

Architecture ReadExactConfig(const fs::path& checkpoint) {
  Config config = ReadConfig(checkpoint);
  if (config.unimplemented) throw Error(Fault::kInvalid, *config.unimplemented);
  return std::move(config.architecture);
}

std::vector<fs::path> WeightFiles(const fs::path& checkpoint) {
  if (IsGguf(checkpoint)) return GgufParts(checkpoint);
  const fs::path& folder = checkpoint;
  if (fs::exists(folder / kWeightsFile)) return {folder / kWeightsFile};
  const fs::path index = folder / kShardIndexFile;
  if (!fs::exists(index)) {
    const bool pickled = fs::exists(folder / "pytorch_model.bin");
    throw Error(Fault::kInvalid, folder.string(), " has no ", kWeightsFile,
                pickled ? ", and pytorch_model.bin is a pickle, which is never loaded" : "",
                "; save the model there in the safetensors format");
  }
  std::set<fs::path> shards;
  for (const Json& shard : ReadJsonObject(index).value("weight_map", Json::object())) {
    const std::string name = shard.is_string() ? shard.get<std::string>() : "";
    if (!name.ends_with(".safetensors") || name.find('/') != std::string::npos) {
      throw Error(Fault::kInvalid, index.string(), " lists ", shard.dump(),
                  ", which is not a safetensors file in the same folder");
    }
    shards.insert(folder / name);
  }
  return {shards.begin(), shards.end()};
}

std::unique_ptr<TensorSource> OpenCheckpoint(const fs::path& checkpoint) {
  if (IsGguf(checkpoint)) return OpenGguf(checkpoint);
  Architecture model = ReadExactConfig(checkpoint);
  StoredTensors stored;
  for (const fs::path& file : WeightFiles(checkpoint)) {
    for (auto& [name, tensor] : ListSafetensors(file)) {
      const bool in_body = name.starts_with("transformer.") || name.starts_with("model.");
      stored[name.substr(in_body ? name.find('.') + 1 : 0)] = std::move(tensor);
    }
  }
  return std::make_unique<Checkpoint>(checkpoint, std::move(model), std::move(stored));
}

}  // namespace ridgeline
