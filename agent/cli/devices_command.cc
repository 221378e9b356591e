#include <iostream>

#include "agent/cli/commands.h"
#include "agent/cli/device_text.h"
#include "common/rpc/device_rows.h"
#include "common/system/log.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "engines/kinds/engines_file.h"
#include "platform/machine/host.h"

namespace ridgeline {

absl::Status ShowDevices(const std::string& agent, const std::string& engines, Format format) {
  SetLogThreshold(Severity::kWarning);
  const SystemFiles files;
  const v1::Host host = DescribeHost(files, ValidUtf8(agent), {});
  DiscoveryOptions discovery = DefaultDiscovery(host.agent());
  ASSIGN_OR_RETURN(discovery.engines, ReadEnginesFile(engines));
  std::string idle;
  discovery.on_idle_backend = [&](const Backend& backend) {
    idle += "\n" + Wrapped(Printable("The back end " + backend.name +
                                     " is installed, and unusable: " + backend.problem +
                                     ". Check that this machine has such a card, and its driver."));
  };
  const std::vector<LocalDevice> devices = DiscoverDevices(files, discovery);
  if (format == Format::kTable) {
    std::cout << HostText(host);
    for (const LocalDevice& local : devices) std::cout << "\n" << DeviceText(local);
    std::cout << idle;
    return absl::OkStatus();
  }
  const auto writer = RowWriter::Create(format, DeviceColumns(), std::cout);
  for (const LocalDevice& local : devices) writer->Write(DeviceCells(local.device, host));
  writer->Finish();
  return absl::OkStatus();
}

}  // namespace ridgeline
