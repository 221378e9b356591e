#pragma once

#include <vector>

#include "model/families/family.h"

namespace ridgeline {

// A tiny model of the family, in which no two sizes are alike.
inline Architecture TinyOf(std::string_view family) {
  Architecture model = FamilyNamed(family).traits;
  model.layers = 3;
  model.width = 40;
  model.heads = 6;
  model.head_width = 12;
  model.mlp_width = 56;
  model.vocab = 101;
  model.context = 4096;
  if (model.rotates()) model.heads_per_kv_head = 3;
  if (model.experts > 0) {
    model.experts = 7;
    model.active_experts = 2;
    model.expert_width = 20;
  }
  return model;
}

// One of each family, and one with every trait that only a config can ask for.
inline std::vector<Architecture> TinyOfEachKind() {
  std::vector<Architecture> models;
  for (const Family& family : Families()) models.push_back(TinyOf(family.name));
  Architecture& odd = models.emplace_back(TinyOf("qwen3_moe"));
  odd.qkv_bias = odd.output_bias = odd.mlp_bias = odd.tied_head = true;
  odd.renormalizes = false;
  odd.dense_layers = {1};
  odd.window = 7;
  odd.windowed_layers = {0, 2};
  odd.rope_factor = 4;
  odd.embedding_scale = 3;
  odd.attention_scale = 0.2;
  odd.residual_scale = 0.5;
  odd.logit_scale = 0.25;
  return models;
}

// One whose rows are whole blocks of every encoding, with layers that get more bits and fewer.
inline Architecture InWholeBlocks(Architecture model) {
  model.width = model.mlp_width = 256;
  model.head_width = 32;
  model.heads = 8;
  if (model.rotates()) model.heads_per_kv_head = 4;
  if (model.experts > 0) {
    model.experts = 8;
    model.expert_width = 96;
  }
  return model;
}

}  // namespace ridgeline
