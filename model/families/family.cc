#include "model/families/family.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "model/error.h"

namespace ridgeline {

// Each is in the file of its name.
Family Gpt2Family();
Family LlamaFamily();
Family Qwen2Family();
Family Qwen3Family();
Family Qwen3MoeFamily();
Family GraniteMoeFamily();

std::span<const Family> Families() {
  static const std::vector<Family> families = {Gpt2Family(),  LlamaFamily(),    Qwen2Family(),
                                               Qwen3Family(), Qwen3MoeFamily(), GraniteMoeFamily()};
  return families;
}

std::vector<std::string_view> FamilyNames() {
  std::vector<std::string_view> names;
  std::ranges::transform(Families(), std::back_inserter(names), &Family::name);
  return names;
}

const Family& FamilyNamed(std::string_view name) {
  const auto found = std::ranges::find(Families(), name, &Family::name);
  if (found != Families().end()) return *found;
  throw Error(Fault::kUnsupported, "this release has no family '", name, "'; upgrade it");
}

std::span<const NamedModel> NamedModels() {
  static const std::vector<NamedModel> models = [] {
    std::vector<NamedModel> all;
    for (const Family& family : Families())
      all.insert(all.end(), family.published.begin(), family.published.end());
    return all;
  }();
  return models;
}

const NamedModel* FindNamedModel(std::string_view name) {
  const auto is = [&](std::string_view known) {
    const auto lower = [](unsigned char letter) { return std::tolower(letter); };
    return std::ranges::equal(known, name, {}, lower, lower);
  };
  for (const NamedModel& model : NamedModels()) {
    if (is(model.name) || is(model.hub_id) || is(model.hub_id.substr(model.hub_id.find('/') + 1)))
      return &model;
  }
  return nullptr;
}

const NamedModel* FindNamedModel(std::string_view gguf_architecture, double parameters,
                                 double tolerance) {
  static const std::vector<int64_t> counts = [] {
    std::vector<int64_t> all;
    for (const NamedModel& model : NamedModels()) all.push_back(Parameters(model.shape));
    return all;
  }();
  for (size_t i = 0; i < counts.size(); ++i) {
    const Architecture& shape = NamedModels()[i].shape;
    if (FamilyNamed(shape.family).gguf_name() != gguf_architecture) continue;
    // A file may store a tied head a second time.
    for (const int64_t head : {int64_t{0}, shape.tied_head ? shape.vocab * shape.width : 0}) {
      if (std::abs(static_cast<double>(counts[i] + head) - parameters) <= tolerance)
        return &NamedModels()[i];
    }
  }
  return nullptr;
}

}  // namespace ridgeline
