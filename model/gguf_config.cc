#include "model/gguf_config.h"

#include <algorithm>
#include <set>

#include "model/families/family.h"

namespace ridgeline {
namespace {

const Family& FamilyOfGguf(const ConfigFile& keys) {
  const std::string name = keys.Word("general.architecture", "");
  std::string names;
  for (const Family& family : Families()) {
    if (family.gguf_name() == name) return family;
    names += Concat(names.empty() ? "" : ", ", family.gguf_name());
  }
  keys.Refuse("general.architecture", "Ridgeline runs " + names);
}

class GgufKeys {
 public:
  GgufKeys(const std::filesystem::path& file, const Gguf& gguf)
      : gguf_(gguf), keys_(file, WithoutTokenizer(gguf.metadata)), family_(FamilyOfGguf(keys_)) {}

  Config Read() {
    Architecture model = family_.traits;
    ReadSizes(model);
    if (model.rotates()) {
      ReadRotary(model);
      ReadExperts(model);
    }
    model.tied_head = !Has("output.weight");
    model.qkv_bias = Has("blk.0.attn_q.bias") || Has("blk.0.attn_qkv.bias");
    model.output_bias = Has("blk.0.attn_output.bias");
    model.mlp_bias = Has("blk.0.ffn_up.bias");
    model.norm_epsilon = Positive(model.norm == NormKind::kRms ? "attention.layer_norm_rms_epsilon"
                                                               : "attention.layer_norm_epsilon",
                                  model.norm_epsilon);
    model.embedding_scale = Positive("embedding_scale", 1);
    model.attention_scale = Positive("attention.scale", 0);
    model.residual_scale = Positive("residual_scale", 1);
    model.logit_scale = 1 / Positive("logit_scale", 1);
    keys_.Implements(Key("attention.causal"), {"true"});
    for (const auto& [key, value] : gguf_.metadata.items()) {
      if (key.starts_with(Key("")) && IsPlain(key) && !read_.contains(key)) keys_.Lacks(key);
    }
    return {std::move(model), keys_.unimplemented()};
  }

 private:
  static bool IsPlain(const std::string& key) { return key.find_first_of("/~") == key.npos; }

  static nlohmann::json WithoutTokenizer(const nlohmann::json& metadata) {
    nlohmann::json kept = nlohmann::json::object();
    for (const auto& [key, value] : metadata.items()) {
      if (!key.starts_with("tokenizer.")) kept[key] = value;
    }
    return kept;
  }

  const std::string& Key(const char* name) {
    return *read_.insert(Concat(family_.gguf_name(), ".", name)).first;
  }
  bool Has(const std::string& tensor) const { return gguf_.tensors.contains(tensor); }
  double Positive(const char* name, double usual) { return keys_.Positive(Key(name), usual); }

  // Without a usual value it is required.
  int64_t Count(const char* name, int64_t most, int64_t usual = 0) {
    if (usual == 0 && !keys_.Has(Key(name)))
      keys_.Refuse(Key(name), "a model needs it, so convert the model again");
    return keys_.Count(Key(name), usual, most);
  }

  void ReadSizes(Architecture& model) {
    const auto& most = kLargestShape;
    model.layers = Count("block_count", most.layers);
    model.width = Count("embedding_length", most.width);
    model.heads = Count("attention.head_count", most.heads);
    model.mlp_width = Count("feed_forward_length", most.mlp_width);
    model.context = Count("context_length", most.context);
    model.head_width = Count("attention.key_length", most.head_width, model.width / model.heads);
    const auto embedding = gguf_.tensors.find("token_embd.weight");
    model.vocab = Count("vocab_size", most.vocab,
                        embedding != gguf_.tensors.end() ? embedding->second.dims.front() : 0);
    const int64_t kv_heads = Count("attention.head_count_kv", model.heads, model.heads);
    if (model.heads % kv_heads != 0)
      keys_.Refuse(Key("attention.head_count_kv"), "the heads must be a multiple of it");
    model.heads_per_kv_head = model.heads / kv_heads;
    keys_.Implements(Key("attention.value_length"), {std::to_string(model.head_width)});
    keys_.Implements(Key("attention.sliding_window"), {"0", std::to_string(model.context)});
  }

  void ReadRotary(Architecture& model) {
    model.rope_theta = Positive("rope.freq_base", 10'000);
    keys_.Implements(Key("rope.dimension_count"), {std::to_string(model.head_width)});
    keys_.Implements(Key("rope.scaling.type"), {R"("none")", R"("linear")"});
    keys_.Implements(Key("rope.scaling.finetuned"), {"true"});  // Granite rotates only if so.
    Key("rope.scaling.original_context_length");
    const double factor = Positive("rope.scaling.factor", Positive("rope.scale_linear", 1));
    if (keys_.Word(Key("rope.scaling.type"), "linear") == "linear") model.rope_factor = factor;

    const auto divisors = gguf_.tensors.find("rope_freqs.weight");
    if (divisors == gguf_.tensors.end()) return;
    const StoredTensor& tensor = divisors->second;
    std::vector<float> values(std::min(tensor.dims.back(), kLargestShape.head_width));
    Decode(EncodingOf(tensor), ReadNumbers(tensor, 0, std::ssize(values)), values);
    model.rope_divisors.assign(values.begin(), values.end());
  }

  void ReadExperts(Architecture& model) {
    const auto& most = kLargestShape;
    model.experts = keys_.Count(Key("expert_count"), 0, most.experts, 0);
    model.active_experts = keys_.Count(Key("expert_used_count"), 0, most.experts, 0);
    keys_.Implements(Key("expert_shared_feed_forward_length"), {"0"});
    if (model.experts == 0) return;
    model.expert_width = Count("expert_feed_forward_length", most.mlp_width, model.mlp_width);
    model.renormalizes = true;  // The file cannot say otherwise, and llama.cpp always does.
    for (int64_t layer = 0; layer < model.layers; ++layer) {
      if (!Has(Concat("blk.", layer, ".ffn_gate_inp.weight"))) model.dense_layers.push_back(layer);
    }
  }

  const Gguf& gguf_;
  ConfigFile keys_;
  const Family& family_;
  std::set<std::string> read_;
};

}  // namespace

Config ReadGgufConfig(const std::filesystem::path& file, const Gguf& gguf) {
  Config config = GgufKeys(file, gguf).Read();
  if (const auto problem = ProblemWith(config.architecture))
    throw Error(Fault::kInvalid, file.string(), " is of no model: ", *problem);
  return config;
}

}  // namespace ridgeline
