#include <algorithm>
#include <charconv>
#include <ranges>

#include "model/headers/header_keys.h"
#include "model/headers/inventory.h"
#include "model/model_label.h"

namespace ridgeline {
namespace {

// By the last part of a module's name.
constexpr std::pair<Operator, std::string_view> kModules[] = {
    {Operator::kQkv,
     " q_proj k_proj v_proj g_proj qkv_proj query_key_value c_attn q_a_proj q_b_proj "
     "kv_a_proj_with_mqa "
     "kv_b_proj in_proj in_proj_qkv in_proj_z in_proj_a in_proj_b in_proj_qkvz in_proj_ba x_proj "
     "dt_proj "},
    {Operator::kAttentionOutput, " o_proj out_proj dense "},
    {Operator::kRecurrence, " conv1d conv "},
    {Operator::kMlpUp,
     " gate_proj up_proj gate_up_proj w1 w3 c_fc fc1 dense_h_to_4h input_linear fc1_latent_proj "
     "per_layer_input_gate per_layer_model_projection "},
    {Operator::kMlpDown,
     " down_proj w2 c_proj fc2 dense_4h_to_h output_linear fc2_latent_proj per_layer_projection "},
    {Operator::kRouter, " gate router shared_expert_gate "},
    {Operator::kHead, " lm_head embed_out "}};
constexpr std::string_view kTokenTables = " embed_tokens embeddings embedding embed_in wte ";
constexpr std::string_view kOtherTables = " embed_tokens_per_layer embed_positions wpe ";
// What goes with a packed matrix, and holds no weights.
constexpr std::string_view kScales =
    " scales biases qzeros g_idx weight_scale weight_scale_inv weight_scale_2 weight_shape "
    "weight_g_idx weight_zero_point "
    "weight_global_scale input_scale input_global_scale activation_scale k_scale v_scale ";
constexpr std::string_view kTowers =
    " mtp visual vision_tower vision_model audio_tower audio_model multi_modal_projector "
    "embed_vision embed_audio ";

// A tensor's name, taken apart.
struct NameParts {
  std::vector<std::string_view> words;
  std::optional<int64_t> layer;
  std::string_view module;
  std::string_view kind;  // Such as "weight", "qweight" or "bias".

  bool HasAny(std::string_view list) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return IsListed(list, word); });
  }
};

NameParts PartsOf(std::string_view name) {
  NameParts parts;
  for (const auto word : std::views::split(name, '.')) {
    int64_t index = 0;
    if (!parts.layer && !parts.words.empty() && IsListed(" layers h blocks ", parts.words.back()) &&
        std::from_chars(word.begin(), word.end(), index).ec == std::errc() && index >= 0)
      parts.layer = index;
    parts.words.emplace_back(word.begin(), word.end());
  }
  if (parts.words.size() < 2) return parts;
  parts.kind = parts.words.back();
  parts.module = parts.words[parts.words.size() - 2];
  if (parts.module != "experts") return parts;
  // Stacked experts are named as "experts.down_proj" or "experts.down_proj_blocks".
  const size_t end = std::min(parts.kind.find("_proj"), parts.kind.size()) + 5;
  parts.module = parts.kind.substr(0, end);
  parts.kind = end < parts.kind.size() ? parts.kind.substr(end + 1) : "weight";
  return parts;
}

class SafetensorsSurvey {
 public:
  SafetensorsSurvey(const nlohmann::json& config, const std::string& origin)
      : whole_(config, origin),
        keys_(whole_.At("text_config").is_object() ? whole_.At("text_config") : config, origin),
        origin_(origin) {}

  Inventory Take(const std::map<std::string, StoredTensor>& tensors) {
    found_.model = {.family = FamilyCalled(WordOf(whole_.At("model_type"))),
                    .basis = CostBasis::kHeader,
                    .precision = FamilyCalled(WordOf(PackingKey("quant_method"))),
                    .width = keys_.Needed({"hidden_size", "n_embd", "d_model"}),
                    .context = keys_.AnySize({"max_position_embeddings", "n_positions"})};
    for (const char* key : {"index_topk", "linear_attn_config", "is_encoder_decoder"}) {
      if (!keys_.At(key).is_null() && keys_.At(key) != false)
        throw UnknownKind(origin_, "a kind of layer with the key ", key);
    }
    const nlohmann::json& kinds = keys_.At("layers_block_type");
    found_.layers = keys_.At("num_hidden_layers").is_null() && kinds.is_array()
                        ? std::ssize(kinds)
                        : keys_.Needed({"num_hidden_layers", "n_layer"});
    if (found_.layers > kLargestShape.layers)
      keys_.Refuse("num_hidden_layers", "passes the limit of ", kLargestShape.layers);
    owning_ = found_.layers - keys_.Size("num_kv_shared_layers");
    for (const auto& [name, tensor] : tensors) Add(tensor);
    if (!token_table_) throw UnknownKind(origin_, "no table of tokens");
    if (!layers_.contains(found_.layers - 1))
      keys_.Refuse("num_hidden_layers", "counts layers that it has no tensors for");
    found_.model.vocab = static_cast<int64_t>(token_table_->weights) / found_.model.width;
    if (!layers_.contains(found_.layers)) found_.tied_head = token_table_;
    for (int64_t layer = 0; layer < found_.layers; ++layer) {
      if (layers_[layer].attention_output > 0) AddAttention(layer);
      if (layers_[layer].convolution_bytes > 0) AddRecurrence(layer);
    }
    return std::move(found_);
  }

 private:
  // What a layer's matrices tell of it. The first four are their weights over the model's width.
  struct LayerSizes {
    double keys = 0;
    double values = 0;
    double attention_output = 0;
    double mixer_output = 0;
    double convolution_bytes = 0;
    bool is_delta_net = false;
    bool is_short_convolution = false;
  };

  static std::string WordOf(const nlohmann::json& value) {
    return value.is_string() ? value.get<std::string>() : "";
  }

  const nlohmann::json& Packing() const {
    const nlohmann::json& usual = whole_.At("quantization_config");
    return usual.is_null() ? whole_.At("quantization") : usual;
  }
  nlohmann::json PackingKey(const char* key) const {
    return HeaderKeys(Packing(), origin_).At(key);
  }

  // How many weights each stored number holds.
  double PackedInto(const StoredTensor& tensor, std::string_view kind) const {
    if (tensor.dtype == "U8") return 2;  // MXFP4, NVFP4 and bitsandbytes.
    if (tensor.dtype != "I32" && tensor.dtype != "U32") return 1;
    int64_t bits = HeaderKeys(Packing(), origin_).AnySize({"bits", "w_bit"});
    for (const nlohmann::json& group : PackingKey("config_groups")) {
      const int64_t own =
          HeaderKeys(HeaderKeys(group, origin_).At("weights"), origin_).Size("num_bits");
      if (bits > 0 && own != bits)
        throw UnknownKind(origin_, "matrices that are packed in unlike widths");
      bits = own;
    }
    if (bits < 1 || bits > 8)
      throw UnknownKind(origin_, "a packed '", kind, "' of a width that its config does not give");
    return 32.0 / bits;
  }

  void Add(const StoredTensor& tensor) {
    using enum ListedTensor::Role;
    const NameParts name = PartsOf(tensor.name);
    double numbers = 1;
    for (const int64_t dim : tensor.dims) numbers *= static_cast<double>(dim);
    const double bytes = tensor.bytes;
    if (std::ranges::any_of(tensor.dims, [](int64_t dim) { return dim < 0; }) ||
        !(numbers <= 8 * bytes && bytes <= 8 * numbers))
      throw Error(Fault::kInvalid, origin_, " is damaged: the ", tensor.bytes, " bytes of '",
                  tensor.name.substr(0, 200), "' do not fit its shape; download or copy it again");
    ListedTensor& listed = found_.tensors.emplace_back(ListedTensor{
        .name = tensor.name, .layer = name.layer.value_or(0), .weights = numbers, .bytes = bytes});
    const bool is_scale = IsListed(kScales, name.kind);
    const bool is_buffer = IsListed(" inv_freq masked_bias ", name.kind) ||
                           (name.kind == "bias" && tensor.dims.size() == 4);
    const bool is_matrix = tensor.dims.size() > 1 &&
                           IsListed(" weight qweight weight_packed blocks ", name.kind) &&
                           name.module.find("norm") == std::string_view::npos;
    listed.weights *= is_scale || is_buffer ? 0 : is_matrix ? PackedInto(tensor, name.kind) : 1;
    if (is_buffer || name.HasAny(kTowers) || listed.layer >= found_.layers) {
      listed.role = kResting;
      return;
    }
    const bool is_routed = name.HasAny(" experts switch_mlp ") ||
                           (tensor.dims.size() == 3 && name.module.ends_with("put_linear"));
    if (is_routed) CountExperts(listed);
    if (is_matrix)
      listed.row = name.kind == "weight" && listed.weights == numbers ? tensor.dims.back()
                                                                      : found_.model.width;
    if (is_matrix && found_.model.precision.empty() && name.layer && !is_routed &&
        name.module.ends_with("proj"))
      found_.model.precision = tensor.dtype == "F32"    ? "fp32"
                               : tensor.dtype == "F16"  ? "fp16"
                               : tensor.dtype == "BF16" ? "bf16"
                                                        : "";
    if (is_matrix || is_scale) AddMatrix(name, is_scale, listed);
  }

  void AddMatrix(const NameParts& name, bool is_scale, ListedTensor& listed) {
    using enum ListedTensor::Role;
    if (IsListed(kTokenTables, name.module) || IsListed(kOtherTables, name.module)) {
      listed.role = kTable;
      if (IsListed(kOtherTables, name.module)) return;
      if (!token_table_) token_table_ = {"", kMatrix, Operator::kHead, found_.layers};
      if (!is_scale)
        token_table_ = {listed.name,   kMatrix,        Operator::kHead,
                        found_.layers, listed.weights, token_table_->bytes,
                        listed.row};
      token_table_->bytes += listed.bytes;
      return;
    }
    const std::string_view module = name.HasAny(" router ") ? "router"
                                    : name.module == "c_proj" && name.HasAny(" attn ")
                                        ? "o_proj"
                                        : name.module;
    const auto* const known = std::ranges::find_if(
        kModules, [&](const auto& kind) { return IsListed(kind.second, module); });
    if (known == std::end(kModules) && is_scale) return;
    if (known == std::end(kModules))
      throw UnknownKind(origin_, "a kind of layer with the tensor '", listed.name.substr(0, 200),
                        "'");
    listed.role =
        listed.layer >= owning_ && IsListed(" k_proj v_proj ", module) ? kSkipped : kMatrix;
    if (listed.op != Operator::kExperts) listed.op = known->first;
    if (listed.op == Operator::kHead) listed.layer = found_.layers;

    LayerSizes& layer = layers_[listed.layer];
    const double across = listed.weights / found_.model.width;
    const bool is_recurrent =
        name.HasAny(" linear_attn mamba conv ") || (name.HasAny(" mixer ") && module != "o_proj");
    if (module == "k_proj") layer.keys += across;
    if (module == "v_proj") layer.values += across;
    if (listed.op == Operator::kAttentionOutput)
      (is_recurrent ? layer.mixer_output : layer.attention_output) += across;
    if (listed.op == Operator::kRecurrence) layer.convolution_bytes += listed.bytes;
    layer.is_delta_net = layer.is_delta_net || name.HasAny(" linear_attn ");
    layer.is_short_convolution = layer.is_short_convolution || module == "conv";
  }

  void CountExperts(ListedTensor& routed) {
    routed.op = Operator::kExperts;
    Ledger& model = found_.model;
    model.experts = keys_.Needed({"num_experts", "num_local_experts", "n_routed_experts"});
    model.active_experts =
        keys_.Needed({"num_experts_per_tok", "top_k_experts", "experts_per_token"});
    if (model.active_experts > model.experts)
      keys_.Refuse("num_experts_per_tok", "passes the count of experts");
  }

  // 0 for none.
  int64_t WindowOf(int64_t layer) const {
    const int64_t window =
        keys_.Size("use_sliding_window", 1) > 0 ? keys_.Size("sliding_window") : 0;
    if (const nlohmann::json& kinds = keys_.At("layer_types"); kinds.is_array()) {
      const std::string kind = layer < std::ssize(kinds) ? WordOf(kinds[layer]) : "";
      if (!IsListed(" sliding_attention full_attention attention hybrid ", kind))
        throw UnknownKind(origin_, "attention of the type '", kind.substr(0, 100), "'");
      return kind == "sliding_attention" ? window : 0;
    }
    if (!keys_.At("attention_chunk_size").is_null())
      throw UnknownKind(origin_, "attention in chunks");
    const std::string& family = found_.model.family;
    const int64_t period =
        keys_.Size("sliding_window_pattern", family.starts_with("gemma3")           ? 6
                                             : IsListed(" gemma2 gpt_oss ", family) ? 2
                                                                                    : 0);
    return layer < keys_.Size("max_window_layers") || (period > 0 && (layer + 1) % period == 0)
               ? 0
               : window;
  }

  // Configs leave out sizes that are their family's defaults, so the matrices come first.
  void AddAttention(int64_t layer) {
    LayerSizes& sizes = layers_[layer];
    Stage attention{.op = Operator::kAttention,
                    .cached_numbers = sizes.keys + (sizes.values > 0 ? sizes.values : sizes.keys),
                    .owns_cache = layer < owning_,
                    .window = 1.0 * WindowOf(layer),
                    .pair_flops = 4 * sizes.attention_output};
    if (const double rank = keys_.Size("kv_lora_rank"); rank > 0) {
      const double heads = keys_.Needed({"num_attention_heads"});
      const double rope = keys_.Size("qk_rope_head_dim");
      attention.cached_numbers = rank + rope;
      attention.pair_flops = 2 * heads * (2 * rank + rope);
      attention.prompt_pair_flops =
          2 * heads * (rope + keys_.Size("qk_nope_head_dim")) + 2 * sizes.attention_output;
    } else if (sizes.keys == 0 && attention.owns_cache) {
      const int64_t heads = keys_.Needed({"num_attention_heads", "n_head"});
      const int64_t kv_heads =
          keys_.Size("multi_query") > 0 ? 1 : keys_.Size("num_key_value_heads", heads);
      attention.cached_numbers = 2 * sizes.attention_output * kv_heads / heads;
    }
    double& last_of_its_kind = attention.window > 0 ? last_windowed_ : last_full_;
    if (attention.owns_cache) last_of_its_kind = attention.cached_numbers;
    attention.cached_numbers = last_of_its_kind;
    found_.mixers.emplace(layer, attention);
  }

  // Transformers keeps the recurrent matrix in fp32, and as many inputs as the kernel has weights.
  void AddRecurrence(int64_t layer) {
    const LayerSizes& sizes = layers_[layer];
    const double matrix =
        sizes.is_short_convolution
            ? 0
            : sizes.mixer_output * keys_.Needed({"linear_key_head_dim", "ssm_state_size",
                                                 "mamba_d_state", "state_size"});
    found_.mixers.emplace(layer, Stage{.op = Operator::kRecurrence,
                                       .numbers = 2 * sizes.mixer_output,
                                       .state_bytes = 4 * matrix + sizes.convolution_bytes,
                                       .state_flops = (sizes.is_delta_net ? 6 : 4) * matrix});
  }

  HeaderKeys whole_;
  HeaderKeys keys_;  // Those of the language model.
  const std::string& origin_;
  Inventory found_;
  int64_t owning_ = 0;  // The layers before any that share a cache.
  std::map<int64_t, LayerSizes> layers_;
  std::optional<ListedTensor> token_table_;  // As a head.
  double last_windowed_ = 0;
  double last_full_ = 0;
};

}  // namespace

Inventory InventoryOf(const nlohmann::json& config,
                      const std::map<std::string, StoredTensor>& tensors,
                      const std::string& origin) {
  return SafetensorsSurvey(config, origin).Take(tensors);
}

}  // namespace ridgeline
