#pragma once

#include <absl/container/flat_hash_map.h>

#include <set>
#include <string>

#include "common/devices/chip_name.h"

namespace ridgeline {

// Tells which devices are one piece of hardware.
class HardwareIndex {
 public:
  // The ids are empty for an imported device.
  void Add(const std::string& hardware_id, const std::string& device_id, const std::string& name);

  // For a device that was added. It is equal for the back ends and drivers of one piece, and
  // differs for unlike machines that had one host name. Empty if there is neither an id nor a name.
  std::string KeyOf(const std::string& hardware_id, const std::string& name) const;

 private:
  absl::flat_hash_map<std::string, ChipName> chips_;                // By name.
  absl::flat_hash_map<std::string, std::set<std::string>> models_;  // By target.
  absl::flat_hash_map<std::string, std::string> first_models_;      // By device id.
  std::set<std::string> reused_ids_;  // Hardware ids that unlike devices have had.
};

}  // namespace ridgeline
