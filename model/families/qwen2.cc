#include "model/families/decoder.h"

namespace ridgeline {
namespace {

void ReadQwen2(ConfigFile& config, Architecture& model) {
  ReadDecoder(config, {.mlp_width = 22016, .kv_heads = 32, .vocab = 151936, .context = 32768},
              model);
  ReadWindow(config, config.Count("max_window_layers", 28, kLargestShape.layers, 0), model);
}

}  // namespace

Family Qwen2Family() {
  Architecture traits = DecoderTraits("qwen2");
  traits.qkv_bias = true;  // No key says so.
  return {"qwen2", traits, ReadQwen2, PlaceInDecoder};
}

}  // namespace ridgeline
