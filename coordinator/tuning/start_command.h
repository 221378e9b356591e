#pragma once

#include <filesystem>
#include <string>

#include "coordinator/analysis/result_row.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

struct Deployment {
  std::string model;             // As a sweep names it, or its absolute path.
  int64_t context = 0;           // Of one user.
  std::filesystem::path folder;  // Of the engines file, if that is on this machine.
};

// One line for a shell, which starts the engine as it ran for `row`. It is made of the row's
// declaration, in which secrets are hidden. Empty for an engine that Ridgeline does not start.
std::string StartCommand(const ResultRow& row, const v1::Engine& offer,
                         const Deployment& deployment);

}  // namespace ridgeline
