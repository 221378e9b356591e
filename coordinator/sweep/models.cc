#include "coordinator/sweep/models.h"

#include <array>
#include <map>

#include "common/rpc/conversions.h"
#include "common/rpc/model_names.h"

namespace ridgeline {
namespace {

constexpr std::array<std::string_view, 8> kShapeKeys = {
    "name", "layers", "width", "heads", "vocab", "context", "mlp_width", "head_width"};

v1::Model ReadCustomShape(const Value& item) {
  const Section section(item, kShapeKeys);
  const auto size = [&](const char* key, int64_t most, int64_t fallback) {
    const std::optional<Value> value = section.Find(key);
    return value ? value->Integer(1, most) : fallback;
  };
  const Architecture& published = NamedModels().front().shape;
  Architecture shape{.layers = section.Require("layers", "12").Integer(1, kLargestShape.layers),
                     .width = section.Require("width", "768").Integer(1, kLargestShape.width),
                     .heads = section.Require("heads", "12").Integer(1, kLargestShape.heads),
                     .vocab = size("vocab", kLargestShape.vocab, published.vocab),
                     .context = size("context", kLargestShape.context, published.context)};
  if (!section.Find("head_width") && shape.width % shape.heads != 0) {
    item.Refuse("width (", shape.width, ") is not a multiple of heads (", shape.heads,
                "); change one of them, or give head_width");
  }
  shape.head_width = size("head_width", kLargestShape.head_width, shape.width / shape.heads);
  shape.mlp_width = size("mlp_width", kLargestShape.mlp_width, 4 * shape.width);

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

v1::Model ReadModel(const Value& item) {
  if (item.node().kind == YamlNode::Kind::kMap) return ReadCustomShape(item);
  absl::StatusOr<v1::Model> model = ModelNamed(item.Text());
  if (!model.ok()) item.Refuse(model.status().message());
  return *std::move(model);
}

}  // namespace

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
