#pragma once

#include <functional>
#include <map>

#include "model/formats/gguf.h"
#include "model/ledger.h"

// From a checkpoint's header to its ledger.
namespace ridgeline {

struct ListedTensor {
  enum class Role {
    kMatrix,   // Multiplied by. A matrix's scales are such a tensor with no weights.
    kVector,   // Read whole.
    kTable,    // Looked up in.
    kSkipped,  // Part of a layer that runs, but never read.
    kResting,  // Part of a draft block or a tower.
  };

  std::string name;
  Role role = Role::kVector;
  Operator op = Operator::kNorm;
  int64_t layer = 0;  // What follows the last layer has the count of layers.
  double weights = 0;
  double bytes = 0;
  int64_t row = 1;  // The length of one.
};

// What a header says of each tensor and layer.
struct Inventory {
  Ledger model;  // Without stages and sums.
  int64_t layers = 0;
  std::vector<ListedTensor> tensors;
  // With no head among those, the token table once more.
  std::optional<ListedTensor> tied_head;
  std::multimap<int64_t, Stage> mixers;  // Each layer's attention and recurrence, with no weights.
};

// Gives indices into the ledger's `places`. A tensor is null for a layer's own cache and state.
using Placer = std::function<int64_t(int64_t layer, const ListedTensor* tensor)>;
Ledger LedgerOf(const Inventory& inventory, const Placer& place_of = nullptr);

// These throw Error, with Fault::kUnsupported for a tensor or a key of a kind that has no known
// cost. Messages start with `origin`.
Inventory InventoryOf(const Gguf& gguf, const std::string& origin);
Inventory InventoryOf(const nlohmann::json& config,
                      const std::map<std::string, StoredTensor>& tensors,
                      const std::string& origin);

// Of a GGUF file, or of a folder with a config and safetensors. Only headers are read. `files` are
// the folder's weights, if they are not on disk.
Inventory ReadInventory(const std::filesystem::path& checkpoint,
                        const FileOpener& open = OpenOnDisk,
                        std::vector<std::filesystem::path> files = {});

template <typename... Parts>
Error UnknownKind(const std::string& origin, const Parts&... parts) {
  return Error(Fault::kUnsupported, origin, " has ", parts...,
               ", whose cost Ridgeline cannot count");
}

}  // namespace ridgeline
