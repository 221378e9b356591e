#pragma once

#include <absl/status/statusor.h>

#include "model/ledger.h"
#include "model/model_label.h"

namespace ridgeline {

// A model that an engine has by a name of its own, and whose file Ridgeline never sees.
struct EnginesOwnModel {
  std::string name;
  std::string digest;
  ModelLabel label;
  absl::StatusOr<Ledger> ledger = absl::UnknownError("");
};

}  // namespace ridgeline
