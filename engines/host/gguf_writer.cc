#include "engines/host/gguf_writer.h"

#include <ggml-cpp.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>

#include "measure/formats.h"
#include "model/error.h"
#include "model/gguf_tensors.h"
#include "model/rotary.h"

namespace ridgeline {
namespace {

struct FileType {
  uint32_t number;
  Encoding matrices;  // Unless it has a recipe.
};

FileType FileTypeOf(Precision precision) {
  using enum Precision;
  static const std::map<Precision, FileType> types = {{kFp32, {0, Encoding::kF32}},
                                                      {kFp16, {1, Encoding::kF16}},
                                                      {kBf16, {32, Encoding::kBf16}},
                                                      {kQ8_0, {7, {}}},
                                                      {kQ4_0, {2, {}}},
                                                      {kQ4KM, {15, {}}}};
  if (types.contains(precision)) return types.at(precision);
  throw Error(Fault::kUnsupported, "GGUF has no ", Name(precision));
}

bool ScalesSomeFrequencies(const Architecture& model) {
  return model.rope_original_context > 0 || !model.rope_divisors.empty();
}

// llama.cpp would run these as another model, and 16 positions need not show it.
void RefuseWhatLlamaIgnores(const Architecture& model) {
  const auto refuse = [](const char* what) {
    throw Error(Fault::kUnsupported, "llama.cpp would not run this model's ", what,
                " from a GGUF file");
  };
  if (!model.windowed_layers.empty() && model.window < model.context) refuse("sliding window");
  if (model.experts > 0 && (!model.renormalizes || !model.dense_layers.empty()))
    refuse("mixture of experts");
  if (ScalesSomeFrequencies(model) && !FamilyNamed(model.family).in_gguf.rotates_neighbours)
    refuse("scaled positions");
}

class GgufWriter {
 public:
  GgufWriter(const TensorSource& weights, Precision precision)
      : weights_(weights),
        model_(weights.architecture()),
        precision_(precision),
        prefix_(Concat(FamilyNamed(model_.family).gguf_name(), ".")) {}

  void Write(const std::filesystem::path& path) {
    RefuseWhatLlamaIgnores(model_);
    AddSizes();
    AddTraits();
    AddVocabulary();
    std::map<std::string, std::map<int64_t, TensorId>> parts;  // By the name, and the first row.
    ForEachTensor(model_, [&](const TensorId& id) {
      const Placement place = PlaceInGguf(model_, id);
      if (parts[place.name].empty()) Declare(place.name, place.dims, EncodingFor(id));
      parts[place.name][place.first_row] = id;
    });
    const std::vector<float> divisors = FrequencyDivisors();
    if (!divisors.empty()) Declare(kDivisors, {std::ssize(divisors)}, Encoding::kF32);

    std::vector<std::byte> head(gguf_get_meta_size(gguf_.get()));
    gguf_get_meta_data(gguf_.get(), head.data());
    file_.open(path, std::ios::binary);
    Put(head);
    for (int64_t index = 0; index < gguf_get_n_tensors(gguf_.get()); ++index) {
      const std::string name = gguf_get_tensor_name(gguf_.get(), index);
      if (name == kDivisors) Put(std::as_bytes(std::span(divisors)));
      for (const auto& [first_row, id] : parts[name]) PutRows(id);
      const size_t alignment = gguf_get_alignment(gguf_.get());
      Put(std::vector<std::byte>(
          (alignment - gguf_get_tensor_size(gguf_.get(), index) % alignment) % alignment));
    }
    if (!file_.flush())
      throw Error(Fault::kInvalid, "cannot write ", path.string(), ": ", std::strerror(errno),
                  "; free some space there");
  }

 private:
  static constexpr const char* kDivisors = "rope_freqs.weight";

  void Count(const char* key, int64_t value) {
    gguf_set_val_u32(gguf_.get(), (prefix_ + key).c_str(), static_cast<uint32_t>(value));
  }
  void Real(const char* key, double value) {
    gguf_set_val_f32(gguf_.get(), (prefix_ + key).c_str(), static_cast<float>(value));
  }
  void Text(const std::string& key, const std::string& value) {
    gguf_set_val_str(gguf_.get(), key.c_str(), value.c_str());
  }

  void AddSizes() {
    Text("general.architecture", prefix_.substr(0, prefix_.size() - 1));
    gguf_set_val_u32(gguf_.get(), "general.file_type", FileTypeOf(precision_).number);
    Count("block_count", model_.layers);
    Count("embedding_length", model_.width);
    Count("feed_forward_length", model_.mlp_width);
    Count("context_length", model_.context);
    Count("vocab_size", model_.vocab);
    Count("attention.head_count", model_.heads);
    Count("attention.head_count_kv", model_.kv_heads());
    Count("attention.key_length", model_.head_width);
    Count("attention.value_length", model_.head_width);
  }

  void AddTraits() {
    Real(model_.norm == NormKind::kRms ? "attention.layer_norm_rms_epsilon"
                                       : "attention.layer_norm_epsilon",
         model_.norm_epsilon);
    if (!model_.rotates()) return;
    Real("rope.freq_base", model_.rope_theta);
    if (!ScalesSomeFrequencies(model_) && model_.rope_factor != 1) {
      Text(prefix_ + "rope.scaling.type", "linear");
      Real("rope.scaling.factor", model_.rope_factor);
    }
    Real("logit_scale", 1 / model_.logit_scale);
    if (model_.embedding_scale != 1) Real("embedding_scale", model_.embedding_scale);
    if (model_.residual_scale != 1) Real("residual_scale", model_.residual_scale);
    if (model_.attention_scale != 0) Real("attention.scale", model_.attention_scale);
    if (model_.experts == 0) return;
    Count("expert_count", model_.experts);
    Count("expert_used_count", model_.active_experts);
    Count("expert_feed_forward_length", model_.expert_width);
  }

  void AddVocabulary() {
    std::vector<std::string> tokens(model_.vocab);
    std::vector<const char*> texts;
    texts.reserve(tokens.size());
    for (std::string& token : tokens)
      texts.push_back((token = "t" + std::to_string(texts.size())).c_str());
    Text("tokenizer.ggml.model", "llama");
    gguf_set_arr_str(gguf_.get(), "tokenizer.ggml.tokens", texts.data(), texts.size());
    gguf_set_val_bool(gguf_.get(), "tokenizer.ggml.add_bos_token", false);
  }

  std::vector<float> FrequencyDivisors() const {
    if (!ScalesSomeFrequencies(model_)) return {};
    const Architecture unscaled{.head_width = model_.head_width, .rope_theta = model_.rope_theta};
    std::vector<float> divisors(model_.head_width / 2);
    for (int64_t pair = 0; pair < std::ssize(divisors); ++pair)
      divisors[pair] = FrequencyOf(unscaled, pair) / FrequencyOf(model_, pair);
    return divisors;
  }

  Encoding EncodingFor(const TensorId& id) const {
    if (!SizeOf(model_, id).is_matrix || id.part == Part::kRouter ||
        id.part == Part::kPositionEmbedding)
      return Encoding::kF32;
    return RecipeOf(precision_) ? weights_.EncodingOf(id) : FileTypeOf(precision_).matrices;
  }

  void Declare(const std::string& name, std::vector<int64_t> dims, Encoding encoding) {
    std::ranges::reverse(dims);
    const ggml_context_ptr context(
        ggml_init({.mem_size = ggml_tensor_overhead(), .no_alloc = true}));
    ggml_tensor* const tensor = ggml_new_tensor(context.get(), static_cast<ggml_type>(encoding),
                                                static_cast<int>(dims.size()), dims.data());
    gguf_add_tensor(gguf_.get(), ggml_set_name(tensor, name.c_str()));
  }

  std::vector<std::byte> Encoded(const TensorId& id, int64_t first_row, int64_t rows) const {
    const Encoding encoding = EncodingFor(id);
    if (weights_.EncodingOf(id) == encoding) return weights_.Read(id, first_row, rows).bytes;
    const std::vector<float> values = ReadFloats(weights_, id, first_row, rows);
    std::vector<std::byte> bytes(EncodedBytes(encoding, std::ssize(values)));
    ggml_quantize_chunk(static_cast<ggml_type>(encoding), values.data(), bytes.data(), 0, 1,
                        std::ssize(values), nullptr);
    return bytes;
  }

  void PutRows(const TensorId& id) {
    const TensorSize size = SizeOf(model_, id);
    const int64_t row_bytes = EncodedBytes(EncodingFor(id), size.columns);
    const int64_t at_once =
        std::max<int64_t>((1 << 22) / size.columns / model_.head_width, 1) * model_.head_width;
    for (int64_t first = 0; first < size.rows; first += at_once) {
      const int64_t rows = std::min(at_once, size.rows - first);
      const std::vector<std::byte> ours = Encoded(id, first, rows);
      std::vector<std::byte> theirs(ours.size());
      for (int64_t row = 0; row < rows; ++row)
        std::copy_n(&ours[row * row_bytes], row_bytes,
                    &theirs[RowInGguf(model_, id, row) * row_bytes]);
      Put(theirs);
    }
  }

  void Put(std::span<const std::byte> bytes) {
    file_.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  }

  const TensorSource& weights_;
  const Architecture& model_;
  Precision precision_;
  std::string prefix_;
  gguf_context_ptr gguf_{gguf_init_empty()};
  std::ofstream file_;
};

}  // namespace

void WriteGguf(const TensorSource& weights, Precision precision,
               const std::filesystem::path& file) {
  GgufWriter(weights, precision).Write(file);
}

}  // namespace ridgeline
