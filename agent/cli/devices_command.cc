#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <iostream>

#include "agent/cli/commands.h"
#include "agent/devices/discovery.h"
#include "agent/devices/host.h"
#include "common/device_rows.h"
#include "common/paths.h"
#include "common/text.h"

namespace ridgeline {
namespace {

void PrintFact(const std::string& name, const std::string& value) {
  if (value.empty()) return;
  const std::string indent(26, ' ');
  const std::string label = "  " + absl::StrReplaceAll(name, {{"_", " "}});
  std::cout << Wrapped(Printable(value), indent).replace(0, label.size(), label);
}

void PrintFacts(const google::protobuf::Map<std::string, std::string>& facts) {
  for (const auto& [name, value] : std::map<std::string, std::string>(facts.begin(), facts.end())) {
    PrintFact(name, value);
  }
}

void PrintForPeople(const v1::Host& host, const std::vector<LocalDevice>& devices) {
  std::cout << "Host " << Printable(host.agent()) << "\n";
  PrintFacts(host.facts());
  for (const auto& [device, runner] : devices) {
    std::cout << "\n"
              << Printable(absl::StrCat(device.name(), " (", device.device_id(), ")")) << "\n";
    PrintFact("unusable", device.unusable());
    PrintFact("kind", device.kind());
    PrintFact("backend", device.backend());
    PrintFact("vendor", device.vendor());
    PrintFact("driver", device.driver());
    PrintFact("engine", device.engine_version());
    PrintFact("precisions", absl::StrJoin(device.precisions(), ", "));
    PrintFact("memory", device.has_memory_bytes() ? HumanBytes(device.memory_bytes()) : "");
    PrintFact("usable cores", ExactText(CountOrNull(device.usable_cores())));
    PrintFacts(device.facts());
  }
}

}  // namespace

absl::Status ShowDevices(const std::string& agent, Format format) {
  const SystemFiles files;
  const v1::Host host = DescribeHost(files, ValidUtf8(agent), {});
  const std::vector<LocalDevice> devices = DiscoverDevices(files, host.agent(), ProgramDirectory());
  if (format == Format::kTable) {
    PrintForPeople(host, devices);
    return absl::OkStatus();
  }
  const auto writer = RowWriter::Create(format, DeviceColumns(), std::cout);
  for (const LocalDevice& local : devices) writer->Write(DeviceCells(local.device, host));
  writer->Finish();
  return absl::OkStatus();
}

}  // namespace ridgeline
