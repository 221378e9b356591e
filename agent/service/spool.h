#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <vector>

#include "ridgeline/v1/agent.pb.h"

namespace ridgeline {

// Results that the coordinator has not acknowledged, as a file each. A file is the line
// "ridgeline-spool 1 SHA256" and then a ReportResultRequest with that checksum. One thread may add
// while another removes.
class Spool {
 public:
  struct Entry {
    std::filesystem::path file;
    v1::ReportResultRequest report;
  };

  // It recovers only the results of `agent`, since a token may be good for no other name.
  Spool(std::filesystem::path folder, std::string agent)
      : folder_(std::move(folder)), agent_(std::move(agent)) {}

  // What earlier runs left, oldest first. A file that cannot be used is named in the log and kept.
  std::vector<Entry> Recover();

  // Returns the file, once it would survive a power cut.
  absl::StatusOr<std::filesystem::path> Add(const v1::ReportResultRequest& report);

  static void Remove(const std::filesystem::path& file);

 private:
  std::filesystem::path folder_;
  std::string agent_;
  int64_t last_number_ = 0;
};

}  // namespace ridgeline
