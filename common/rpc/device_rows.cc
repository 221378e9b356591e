#include "common/rpc/device_rows.h"

#include <absl/strings/str_join.h>

#include <array>
#include <map>
#include "common/rpc/engine_offers.h"
#include "common/text/key_values.h"
#include "measure/columns.h"
#include "measure/keys.h"

namespace ridgeline {
namespace {

constexpr std::array kDeviceFacts = {"instruction_sets", "caches",        "architecture",
                                     "pci_address",      "power_limit_w", "mig_parent"};
constexpr std::array kHostFacts = {"kernel", "os"};

std::map<std::string, std::string> Labels(const v1::Host& host) {
  return {host.labels().begin(), host.labels().end()};
}

Cell Fact(const google::protobuf::Map<std::string, std::string>& facts, const char* name) {
  const auto found = facts.find(name);
  return found == facts.end() ? Cell() : Cell(found->second);
}

}  // namespace

std::vector<std::string> DeviceColumns() {
  std::vector<std::string> columns = {
      col::kAgent,      col::kLabels,   col::kHardwareId, col::kDeviceId, col::kDeviceName,
      col::kDeviceKind, col::kVendor,   col::kBackend,    col::kDriver,   col::kEngineVersion,
      "precisions",     "memory_bytes", "usable_cores",   "unusable",     col::kRidgelineVersion};
  columns.insert(columns.end(), kDeviceFacts.begin(), kDeviceFacts.end());
  columns.insert(columns.end(), kHostFacts.begin(), kHostFacts.end());
  columns.insert(columns.end(), {"engines", "unusable_engines"});
  return columns;
}

std::vector<Cell> DeviceCells(const v1::Device& device, const v1::Host& host) {
  std::vector<Cell> cells = {host.agent(),
                             TextOrNull(KeyValueText(Labels(host))),
                             device.hardware_id(),
                             device.device_id(),
                             TextOrNull(device.name()),
                             TextOrNull(device.kind()),
                             TextOrNull(device.vendor()),
                             device.backend(),
                             TextOrNull(device.driver()),
                             TextOrNull(device.engine_version()),
                             TextOrNull(absl::StrJoin(device.precisions(), ",")),
                             CountOrNull(device.memory_bytes()),
                             CountOrNull(device.usable_cores()),
                             TextOrNull(UsableEngines(device).empty() ? device.unusable() : ""),
                             TextOrNull(host.ridgeline_version())};
  for (const char* name : kDeviceFacts) cells.push_back(Fact(device.facts(), name));
  for (const char* name : kHostFacts) cells.push_back(Fact(host.facts(), name));
  std::map<std::string, std::string> problems;
  if (!device.unusable().empty() && !UsableEngines(device).empty() && Lists(device, kOwnEngine))
    problems[kOwnEngine] = device.unusable();
  for (const v1::Engine& engine : device.engines()) {
    if (!engine.unusable().empty()) problems[engine.name()] = engine.unusable();
  }
  cells.insert(cells.end(),
               {TextOrNull(UsableEngines(device)), TextOrNull(KeyValueText(problems))});
  return cells;
}

std::string LabelsText(const v1::Host& host) {
  return absl::StrJoin(Labels(host), " ", absl::PairFormatter("="));
}

}  // namespace ridgeline
