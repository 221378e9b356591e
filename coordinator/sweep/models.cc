#include "coordinator/sweep/models.h"

#include <array>
#include <map>

#include "common/rpc/conversions.h"
#include "common/rpc/model_names.h"
#include "model/families/family.h"

namespace ridgeline {
namespace {

constexpr std::array<std::string_view, 12> kShapeKeys = {
    "name",      "layers",     "width",  "heads",    "vocab",   "context",
    "mlp_width", "head_width", "family", "kv_heads", "experts", "active_experts"};

// Those that only some families have.
void ReadSharing(const Section& section, Architecture& shape) {
  if (const std::optional<Value> kv_heads = section.Find("kv_heads")) {
    const int64_t count = kv_heads->Integer(1, shape.heads);
    if (shape.family == kGpt2Family && count != shape.heads)
      kv_heads->Refuse("GPT-2 shares no KV heads; add `family: llama`, or remove this key");
    if (shape.heads % count != 0)
      kv_heads->Refuse("heads (", shape.heads, ") is not a multiple of it; change either");
    shape.heads_per_kv_head = shape.heads / count;
  }
  for (const auto& [key, count] :
       {std::pair("experts", &shape.experts), {"active_experts", &shape.active_experts}}) {
    const std::optional<Value> value = section.Find(key);
    if (value && *count == 0)
      value->Refuse("the family ", shape.family,
                    " has no experts; choose `family: qwen3_moe`, or remove this key");
    if (value) *count = value->Integer(1, kLargestShape.experts);
  }
  if (shape.experts > 0) shape.expert_width = shape.mlp_width;
}

v1::Model ReadCustomShape(const Value& item) {
  const Section section(item, kShapeKeys);
  const auto size = [&](const char* key, int64_t most, int64_t fallback) {
    const std::optional<Value> value = section.Find(key);
    return value ? value->Integer(1, most) : fallback;
  };
  const Architecture& published = NamedModels().front().shape;
  const std::optional<Value> family = section.Find("family");
  Architecture shape = FamilyNamed(family ? family->Choice(FamilyNames()) : kGpt2Family).traits;
  shape.layers = section.Require("layers", "12").Integer(1, kLargestShape.layers);
  shape.width = section.Require("width", "768").Integer(1, kLargestShape.width);
  shape.heads = section.Require("heads", "12").Integer(1, kLargestShape.heads);
  shape.vocab = size("vocab", kLargestShape.vocab, published.vocab);
  shape.context = size("context", kLargestShape.context, published.context);
  if (!section.Find("head_width") && shape.width % shape.heads != 0) {
    item.Refuse("width (", shape.width, ") is not a multiple of heads (", shape.heads,
                "); change one of them, or give head_width");
  }
  shape.head_width = size("head_width", kLargestShape.head_width, shape.width / shape.heads);
  shape.mlp_width = size("mlp_width", kLargestShape.mlp_width, 4 * shape.width);

  ReadSharing(section, shape);
  if (const auto problem = ProblemWith(shape)) item.Refuse(*problem, "; change its sizes");

  const Value name = section.Require("name", "tiny");
  if (FindNamedModel(name.Text()) != nullptr) {
    name.Refuse("'", name.Text(), "' is a published model; give the custom shape another name");
  }
  v1::Model model;
  model.set_name(name.Text());
  *model.mutable_shape() = ToProto(shape);
  model.set_weights(kRandom);
  return model;
}

}  // namespace

v1::Model ReadModel(const Value& item) {
  if (item.node().kind == YamlNode::Kind::kMap) return ReadCustomShape(item);
  absl::StatusOr<v1::Model> model = ModelNamed(item.Text());
  if (!model.ok()) item.Refuse(model.status().message());
  return *std::move(model);
}

std::vector<v1::Model> ReadModels(const Value& models, const std::vector<std::string>& weights) {
  std::vector<v1::Model> all;
  std::map<std::string, std::string> definitions;  // By name.
  for (const Value& item : models.Items()) {
    v1::Model model = ReadModel(item);
    const auto [earlier, is_new] = definitions.emplace(model.name(), model.SerializeAsString());
    if (earlier->second != model.SerializeAsString()) {
      item.Refuse("two different models are named '", model.name(), "'; rename one");
    }
    if (!is_new) continue;
    if (model.location().empty()) {
      all.push_back(model);
      continue;
    }
    for (const std::string& kind : weights) {
      model.set_weights(kind);
      all.push_back(model);
    }
  }
  return all;
}

}  // namespace ridgeline
