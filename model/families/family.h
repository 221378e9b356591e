#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/architecture.h"
#include "model/families/config_file.h"
#include "model/tensors.h"

namespace ridgeline {

// Where a checkpoint keeps a tensor: in the stored one of this name and dims, from some row on.
struct Placement {
  std::string name;  // Without the prefix that all but the head's have.
  std::vector<int64_t> dims;
  int64_t first_row = 0;
  bool transposed = false;  // Its rows are the stored tensor's columns.

  // Among the stored numbers.
  int64_t IndexOf(int64_t row, int64_t column, int64_t columns) const {
    return transposed ? column * dims.back() + first_row + row
                      : (first_row + row) * columns + column;
  }
};

// A model that sweeps may name.
struct NamedModel {
  std::string_view name;  // As results store it.
  std::string_view hub_id;
  Architecture shape;
};

// Maps one `model_type`'s config and tensor names onto an Architecture. It computes nothing.
struct Family {
  std::string_view name;
  // The family's traits, for a custom shape to add its sizes to.
  Architecture traits;
  // `model` starts as those. Throws Error.
  void (*read_config)(ConfigFile& config, Architecture& model);
  // The places to look in, the usual one first.
  std::vector<Placement> (*place)(const Architecture& model, const TensorId& id);
  std::vector<NamedModel> published;
  struct InGguf {
    std::string_view architecture;    // If it is not `name`.
    bool rotates_neighbours = false;  // Each head's queries and keys are stored in that order.
  } in_gguf;
  std::string_view gguf_name() const {
    return in_gguf.architecture.empty() ? name : in_gguf.architecture;
  }
};

std::span<const Family> Families();
std::vector<std::string_view> FamilyNames();
// Throws Error if there is none.
const Family& FamilyNamed(std::string_view name);

// Of all families, from gpt2-small on.
std::span<const NamedModel> NamedModels();
// Accepts the name or the Hub id, with or without its owner, in any letter case. Null if unknown.
const NamedModel* FindNamedModel(std::string_view name);

// The one that llama-bench would describe so, as "llama 7B" with 6.74 billion. Null if none.
const NamedModel* FindNamedModel(std::string_view gguf_architecture, double parameters,
                                 double tolerance);

}  // namespace ridgeline
