#include "model/tensor_source.h"

#include <cmath>

#include "model/split_mix.h"

namespace ridgeline {
namespace {

class Random : public Weights {
 public:
  Random(const Architecture& shape, uint64_t seed)
      : config_{.shape = shape}, tensors_(TensorsOf(config_)), seed_(seed) {}

  const Config& config() const override { return config_; }

  // Matrices keep their input's scale and no bias is zero, so that every operator shows in the
  // logits and a wrong kernel cannot hide.
  std::vector<float> Read(const std::string& name) const override {
    const std::vector<int64_t>& dims = tensors_.at(name);
    const bool is_matrix = dims.size() == 2;
    const int64_t fan_in = name.starts_with("h.") ? dims.front() : dims.back();
    const float range = is_matrix ? std::sqrt(3.0F / static_cast<float>(fan_in)) : 0.125F;
    const float centre = !is_matrix && name.ends_with(".weight") ? 1 : 0;

    uint64_t seed = seed_;
    for (const char letter : name) seed = SplitMix(seed + static_cast<uint8_t>(letter)).Next();
    SplitMix random(seed);
    std::vector<float> values(is_matrix ? dims[0] * dims[1] : dims[0]);
    for (float& value : values) value = centre + range * random.NextSigned();
    return values;
  }

 private:
  Config config_;
  std::map<std::string, std::vector<int64_t>> tensors_;
  uint64_t seed_;
};

}  // namespace

std::string LayerPrefix(int64_t layer) { return "h." + std::to_string(layer) + "."; }

std::map<std::string, std::vector<int64_t>> TensorsOf(const Config& config) {
  const Architecture& shape = config.shape;
  std::map<std::string, std::vector<int64_t>> tensors;
  const auto add_norm = [&](const std::string& name) {
    tensors[name + ".weight"] = {shape.width};
    tensors[name + ".bias"] = {shape.width};
  };
  const auto add_linear = [&](const std::string& name, int64_t in, int64_t out) {
    tensors[name + ".weight"] = {in, out};
    tensors[name + ".bias"] = {out};
  };
  tensors[kTokenEmbedding] = {shape.vocab, shape.width};
  tensors[kPositionEmbedding] = {shape.context, shape.width};
  tensors[config.head()] = {shape.vocab, shape.width};
  for (int64_t layer = 0; layer < shape.layers; ++layer) {
    const std::string prefix = LayerPrefix(layer);
    add_norm(prefix + "ln_1");
    add_linear(prefix + "attn.c_attn", shape.width, 3 * shape.attention_width());
    add_linear(prefix + "attn.c_proj", shape.attention_width(), shape.width);
    add_norm(prefix + "ln_2");
    add_linear(prefix + "mlp.c_fc", shape.width, shape.mlp_width);
    add_linear(prefix + "mlp.c_proj", shape.mlp_width, shape.width);
  }
  add_norm("ln_f");
  return tensors;
}

std::unique_ptr<Weights> RandomWeights(const Architecture& shape, uint64_t seed) {
  return std::make_unique<Random>(shape, seed);
}

}  // namespace ridgeline
