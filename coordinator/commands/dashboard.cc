
#include <nlohmann/json.hpp>

#include "common/rpc/engine_offers.h"
#include "common/system/checksum.h"
#include "common/system/clock.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/commands/commands.h"
#include "coordinator/commands/connection.h"
#include "coordinator/present/health_text.h"
#include "coordinator/present/status_table.h"
#include "coordinator/report/report.h"
#include "coordinator/scheduling/overview.h"

namespace ridgeline {
namespace {

using Json = nlohmann::json;
using Body = absl::StatusOr<std::string>;

// Changes whenever the results do.
std::string EditionOf(const v1::GetStatusResponse& status) {
  std::string counts;
  for (const v1::SweepStatus& sweep : status.sweeps())
    absl::StrAppend(&counts, sweep.sweep_id(), OutcomeText(sweep), sweep.finished_at(), "\n");
  return Sha256(counts);
}

Body LiveData(Connection& connection) {
  constexpr int kRecentSweeps = 8;
  ASSIGN_OR_RETURN(const v1::GetStatusResponse status, connection.GetStatus(""));
  ASSIGN_OR_RETURN(const v1::ListAgentsResponse fleet, connection.ListAgents({}));
  Json live = {{"edition", EditionOf(status)}, {"sweeps", Json::array()}, {"fleet", Json::array()}};
  for (auto sweep = status.sweeps().rbegin(); sweep != status.sweeps().rend(); ++sweep) {
    if (sweep->has_finished_at() && sweep - status.sweeps().rbegin() >= kRecentSweeps) continue;
    live["sweeps"].push_back(
        {{"id", sweep->sweep_id()},
         {"name", Printable(sweep->name())},
         {"state", sweep->state()},
         {"progress", sweep->progress()},
         {"cases", absl::StrCat(FinishedCases(*sweep), "/", sweep->total())},
         {"left", sweep->has_seconds_left() ? HumanDuration(sweep->seconds_left()) : ""},
         {"note",
          Printable(sweep->activities().empty() ? OutcomeText(*sweep) + " " + sweep->reason()
                                                : sweep->activities(0))}});
  }
  for (const v1::AgentStatus& agent : fleet.agents()) {
    for (const v1::Device& device : agent.devices()) {
      const v1::DeviceHealth* const health = HealthOf(agent, device);
      live["fleet"].push_back(
          {{col::kAgent, Printable(agent.host().agent())},
           {"device", Printable(device.name())},
           {col::kBackend, Printable(device.backend())},
           {"state", StateOfDevice(agent, device)},
           {"health", HealthStateOf(agent, device)},
           {"warnings", health != nullptr ? WarningsText(*health) : ""},
           {"last_contact", agent.last_contact()},
           {"note", UsableEngines(device).empty() ? Printable(device.unusable()) : ""}});
    }
  }
  return live.dump();
}

Body ResultsData(Connection& connection) {
  ASSIGN_OR_RETURN(const v1::GetStatusResponse status, connection.GetStatus(""));
  ASSIGN_OR_RETURN(const v1::ListAgentsResponse fleet, connection.ListAgents({}));
  connection.HoldSnapshot();
  ASSIGN_OR_RETURN(
      const std::string report,
      ReportData({}, connection.Results(), connection.Provenance(), SystemClock().Now(), fleet));
  return absl::StrCat(R"({"edition": ")", EditionOf(status), R"(", "report": )", report, "}");
}

}  // namespace

std::vector<Route> DashboardRoutes(Server& server) {
  return {
      {"/", "text/html; charset=utf-8", []() -> Body { return ReportPage("null"); }},
      {"/live.json", "application/json", [&server] { return LiveData(*Connection::To(server)); }},
      {"/results.json", "application/json",
       [&server] { return ResultsData(*Connection::To(server)); }}};
}

}  // namespace ridgeline
