#include <absl/strings/str_cat.h>

#include <iostream>

#include "common/clock.h"
#include "common/device_rows.h"
#include "common/status.h"
#include "common/text.h"
#include "coordinator/cli/connection.h"

namespace ridgeline {
namespace {

std::string StateOf(const v1::AgentStatus& agent, const v1::Device& device) {
  if (!agent.connected()) return "offline";
  if (!device.unusable().empty()) return "unusable";
  return std::ranges::count(agent.busy_device_ids(), device.device_id()) > 0 ? "busy" : "idle";
}

void PrintForPeople(const v1::ListAgentsResponse& fleet) {
  std::vector<std::vector<std::string>> rows;
  std::string notes;
  for (const v1::AgentStatus& agent : fleet.agents()) {
    const absl::Duration silence = SystemClock().Now() - ParseUtc(agent.last_contact());
    for (const v1::Device& device : agent.devices()) {
      rows.push_back({agent.host().agent(), Shortened(Printable(device.name()), 32), device.kind(),
                      device.backend(), StateOf(agent, device),
                      HumanDuration(std::max(0.0, absl::ToDoubleSeconds(silence))) + " ago",
                      LabelsText(agent.host())});
      if (device.unusable().empty()) continue;
      notes += Wrapped(Printable(device.device_id() + " is unusable: " + device.unusable()));
    }
  }
  std::cout << AlignedTable(
                   {"agent", "device", "kind", "backend", "state", "last contact", "labels"}, rows)
            << notes;
}

}  // namespace

absl::Status ShowAgents(const Endpoint& endpoint, Format format) {
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint));
  ASSIGN_OR_RETURN(const v1::ListAgentsResponse fleet, connection->ListAgents());
  if (fleet.agents().empty()) {
    std::cerr << "No agent has registered. `agent devices` shows what this machine offers.\n";
  }
  if (format == Format::kTable) {
    PrintForPeople(fleet);
    return absl::OkStatus();
  }
  std::vector<std::string> columns = DeviceColumns();
  columns.insert(columns.end(), {"state", "last_contact"});
  const auto writer = RowWriter::Create(format, columns, std::cout);
  for (const v1::AgentStatus& agent : fleet.agents()) {
    for (const v1::Device& device : agent.devices()) {
      std::vector<Cell> row = DeviceCells(device, agent.host());
      row.insert(row.end(), {StateOf(agent, device), agent.last_contact()});
      writer->Write(row);
    }
  }
  writer->Finish();
  return absl::OkStatus();
}

}  // namespace ridgeline
