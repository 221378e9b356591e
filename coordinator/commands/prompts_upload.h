#pragma once

#include <filesystem>
#include <vector>

#include "coordinator/commands/connection.h"

namespace ridgeline {

// The files of prompts that one sweep names, on their way to the coordinator.
class PromptsUpload {
 public:
  // Relative paths start in that folder.
  explicit PromptsUpload(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Reads and checks a file, and gives its value of the column `prompts`.
  absl::StatusOr<std::string> Add(const std::string& path);

  absl::Status Send(Connection& connection, const std::string& idempotency_key);

 private:
  std::filesystem::path folder_;
  std::vector<v1::StorePromptsRequest> parts_;
};

}  // namespace ridgeline
