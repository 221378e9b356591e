#include "model/headers/inventory.h"

#include <algorithm>

#include "model/checkpoint.h"
#include "model/formats/gguf_names.h"
#include "model/formats/json_file.h"
#include "model/formats/safetensors.h"

namespace ridgeline {
namespace {

using Role = ListedTensor::Role;

// One layer's launches, by their operator and place.
using LayerStages = std::map<std::pair<Operator, int64_t>, Stage>;

Stage& StageIn(LayerStages& layer, Operator op, int64_t place) {
  return layer.try_emplace({op, place}, Stage{.op = op, .place = place}).first->second;
}

void AddTensor(const ListedTensor& tensor, Stage& stage) {
  if (tensor.role == Role::kVector) {
    stage.vector_bytes += tensor.bytes;
    return;
  }
  stage.weights += tensor.weights;
  stage.weight_bytes += tensor.bytes;
  if (tensor.row % 256 != 0) stage.short_weights += tensor.weights;
}

// Adds what an Architecture's layer would have around such weights: activations, a norm before the
// mixer and one before the MLP, and a rotation.
void Complete(LayerStages& layer, const Ledger& model, int64_t place) {
  using enum Operator;
  const double width = model.width;
  const auto has = [&](Operator op) {
    return std::ranges::any_of(layer, [&](const auto& entry) { return entry.first.first == op; });
  };
  const double norms = std::max(int{has(kQkv)} + int{has(kMlpUp) || has(kExperts)}, 1);
  StageIn(layer, kNorm, place);
  if (has(kAttention)) {
    Stage& attention = StageIn(layer, kAttention, place);
    attention.numbers = attention.cached_numbers + attention.pair_flops / 2;
    StageIn(layer, kRotary, place).numbers = attention.numbers;
  }
  for (auto& [key, stage] : layer) {
    const double across = stage.weights / width;
    if (stage.op == kNorm) {
      stage.launches = stage.place == place ? norms : 1;
      stage.vector_bytes /= stage.launches;
      stage.numbers = 2 * width;
    }
    if (stage.op == kQkv || stage.op == kRouter || stage.op == kHead)
      stage.numbers = width + across;
    if (stage.op == kAttentionOutput || stage.op == kMlpDown) stage.numbers = 2 * width + across;
    if (stage.op == kMlpUp) stage.numbers = width + across / 2;
    if (stage.op == kExperts) stage.numbers = 3 * width + model.experts;
  }
}

}  // namespace

Ledger LedgerOf(const Inventory& inventory, const Placer& place_of) {
  const auto place = [&](int64_t layer, const ListedTensor* tensor) {
    return place_of ? place_of(layer, tensor) : 0;
  };
  Ledger ledger = inventory.model;
  std::map<int64_t, LayerStages> layers;
  for (auto [layer, mixer] : inventory.mixers) {
    mixer.place = place(layer, nullptr);
    layers[layer][{mixer.op, mixer.place}] = mixer;
  }
  const auto add = [&](const ListedTensor& tensor) {
    AddTensor(tensor, StageIn(layers[tensor.layer], tensor.op, place(tensor.layer, &tensor)));
  };
  Stage embed{.op = Operator::kEmbed, .numbers = 2.0 * ledger.width};
  for (const ListedTensor& tensor : inventory.tensors) {
    ledger.parameters += tensor.weights;
    ledger.weight_bytes += tensor.bytes;
    if (tensor.role == Role::kMatrix || tensor.role == Role::kVector) {
      add(tensor);
    } else if (!inventory.tied_head || tensor.name != inventory.tied_head->name) {
      ledger.resting_weights += tensor.weights;
      if (tensor.role == Role::kTable && tensor.weights > 0)
        embed.vector_bytes += tensor.bytes * tensor.row / tensor.weights;
    }
  }
  if (inventory.tied_head) add(*inventory.tied_head);
  Stage& argmax =
      StageIn(layers[inventory.layers], Operator::kArgmax, place(inventory.layers, nullptr));
  argmax.numbers = ledger.vocab;

  std::map<Stage, double> launches = {{embed, 1}};
  for (auto& [index, layer] : layers) {
    Complete(layer, ledger, place(index, nullptr));
    double numbers = 0;
    for (auto& [key, stage] : layer) {
      stage.is_final = index == inventory.layers;
      numbers += stage.is_final ? 0 : stage.numbers / 2;  // Each is written, and then read.
      const double count = std::exchange(stage.launches, 1);
      launches[stage] += count;
    }
    ledger.held_numbers = std::max(ledger.held_numbers, numbers);
    ledger.kept_numbers += numbers;
  }
  for (const auto& [stage, count] : launches) ledger.stages.emplace_back(stage).launches = count;
  return ledger;
}

Inventory ReadInventory(const std::filesystem::path& checkpoint, const FileOpener& open,
                        std::vector<std::filesystem::path> files) {
  constexpr size_t kMostTensors = 1'000'000;
  if (IsGguf(checkpoint)) return InventoryOf(ReadGgufWithoutTokens(checkpoint, open), checkpoint);
  const nlohmann::json config = ReadJsonObject(checkpoint / kConfigFile);
  if (files.empty()) files = WeightFiles(checkpoint);
  std::map<std::string, StoredTensor> tensors;
  for (const std::filesystem::path& file : files) {
    for (auto& [name, tensor] : ListSafetensors(file, open)) {
      tensor.file = std::filesystem::path();  // A mixture has so many that their paths weigh.
      tensors[name] = std::move(tensor);
    }
    if (tensors.size() > kMostTensors)
      throw Error(Fault::kInvalid, checkpoint.string(), " passes the limit of ", kMostTensors,
                  " tensors");
  }
  return InventoryOf(config, tensors, checkpoint);
}

}  // namespace ridgeline
