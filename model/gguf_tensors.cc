#include "model/gguf_tensors.h"

#include <algorithm>
#include <set>

#include "model/gguf_config.h"
#include "model/recipes.h"

namespace ridgeline {

Placement PlaceInGguf(const Architecture& model, const TensorId& id) {
  using enum Part;
  static const std::map<Part, std::string> names = {{kTokenEmbedding, "token_embd"},
                                                    {kPositionEmbedding, "position_embd"},
                                                    {kFinalNorm, "output_norm"},
                                                    {kHead, "output"},
                                                    {kAttentionNorm, "attn_norm"},
                                                    {kQuery, "attn_q"},
                                                    {kKey, "attn_k"},
                                                    {kValue, "attn_v"},
                                                    {kQueryNorm, "attn_q_norm"},
                                                    {kKeyNorm, "attn_k_norm"},
                                                    {kAttentionOutput, "attn_output"},
                                                    {kMlpNorm, "ffn_norm"},
                                                    {kRouter, "ffn_gate_inp"},
                                                    {kGate, "ffn_gate"},
                                                    {kUp, "ffn_up"},
                                                    {kDown, "ffn_down"}};
  const TensorSize size = SizeOf(model, id);
  const bool fused = model.transposed_matrices && id.part >= kQuery && id.part <= kValue;
  const bool stacked = id.expert != kNoExpert;
  Placement place{Concat(id.part >= kAttentionNorm ? Concat("blk.", id.layer, ".") : "",
                         fused ? "attn_qkv" : names.at(id.part), stacked ? "_exps" : "",
                         id.is_bias ? ".bias" : ".weight"),
                  {fused ? model.qkv_width() : size.rows}};
  if (size.is_matrix) place.dims.push_back(size.columns);
  if (fused && id.part != kQuery)
    place.first_row = model.attention_width() + (id.part == kValue ? model.kv_width() : 0);
  if (stacked) {
    place.dims.insert(place.dims.begin(), model.experts);
    place.first_row = id.expert * size.rows;
  }
  return place;
}

static bool IsReordered(const Architecture& model, const TensorId& id) {
  return (id.part == Part::kQuery || id.part == Part::kKey) &&
         FamilyNamed(model.family).in_gguf.rotates_neighbours;
}

int64_t RowInGguf(const Architecture& model, const TensorId& id, int64_t row) {
  if (!IsReordered(model, id)) return row;
  const int64_t half = model.head_width / 2;
  const int64_t within = row % model.head_width;
  return row - within + within % half * 2 + within / half;
}

namespace {

class GgufTensors : public TensorSource {
 public:
  GgufTensors(std::filesystem::path file, Gguf gguf) : file_(std::move(file)) {
    Config config = ReadGgufConfig(file_, gguf);
    if (config.unimplemented) throw Error(Fault::kInvalid, *config.unimplemented);
    model_ = std::move(config.architecture);
    stored_ = std::move(gguf.tensors);
    std::set<std::string> used = {"rope_freqs.weight"};
    ForEachTensor(model_, [&](const TensorId& id) {
      ridgeline::EncodingOf(TensorOf(id));
      used.insert(TensorOf(id).name);
    });
    for (const auto& [name, tensor] : stored_) {
      if (!used.contains(name)) Inconsistent("Ridgeline has no use for its tensor '", name, "'");
    }
    precision_ = PrecisionOf(gguf.metadata["general.file_type"]);
  }

  const Architecture& architecture() const override { return model_; }
  std::string precision() const override { return precision_; }
  Encoding EncodingOf(const TensorId& id) const override {
    return ridgeline::EncodingOf(TensorOf(id));
  }

  EncodedRows Read(const TensorId& id, int64_t first_row, int64_t rows) const override {
    const bool reordered = IsReordered(model_, id);
    const int64_t head = reordered ? model_.head_width : 1;
    const int64_t begin = first_row / head * head;
    const int64_t end = (first_row + rows + head - 1) / head * head;
    const int64_t columns = SizeOf(model_, id).columns;
    EncodedRows read{
        EncodingOf(id),
        ReadNumbers(TensorOf(id), (PlaceInGguf(model_, id).first_row + begin) * columns,
                    (end - begin) * columns)};
    if (!reordered) return read;

    const int64_t row_bytes = EncodedBytes(read.encoding, columns);
    std::vector<std::byte> in_halves(rows * row_bytes);
    for (int64_t row = first_row; row < first_row + rows; ++row) {
      std::copy_n(&read.bytes[(RowInGguf(model_, id, row) - begin) * row_bytes], row_bytes,
                  &in_halves[(row - first_row) * row_bytes]);
    }
    return {read.encoding, std::move(in_halves)};
  }

 private:
  template <typename... Parts>
  [[noreturn]] void Inconsistent(const Parts&... parts) const {
    throw Error(Fault::kInvalid, file_.string(), " does not match its own header: ", parts...,
                "; convert or download the model again");
  }

  const StoredTensor& TensorOf(const TensorId& id) const {
    const Placement place = PlaceInGguf(model_, id);
    const auto found = stored_.find(place.name);
    if (found == stored_.end()) Inconsistent("it has no tensor '", place.name, "'");
    if (found->second.dims != place.dims) {
      Inconsistent("'", place.name, "' is ", nlohmann::json(found->second.dims).dump(), ", not ",
                   nlohmann::json(place.dims).dump());
    }
    return found->second;
  }

  // The header's word for it, if most of the MLPs bear that out.
  std::string PrecisionOf(const nlohmann::json& file_type) const {
    const auto up = [&](int64_t layer) {
      return TensorId{Part::kUp, layer, model_.HasExperts(layer) ? 0 : kNoExpert};
    };
    const auto in = [&](Recipe recipe) { return EncodingIn(recipe, model_, up(0)); };
    const std::vector<std::tuple<int, const char*, Encoding>> known = {
        {0, "fp32", Encoding::kF32},    {1, "fp16", Encoding::kF16},
        {32, "bf16", Encoding::kBf16},  {7, "q8_0", in(Recipe::kQ8_0)},
        {2, "q4_0", in(Recipe::kQ4_0)}, {15, "q4_k_m", in(Recipe::kQ4KM)}};
    for (const auto& [number, name, encoding] : known) {
      int64_t agreeing = 0;
      for (int64_t layer = 0; layer < model_.layers; ++layer)
        agreeing += EncodingOf(up(layer)) == encoding ? 1 : 0;
      if (file_type == number && 2 * agreeing >= model_.layers) return name;
    }
    return "";
  }

  std::filesystem::path file_;
  Architecture model_;
  std::map<std::string, StoredTensor> stored_;
  std::string precision_;
};

}  // namespace

std::unique_ptr<TensorSource> OpenGguf(const std::filesystem::path& file) {
  return std::make_unique<GgufTensors>(file, ReadGguf(file));
}

}  // namespace ridgeline
