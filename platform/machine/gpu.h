#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "platform/machine/system_files.h"

namespace ridgeline {

// A card, or a MIG instance of one, as the system sees it. What is unknown is empty or 0.
struct Gpu {
  std::string vendor;
  std::string kind;
  std::string name;
  std::string pci_address;
  std::string uuid;
  std::string parent_uuid;   // Of a MIG instance's card.
  bool partitioned = false;  // In MIG mode, where only its instances can compute.
  std::string driver;        // The vendor's kernel driver, with its version.
  std::string problem;       // Why that driver cannot be used, and the remedy.
  std::string sysfs_folder;
  std::string render_node;
  int64_t kfd_node = 0;  // By which ROCm orders cards.
  int64_t memory_bytes = 0;
  int64_t cache_bytes = 0;
  std::map<std::string, std::string> facts;
};

// Such as "/dev/dri/renderD128". Empty if the card has none.
inline std::string RenderNodeOf(const SystemFiles& files, const std::string& sysfs_folder) {
  const auto nodes = files.List(sysfs_folder + "/drm", "renderD");
  return nodes.empty() ? "" : "/dev/dri" + nodes.back().substr(nodes.back().rfind('/'));
}

}  // namespace ridgeline
