#include <absl/strings/str_cat.h>

#include <iostream>

#include "common/rpc/device_rows.h"
#include "common/rpc/engine_offers.h"
#include "common/system/clock.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/commands/connection.h"
#include "coordinator/present/health_text.h"
#include "coordinator/scheduling/overview.h"
#include "measure/keys.h"

namespace ridgeline {
namespace {

std::string NotesOn(const v1::Device& device) {
  const std::string usable = UsableEngines(device);
  std::string notes;
  const auto note = [&](const auto&... parts) {
    notes += Wrapped(Printable(absl::StrCat(device.device_id(), parts...)));
  };
  if (!usable.empty() && usable != kOwnEngine) note(" has the engines ", usable);
  if (!device.unusable().empty() && Lists(device, kOwnEngine))
    note(usable.empty() ? " is unusable: " : " lacks ridgeline: ", device.unusable());
  for (const v1::Engine& engine : device.engines()) {
    if (!engine.unusable().empty()) note(" lacks ", engine.name(), ": ", engine.unusable());
  }
  return notes;
}

void PrintForPeople(const v1::ListAgentsResponse& fleet) {
  std::vector<std::vector<std::string>> rows;
  std::string notes;
  for (const v1::AgentStatus& agent : fleet.agents()) {
    const absl::Duration silence = SystemClock().Now() - ParseUtc(agent.last_contact());
    for (const v1::Device& device : agent.devices()) {
      rows.push_back({agent.host().agent(), Shortened(Printable(device.name()), 32), device.kind(),
                      device.backend(), StateOfDevice(agent, device),
                      agent.health().empty() ? "" : HealthStateOf(agent, device),
                      HumanDuration(std::max(0.0, absl::ToDoubleSeconds(silence))) + " ago",
                      LabelsText(agent.host())});
      notes += NotesOn(device);
      if (const v1::DeviceHealth* known = HealthOf(agent, device);
          known != nullptr && !known->checks().empty())
        notes += Wrapped(Printable(device.device_id()) + " has warnings. " + WarningsText(*known));
    }
    for (const v1::Rest& rest : agent.rests()) {
      notes += Wrapped(Printable(absl::StrCat(rest.device_id(), " keeps crashing, and rests until ",
                                              rest.until(), ": ", rest.last_crash())));
    }
  }
  std::cout << AlignedTable({col::kAgent, "device", "kind", col::kBackend, "state", "health",
                             "last contact", col::kLabels},
                            rows)
            << notes;
}

}  // namespace

absl::Status ShowAgents(const Endpoint& endpoint, Format format) {
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint));
  ASSIGN_OR_RETURN(const v1::ListAgentsResponse fleet, connection->ListAgents({}));
  if (fleet.agents().empty()) {
    std::cerr << "No agent has registered. `agent devices` shows what this machine offers.\n";
  }
  if (format == Format::kTable) {
    PrintForPeople(fleet);
    return absl::OkStatus();
  }
  Columns columns = DeviceColumns();
  columns.insert(columns.end(), {"state", "last_contact", "rests_until", "last_crash", "health"});
  const auto writer = RowWriter::Create(format, columns, std::cout);
  for (const v1::AgentStatus& agent : fleet.agents()) {
    for (const v1::Device& device : agent.devices()) {
      std::vector<Cell> row = DeviceCells(device, agent.host());
      const auto rest = std::ranges::find(agent.rests(), device.device_id(), &v1::Rest::device_id);
      const bool rests = rest != agent.rests().end();
      row.insert(
          row.end(),
          {StateOfDevice(agent, device), agent.last_contact(), rests ? Cell(rest->until()) : Cell(),
           rests ? Cell(rest->last_crash()) : Cell(), HealthStateOf(agent, device)});
      writer->Write(row);
    }
  }
  writer->Finish();
  return absl::OkStatus();
}

}  // namespace ridgeline
