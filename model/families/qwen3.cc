#include "model/families/decoder.h"

namespace ridgeline {
namespace {

void ReadQwen3(ConfigFile& config, Architecture& model) {
  ReadDecoder(
      config,
      {.mlp_width = 22016, .kv_heads = 32, .head_width = 128, .vocab = 151936, .context = 32768},
      model);
  ReadAttentionBias(config, model);
  ReadWindow(config, config.Count("max_window_layers", 28, kLargestShape.layers, 0), model);
}

}  // namespace

Family Qwen3Family() {
  Architecture traits = DecoderTraits("qwen3");
  traits.norms_heads = true;
  Architecture small = WithSizes(traits, {28, 1024, 3072, 16, 8, 128, 151936, 40960});
  small.rope_theta = 1e6;
  small.tied_head = true;
  return {"qwen3", traits, ReadQwen3, PlaceInDecoder, {{"qwen3-0.6b", "Qwen/Qwen3-0.6B", small}}};
}

}  // namespace ridgeline
