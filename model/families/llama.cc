#include "model/families/decoder.h"

namespace ridgeline {
namespace {

void ReadLlama(ConfigFile& config, Architecture& model) {
  ReadDecoder(config, {}, model);
  ReadAttentionBias(config, model);
  model.mlp_bias = config.Flag("mlp_bias", false);
  config.Lacks("sliding_window");
}

Architecture LlamaOf(const DecoderSizes& sizes, double rope_theta, bool tied_head) {
  Architecture model = WithSizes(DecoderTraits("llama"), sizes);
  model.norm_epsilon = 1e-5;
  model.rope_theta = rope_theta;
  model.tied_head = tied_head;
  return model;
}

Architecture Llama3Of(const DecoderSizes& sizes, double rope_factor, bool tied_head) {
  Architecture model = LlamaOf(sizes, 500'000, tied_head);
  model.rope_factor = rope_factor;
  model.rope_original_context = 8192;
  model.rope_low_turns = 1;
  model.rope_high_turns = 4;
  return model;
}

}  // namespace

Family LlamaFamily() {
  return {"llama",
          DecoderTraits("llama"),
          ReadLlama,
          PlaceInDecoder,
          {{"llama-2-7b", "meta-llama/Llama-2-7b-hf",
            LlamaOf({32, 4096, 11008, 32, 32, 128, 32000, 4096}, 10'000, /*tied_head=*/false)},
           {"llama-3.2-1b", "meta-llama/Llama-3.2-1B",
            Llama3Of({16, 2048, 8192, 32, 8, 64, 128256, 131072}, 32, /*tied_head=*/true)},
           {"llama-3.1-8b", "meta-llama/Llama-3.1-8B",
            Llama3Of({32, 4096, 14336, 32, 8, 128, 128256, 131072}, 8, /*tied_head=*/false)},
           {"smollm2-135m", "HuggingFaceTB/SmolLM2-135M",
            LlamaOf({30, 576, 1536, 9, 3, 64, 49152, 8192}, 100'000, /*tied_head=*/true)},
           {"smollm2-360m", "HuggingFaceTB/SmolLM2-360M",
            LlamaOf({32, 960, 2560, 15, 5, 64, 49152, 8192}, 100'000, /*tied_head=*/true)}},
          {.rotates_neighbours = true}};
}

}  // namespace ridgeline
