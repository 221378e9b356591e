#include <algorithm>
#include <charconv>
#include <numeric>
#include <set>

#include "model/headers/header_keys.h"
#include "model/headers/inventory.h"
#include "model/model_label.h"

namespace ridgeline {
namespace {

// A tensor's name without its layer and its ".weight".
constexpr std::pair<Operator, std::string_view> kGgufMatrices[] = {
    {Operator::kQkv,
     " attn_q attn_k attn_v attn_qkv attn_gate attn_q_a attn_q_b attn_kv_a_mqa attn_kv_b attn_k_b "
     "attn_v_b ssm_in ssm_alpha ssm_beta ssm_ba ssm_x ssm_dt shortconv.in_proj laurel_l laurel_r "},
    {Operator::kAttentionOutput, " attn_output attn_out ssm_out shortconv.out_proj "},
    {Operator::kRecurrence, " ssm_conv1d shortconv.conv "},
    {Operator::kMlpUp,
     " ffn_gate ffn_up ffn_gate_shexp ffn_up_shexp ffn_latent_down inp_gate per_layer_model_proj "
     "altup_proj "},
    {Operator::kMlpDown, " ffn_down ffn_down_shexp ffn_latent_up proj "},
    {Operator::kRouter,
     " ffn_gate_inp ffn_gate_inp_shexp altup_router altup_predict_coef altup_correct_coef "},
    {Operator::kExperts, " ffn_gate_exps ffn_up_exps ffn_down_exps ffn_gate_up_exps "},
    {Operator::kHead, " output altup_unembd_proj "}};
constexpr std::string_view kGgufTables = " token_embd per_layer_token_embd position_embd ";
// Any other key of attention or of a recurrence may change what they cost.
constexpr std::string_view kKnownMixerKeys =
    " attention.head_count attention.head_count_kv attention.key_length attention.value_length "
    "attention.key_length_swa attention.value_length_swa attention.key_length_mla "
    "attention.value_length_mla "
    "attention.q_lora_rank attention.kv_lora_rank attention.sliding_window "
    "attention.sliding_window_pattern "
    "attention.shared_kv_layers attention.layer_norm_epsilon attention.layer_norm_rms_epsilon "
    "attention.max_alibi_bias attention.clamp_kqv attention.causal attention.scale "
    "attention.output_scale "
    "attention.value_scale attention.temperature_length attention.temperature_scale "
    "ssm.conv_kernel "
    "ssm.inner_size ssm.state_size ssm.time_step_rank ssm.group_count ssm.dt_b_c_rms "
    "ssm.v_head_reordered ";

// Every so many layers, one has no window. llama.cpp knows this where the header is silent.
int64_t UsualWindowPeriod(const std::string& architecture) {
  static const std::map<std::string, int64_t> periods = {
      {"llama", 1},      {"phi3", 1},   {"qwen2", 1},   {"qwen3", 1},   {"gemma2", 2},
      {"gpt-oss", 2},    {"gptoss", 2}, {"afmoe", 4},   {"cohere2", 4}, {"exaone4", 4},
      {"exaone-moe", 4}, {"olmo2", 4},  {"gemma3n", 5}, {"gemma3", 6},  {"plamo3", 8}};
  return periods.contains(architecture) ? periods.at(architecture) : 0;
}

class GgufSurvey {
 public:
  GgufSurvey(const Gguf& gguf, const std::string& origin, std::string architecture)
      : gguf_(gguf), origin_(origin), architecture_(std::move(architecture)) {}

  Inventory Take() {
    CheckKeys();
    const ModelLabel label = LabelOf(gguf_);
    found_.layers = keys_.Needed({"block_count"});
    if (found_.layers > kLargestShape.layers)
      keys_.Refuse("block_count", "passes the limit of ", kLargestShape.layers);
    found_.model = {.family = label.family,
                    .basis = CostBasis::kHeader,
                    .precision = label.precision,
                    .width = keys_.Needed({"embedding_length"}),
                    .context = keys_.Size("context_length")};
    running_ = found_.layers - keys_.Size("nextn_predict_layers");
    owning_ = running_ - keys_.Size("attention.shared_kv_layers");
    if (owning_ < 1)
      keys_.Refuse("block_count", "leaves no layer that runs and has a cache of its own");
    for (const auto& [name, tensor] : gguf_.tensors) found_.tensors.push_back(Listed(tensor));
    AddHead();
    std::set<int64_t> multiplying;
    for (const ListedTensor& tensor : found_.tensors) {
      if (tensor.role == ListedTensor::Role::kMatrix) multiplying.insert(tensor.layer);
    }
    if (!multiplying.contains(running_ - 1))
      keys_.Refuse("block_count", "counts layers that it has no tensors for");
    for (int64_t layer = 0; layer < running_; ++layer) {
      if (Has(layer, "attn_output") || Has(layer, "attn_out")) AddAttention(layer);
      if (Has(layer, "ssm_conv1d") || Has(layer, "shortconv.conv")) AddRecurrence(layer);
    }
    return std::move(found_);
  }

 private:
  bool Has(int64_t layer, const char* stem) const {
    return gguf_.tensors.contains(Concat("blk.", layer, ".", stem, ".weight"));
  }

  void CheckKeys() const {
    for (const auto& [name, value] : gguf_.metadata.items()) {
      if (!name.starts_with(architecture_ + ".")) continue;
      const std::string key = name.substr(architecture_.size() + 1);
      const bool is_of_mixer = IsListed(" attention ssm kda wkv ", key.substr(0, key.find('.')));
      if (is_of_mixer && !IsListed(kKnownMixerKeys, key))
        throw UnknownKind(origin_, "a kind of layer with the key ", name.substr(0, 100));
    }
    if (keys_.Size("attention.causal", 1) == 0)
      throw UnknownKind(origin_, "attention that is not causal");
  }

  ListedTensor Listed(const StoredTensor& tensor) {
    using enum ListedTensor::Role;
    ListedTensor listed{.name = tensor.name,
                        .weights = std::reduce(tensor.dims.begin(), tensor.dims.end(), 1.0,
                                               [](double a, double b) { return a * b; }),
                        .bytes = static_cast<double>(tensor.bytes),
                        .row = tensor.dims.back()};
    std::string_view stem = tensor.name;
    if (stem.starts_with("blk.")) {
      const auto [end, error] = std::from_chars(stem.begin() + 4, stem.end(), listed.layer);
      if (error != std::errc() || end == stem.end() || listed.layer < 0 ||
          listed.layer >= found_.layers)
        keys_.Refuse("block_count", "does not count the layer of '", tensor.name, "'");
      stem = {end + 1, stem.end()};
    } else if (stem.starts_with("output") || stem.starts_with("altup_unembd")) {
      listed.layer = found_.layers;
    }
    const bool is_of_tower = IsListed(" v a mm mtp ", stem.substr(0, stem.find('.')));
    if (is_of_tower || (listed.layer >= running_ && listed.layer < found_.layers)) {
      listed.role = kResting;
      return listed;
    }
    const bool is_weight = stem.ends_with(".weight");
    if (is_weight) stem.remove_suffix(std::string_view(".weight").size());
    if (stem.find("_exps") != std::string_view::npos) CountExperts(listed);
    if (is_weight && IsListed(kGgufTables, stem)) {
      listed.role = kTable;
    } else if (is_weight && tensor.dims.size() > 1 && stem.find("norm") == std::string_view::npos) {
      const auto* const known = std::ranges::find_if(
          kGgufMatrices, [&](const auto& kind) { return IsListed(kind.second, stem); });
      if (known == std::end(kGgufMatrices))
        throw UnknownKind(origin_, "a kind of layer with the tensor '", tensor.name, "'");
      const bool is_shared = listed.layer >= owning_ && IsListed(" attn_k attn_v ", stem);
      listed.role = is_shared ? kSkipped : kMatrix;
      listed.op = known->first;
    }
    return listed;
  }

  void CountExperts(ListedTensor& routed) {
    routed.op = Operator::kExperts;
    Ledger& model = found_.model;
    model.experts = keys_.Needed({"expert_count"});
    model.active_experts = keys_.Needed({"expert_used_count"});
    if (model.active_experts > model.experts)
      keys_.Refuse("expert_used_count", "passes the count of experts");
  }

  void AddHead() {
    const auto table = std::ranges::find(found_.tensors, "token_embd.weight", &ListedTensor::name);
    if (table == found_.tensors.end()) throw UnknownKind(origin_, "no table of tokens");
    found_.model.vocab = static_cast<int64_t>(table->weights) / table->row;
    if (gguf_.tensors.contains("output.weight")) return;
    found_.tied_head = {table->name,     ListedTensor::Role::kMatrix,
                        Operator::kHead, found_.layers,
                        table->weights,  table->bytes,
                        table->row};
  }

  // 0 for none.
  int64_t WindowOf(int64_t layer) {
    constexpr int64_t kChunkOfLlama4 = 8192;
    if (architecture_ == "llama4") found_.model.sure_positions = kChunkOfLlama4;
    const int64_t window = keys_.Size("attention.sliding_window", 0, layer);
    const char* const pattern = "attention.sliding_window_pattern";
    if (window == 0 || keys_.At(pattern).is_array())
      return keys_.Size(pattern, 0, layer) > 0 ? window : 0;
    const int64_t period = keys_.Size(pattern, UsualWindowPeriod(architecture_));
    if (period == 0) found_.model.sure_positions = window;
    return period > 0 && (layer + 1) % period != 0 ? window : 0;
  }

  void AddAttention(int64_t layer) {
    const int64_t heads = keys_.Needed({"attention.head_count"}, layer);
    const double kv_heads = keys_.Size("attention.head_count_kv", heads, layer);
    const int64_t window = WindowOf(layer);
    const auto length = [&](const std::string& key) -> double {
      const int64_t usual = keys_.Size(key, found_.model.width / heads, layer);
      return window > 0 ? keys_.Size(key + "_swa", usual, layer) : usual;
    };
    const double key = length("attention.key_length");
    const double value = length("attention.value_length");
    Stage attention{.op = Operator::kAttention,
                    .cached_numbers = kv_heads * (key + value),
                    .owns_cache = layer < owning_,
                    .window = 1.0 * window,
                    .pair_flops = 2.0 * heads * (key + value)};
    if (const int64_t expanded = keys_.Size("attention.key_length_mla"); expanded > 0) {
      attention.cached_numbers = key;  // The values are a part of that latent.
      attention.prompt_pair_flops =
          2.0 * heads * (expanded + keys_.Size("attention.value_length_mla"));
    }
    found_.mixers.emplace(layer, attention);
  }

  // llama.cpp keeps all state in fp32.
  void AddRecurrence(int64_t layer) {
    Stage mixer{.op = Operator::kRecurrence, .numbers = 2.0 * found_.model.width};
    if (Has(layer, "shortconv.conv")) {
      mixer.state_bytes = 4.0 * (keys_.Needed({"shortconv.l_cache"}) - 1) * found_.model.width;
    } else {
      const double inner = keys_.Needed({"ssm.inner_size"});
      const double state = keys_.Needed({"ssm.state_size"});
      const double channels = inner + 2 * state * keys_.Size("ssm.group_count");
      const bool is_delta_net = Has(layer, "ssm_beta") || Has(layer, "ssm_ba");
      mixer.numbers = channels + inner;
      mixer.state_bytes = 4 * (state * inner + channels * (keys_.Needed({"ssm.conv_kernel"}) - 1));
      mixer.state_flops = (is_delta_net ? 6 : 4) * state * inner;
    }
    found_.mixers.emplace(layer, mixer);
  }

  const Gguf& gguf_;
  const std::string& origin_;
  std::string architecture_;
  HeaderKeys keys_{gguf_.metadata, origin_, architecture_ + "."};
  Inventory found_;
  int64_t running_ = 0;  // The layers before those that only draft.
  int64_t owning_ = 0;   // Of those, the ones before any that share a cache.
};

}  // namespace

Inventory InventoryOf(const Gguf& gguf, const std::string& origin) {
  const HeaderKeys general(gguf.metadata, origin, "general.");
  const nlohmann::json& architecture = general.At("architecture");
  if (!architecture.is_string() || FamilyCalled(architecture).empty())
    general.Refuse("architecture", "names none");
  return GgufSurvey(gguf, origin, architecture).Take();
}

}  // namespace ridgeline
