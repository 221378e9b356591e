#include "model/headers/published_shapes.h"

#include <algorithm>
#include <cmath>

#include "model/headers/inventory.h"

namespace ridgeline {
namespace {

// The header of a GGUF file in bf16, with a layer's vectors summed into one.
class Sketch {
 public:
  struct Sizes {
    int64_t layers, width, vocab, context;
    bool is_tied = false;
  };

  Sketch(std::string architecture, const Sizes& sizes)
      : width(sizes.width), architecture_(std::move(architecture)) {
    gguf_.metadata["general.architecture"] = architecture_;
    Set({{"block_count", sizes.layers},
         {"embedding_length", width},
         {"context_length", sizes.context}});
    Matrix("token_embd", width, sizes.vocab);
    if (!sizes.is_tied) Matrix("output", width, sizes.vocab);
    Vectors(width, "output_norm.weight");
  }

  void Set(const std::map<std::string, nlohmann::json>& keys) {
    for (const auto& [key, value] : keys) gguf_.metadata[architecture_ + "." + key] = value;
  }
  void Layer(int64_t index, int64_t norms) {
    prefix_ = Concat("blk.", index, ".");
    Vectors(norms * width);
  }
  void Vectors(int64_t numbers, const std::string& name = "attn_norm.weight") {
    const auto known = gguf_.tensors.find(prefix_ + name);
    Add(name, {numbers + (known != gguf_.tensors.end() ? known->second.dims[0] : 0)}, 4);
  }
  void Matrix(const std::string& stem, int64_t in, int64_t out, int64_t bytes = 2) {
    Add(stem + ".weight", {out, in}, bytes);
  }

  // `projected` is what the queries, keys and values come to.
  void Attention(int64_t projected, int64_t attended) {
    Matrix("attn_qkv", width, projected);
    Matrix("attn_output", attended, width);
  }
  void Mlp(int64_t inner, int64_t up_products = 2) {
    Matrix("ffn_up", width, up_products * inner);
    Matrix("ffn_down", inner, width);
  }
  void Experts(int64_t used, int64_t count, int64_t inner, int64_t up_products = 2,
               int64_t outer = 0) {
    Set({{"expert_used_count", used}, {"expert_count", count}});
    Matrix("ffn_gate_inp", width, count, 4);
    Matrix("ffn_up_exps", outer > 0 ? outer : width, count * up_products * inner);
    Matrix("ffn_down_exps", inner, count * (outer > 0 ? outer : width));
  }
  // Gives the channels of its convolution.
  int64_t Recurrence(int64_t inner, int64_t groups) {
    Set({{"ssm.inner_size", inner},
         {"ssm.group_count", groups},
         {"ssm.state_size", 128},
         {"ssm.conv_kernel", 4}});
    const int64_t channels = inner + 2 * groups * 128;
    Matrix("ssm_conv1d", 4, channels, 4);
    Matrix("ssm_out", inner, width);
    return channels;
  }
  void Heads(int64_t heads, const nlohmann::json& kv_heads, int64_t length) {
    Set({{"attention.head_count", heads},
         {"attention.head_count_kv", kv_heads},
         {"attention.key_length", length},
         {"attention.value_length", length}});
  }

  Ledger ledger() const { return LedgerOf(InventoryOf(gguf_, architecture_)); }

  const int64_t width;

 private:
  void Add(const std::string& name, std::vector<int64_t> dims, int64_t bytes) {
    for (const int64_t dim : dims) bytes *= dim;
    gguf_.tensors[prefix_ + name] = {
        .name = prefix_ + name, .dims = std::move(dims), .bytes = bytes};
  }

  std::string architecture_;
  std::string prefix_;
  Gguf gguf_;
};

Ledger GptOss(int64_t layers, int64_t experts) {
  Sketch model("gpt-oss", {layers, 2880, 201'088, 131'072});
  model.Heads(64, 8, 64);
  model.Set({{"attention.sliding_window", 128}});
  for (int64_t layer = 0; layer < layers; ++layer) {
    model.Layer(layer, 3);
    model.Attention(80 * 64, 64 * 64);
    model.Vectors(80 * 64 + 64 + experts);
    model.Experts(4, experts, 2880);
    model.Vectors(experts * 3 * 2880, "ffn_up_exps.bias");
  }
  return model.ledger();
}

struct QwenSizes {
  int64_t layers, width, heads, kv_heads, inner, mlp;
  bool has_experts = false;
};

Ledger Qwen35(const QwenSizes& sizes) {
  const auto [layers, width, heads, kv_heads, inner, mlp, has_experts] = sizes;
  Sketch model(has_experts ? "qwen35moe" : "qwen35", {layers, width, 248'320, 262'144});
  model.Heads(heads, kv_heads, 256);
  for (int64_t layer = 0; layer < layers; ++layer) {
    model.Layer(layer, has_experts ? 3 : 2);
    if (layer % 4 == 3) {
      model.Attention(2 * (heads + kv_heads) * 256, heads * 256);
      model.Vectors(2 * 256);
    } else {
      model.Matrix("attn_qkv", width, model.Recurrence(inner, 16) + inner);
      model.Matrix("ssm_ba", width, 2 * inner / 128);
      model.Vectors(2 * inner / 128 + 128);
    }
    model.Mlp(mlp);
    if (has_experts) model.Experts(8, 256, mlp);
  }
  return model.ledger();
}

Ledger Gemma3() {
  Sketch model("gemma3", {34, 2560, 262'208, 131'072, true});
  model.Heads(8, 4, 256);
  model.Set({{"attention.sliding_window", 1024}});
  for (int64_t layer = 0; layer < 34; ++layer) {
    model.Layer(layer, 4);
    model.Attention(16 * 256, 8 * 256);
    model.Vectors(2 * 256);
    model.Mlp(10'240);
  }
  return model.ledger();
}

// Its full layers have wider heads, fewer of them for keys, and no matrix for values.
Ledger Gemma4(int64_t layers, int64_t width, int64_t heads, int64_t mlp, int64_t experts) {
  Sketch model("gemma4", {layers, width, 262'144, 262'144, true});
  model.Vectors(256, "rope_freqs.weight");
  std::vector<int64_t> kv_heads;
  for (int64_t layer = 0; layer < layers; ++layer) {
    const bool is_full = layer % 6 == 5;
    const int64_t length = is_full ? 512 : 256;
    kv_heads.push_back(heads / (is_full ? 8 : 2));
    model.Layer(layer, experts > 0 ? 8 : 4);
    model.Attention((heads + (is_full ? 1 : 2) * kv_heads.back()) * length, heads * length);
    model.Vectors(2 * length + 1 + experts);
    model.Mlp(mlp);
    if (experts > 0) model.Experts(8, experts, 704);
  }
  model.Heads(heads, kv_heads, 512);
  model.Set({{"attention.key_length_swa", 256},
             {"attention.value_length_swa", 256},
             {"attention.sliding_window", 1024},
             {"attention.sliding_window_pattern", 6}});
  return model.ledger();
}

Ledger GlmFlash() {
  Sketch model("deepseek2", {47, 2048, 154'880, 202'752});
  model.Heads(20, 1, 512 + 64);
  model.Set({{"attention.value_length", 512},
             {"attention.key_length_mla", 256},
             {"attention.value_length_mla", 256}});
  for (int64_t layer = 0; layer < 47; ++layer) {
    model.Layer(layer, 2);
    model.Attention(768 + 512 + 64, 20 * 256);
    model.Matrix("attn_q_b", 768, 20 * 256);
    model.Matrix("attn_kv_b", 512, 20 * (192 + 256));
    model.Vectors(768 + 512 + (layer > 0 ? 64 : 0));
    model.Mlp(layer > 0 ? 1536 : 10'240);
    if (layer > 0) model.Experts(4, 64, 1536);
  }
  return model.ledger();
}

struct NemotronSizes {
  int64_t pairs;  // Of a Mamba-2 layer and one of experts.
  int64_t attending, width, inner, shared, used, experts, expert_width;
  int64_t latent = 0;
};

Ledger Nemotron(const NemotronSizes& sizes) {
  const auto [pairs, attending, width, inner, shared, used, experts, expert_width, latent] = sizes;
  Sketch model("nemotron_h_moe", {2 * pairs + attending, width, 131'072, 262'144});
  model.Heads(32, 2, 128);
  for (int64_t layer = 0; layer < 2 * pairs + attending; ++layer) {
    model.Layer(layer, 1);
    if (layer < pairs) {
      const int64_t channels = model.Recurrence(inner, 8);
      model.Matrix("ssm_in", width, inner + channels + inner / 64);
      model.Vectors(channels + inner + 3 * inner / 64);
    } else if (layer < 2 * pairs) {
      model.Mlp(shared, 1);
      model.Experts(used, experts, expert_width, 1, latent);
      model.Vectors(experts);
      if (latent > 0) model.Matrix("ffn_latent_down", width, latent);
      if (latent > 0) model.Matrix("ffn_latent_up", latent, width);
    } else {
      model.Attention(36 * 128, 32 * 128);
    }
  }
  return model.ledger();
}

Ledger Lfm2Mixture() {
  Sketch model("lfm2moe", {24, 2048, 128'000, 128'000, true});
  model.Heads(32, 8, 64);
  model.Set({{"shortconv.l_cache", 3}});
  for (int64_t layer = 0; layer < 24; ++layer) {
    model.Layer(layer, 2);
    if (layer % 4 == 2) {
      model.Attention(48 * 64, 32 * 64);
      model.Vectors(2 * 64);
    } else {
      model.Matrix("shortconv.in_proj", 2048, 3 * 2048);
      model.Matrix("shortconv.conv", 3, 2048, 4);
      model.Matrix("shortconv.out_proj", 2048, 2048);
    }
    layer < 2 ? model.Mlp(7168) : model.Experts(4, 32, 1792);
    if (layer >= 2) model.Vectors(32);
  }
  return model.ledger();
}

}  // namespace

std::span<const PublishedShape> PublishedShapes() {
  static const std::vector<PublishedShape> shapes = {
      {"gpt-oss-20b", "mxfp4", GptOss(24, 32)},
      {"gpt-oss-120b", "mxfp4", GptOss(36, 128)},
      {"qwen3.6-27b", "bf16", Qwen35({64, 5120, 24, 4, 6144, 17'408}), 424'699'392},
      {"qwen3.6-35b-a3b", "bf16", Qwen35({40, 2048, 16, 2, 4096, 512, true}), 844'640'768},
      {"qwen3.5-122b-a10b", "bf16", Qwen35({48, 3072, 32, 2, 8192, 1024, true}), 2'523'679'232},
      {"gemma-3-4b", "bf16", Gemma3()},
      {"gemma-4-26b-a4b", "bf16", Gemma4(30, 2816, 16, 2112, 128)},
      {"gemma-4-31b", "bf16", Gemma4(60, 5376, 32, 21'504, 0)},
      {"glm-4.7-flash", "bf16", GlmFlash()},
      {"nemotron-3-nano-30b-a3b", "bf16", Nemotron({23, 6, 2688, 4096, 3712, 6, 128, 1856})},
      {"nemotron-3-super-120b-a12b", "bf16",
       Nemotron({40, 8, 4096, 8192, 5376, 22, 512, 2688, 1024})},
      {"lfm2.5-8b-a1b", "bf16", Lfm2Mixture()}};
  return shapes;
}

const PublishedShape* FindPublishedShape(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const PublishedShape& shape : PublishedShapes()) {
    if (std::ranges::equal(shape.name, name, {}, lower, lower)) return &shape;
  }
  return nullptr;
}

const PublishedShape* FindPublishedShape(std::string_view architecture, double parameters,
                                         double tolerance) {
  for (const PublishedShape& shape : PublishedShapes()) {
    const std::string& family = shape.ledger.family;
    if (family != architecture && !family.starts_with(Concat(architecture, "_"))) continue;
    for (const double further : {0.0, shape.draft_parameters}) {
      if (std::abs(shape.ledger.parameters + further - parameters) <= tolerance) return &shape;
    }
  }
  return nullptr;
}

}  // namespace ridgeline
