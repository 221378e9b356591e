#include "coordinator/tasks/health.h"

#include <absl/strings/str_cat.h>
#include <fnmatch.h>

#include <iostream>

#include "common/rpc/device_rows.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/commands/filters.h"
#include "coordinator/health/checks.h"
#include "coordinator/present/health_text.h"
#include "coordinator/scheduling/device_selection.h"
#include "coordinator/scheduling/overview.h"
#include "coordinator/tasks/target.h"

namespace ridgeline {
namespace {

struct CheckedDevice {
  v1::Host host;
  v1::Device device;
  std::vector<v1::HealthCheck> checks;

  int64_t Count(const char* state) const {
    return std::ranges::count(checks, state, &v1::HealthCheck::state);
  }
  bool WasMissed() const {
    return std::ranges::all_of(checks, &std::string::empty, &v1::HealthCheck::measured);
  }
};

bool Passes(const v1::ResultFilter& filter, const v1::Device& device, const v1::Host& host) {
  static const ColumnIndex columns(DeviceColumns());
  const ResultRow row(columns, DeviceCells(device, host));
  const auto has_value = [&](const v1::ColumnFilter& test) {
    return std::ranges::any_of(test.values(), [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), row.Text(test.column()).c_str(), FNM_CASEFOLD) == 0;
    });
  };
  const auto has_label = [&](const auto& label) {
    return host.labels().contains(label.first) && host.labels().at(label.first) == label.second;
  };
  return HasHealth(device) && std::ranges::all_of(filter.columns(), has_value) &&
         std::ranges::all_of(filter.labels(), has_label);
}

class HealthCommand {
 public:
  HealthCommand(SweepSession& session, const HealthOptions& options, v1::ResultFilter filter,
                bool is_embedded)
      : session_(session),
        options_(options),
        filter_(std::move(filter)),
        is_embedded_(is_embedded) {}

  absl::StatusOr<std::vector<CheckedDevice>> Run() {
    ASSIGN_OR_RETURN(const auto connection, session_.Connect());
    ASSIGN_OR_RETURN(const v1::ListAgentsResponse before, connection->ListAgents({}));
    std::vector<std::string> ids;
    ForEachDevice(before, [&](const v1::AgentStatus& agent, const v1::Device& device) {
      if (!agent.connected()) return;
      ids.push_back(device.device_id());
      ++devices_by_agent_[agent.host().agent()];
    });
    v1::SweepStatus status;
    if (!ids.empty()) {
      ASSIGN_OR_RETURN(status, Measure(ids));
    }
    v1::ListAgentsRequest request;
    request.set_with_all_checks(true);
    ASSIGN_OR_RETURN(const v1::ListAgentsResponse after, connection->ListAgents(request));
    std::vector<CheckedDevice> devices;
    ForEachDevice(after, [&](const v1::AgentStatus& agent, const v1::Device& device) {
      const v1::DeviceHealth* const known = HealthOf(agent, device);
      CheckedDevice& checked = devices.emplace_back(agent.host(), device);
      if (!ids.empty() && known != nullptr && known->sweep_id() >= status.sweep_id()) {
        checked.checks.assign(known->checks().begin(), known->checks().end());
      } else if (!agent.connected()) {
        checked.checks = health::UnknownChecks(
            device, "its agent has been away since " + agent.last_contact(), "start its agent");
      } else {
        checked.checks = health::UnknownChecks(device, "it was not measured in time",
                                               "check again when it is idle");
      }
    });
    return devices;
  }

 private:
  void ForEachDevice(const v1::ListAgentsResponse& fleet, const auto& visit) const {
    for (const v1::AgentStatus& agent : fleet.agents()) {
      for (const v1::Device& device : agent.devices()) {
        if ((agent.connected() || !is_embedded_) && Passes(filter_, device, agent.host()))
          visit(agent, device);
      }
    }
  }

  absl::StatusOr<v1::SweepStatus> Measure(const std::vector<std::string>& ids) {
    const int64_t soak_seconds = options_.soaks ? options_.soak_seconds : 0;
    v1::SubmitSweepRequest request;
    request.set_file_name("health");
    request.set_file_text(
        absl::StrCat("workload: health\nsoak_seconds: ", soak_seconds, "\n",
                     filter_.ByteSizeLong() > 0 ? "devices: {id: " + YamlList(ids) + "}\n" : ""));
    int64_t most_on_one_machine = 0;
    for (const auto& [agent, count] : devices_by_agent_)
      most_on_one_machine = std::max(most_on_one_machine, count);
    request.set_deadline_seconds(absl::ToDoubleSeconds(options_.deadline) +
                                 most_on_one_machine * soak_seconds);
    return session_.Run(request, [&](const v1::SweepStatus& status) {
      session_.ShowProgress(status);
      return AwaitsOnlyAbsentAgents(status) ? "the agents that are left have gone away" : "";
    });
  }

  bool AwaitsOnlyAbsentAgents(const v1::SweepStatus& status) const {
    int64_t left = status.total();
    for (const auto& [outcome, count] : status.finished()) left -= count;
    for (const std::string& activity : status.activities()) {
      const size_t end = activity.find(kAwaySince);
      const auto agent = devices_by_agent_.find(activity.substr(0, end));
      if (end != std::string::npos && agent != devices_by_agent_.end()) left -= agent->second;
    }
    return status.total() > 0 && status.running() == 0 && left <= 0;
  }

  SweepSession& session_;
  const HealthOptions& options_;
  v1::ResultFilter filter_;
  bool is_embedded_;
  std::map<std::string, int64_t> devices_by_agent_;
};

void PrintChecks(const std::vector<CheckedDevice>& devices, Format format) {
  const auto writer = RowWriter::Create(format,
                                        {col::kAgent, col::kDeviceId, col::kDeviceName, "check",
                                         "state", "measured", "expected", "basis", "remedy"},
                                        std::cout);
  for (const auto& [host, device, checks] : devices) {
    for (const v1::HealthCheck& check : checks)
      writer->Write({host.agent(), device.device_id(), device.name(), check.check(), check.state(),
                     TextOrNull(check.measured()), TextOrNull(check.expected()),
                     TextOrNull(check.basis()), TextOrNull(check.remedy())});
  }
  writer->Finish();
}

// Of a large fleet, only the devices that warn or that nothing is known of.
void PrintChecksForPeople(const std::vector<CheckedDevice>& devices) {
  constexpr size_t kMostListed = 8;
  for (const CheckedDevice& checked : devices) {
    const bool is_unknown = checked.WasMissed();
    if (devices.size() > kMostListed && checked.Count(health::kWarn) == 0 && !is_unknown) continue;
    std::cout << Wrapped(
        Printable(absl::StrCat(checked.device.name(), " (", checked.device.device_id(), ")")));
    for (const v1::HealthCheck& check : checked.checks) {
      std::string text = is_unknown ? Printable(check.basis()) : CheckText(check);
      if (!check.remedy().empty()) text += ". Remedy: " + Printable(check.remedy());
      std::cout
          << Wrapped(text, std::string(11, ' ')).replace(2, check.state().size(), check.state());
      if (is_unknown) break;
    }
  }
}

}  // namespace

absl::Status CheckHealth(const Endpoint& endpoint, const HealthOptions& options, Format format) {
  ASSIGN_OR_RETURN(v1::ResultFilter filter, BuildFilter(options.devices));
  ASSIGN_OR_RETURN(
      const auto session,
      SweepSession::Open(endpoint,
                         {.engines_file = options.engines_file,
                          .found_engines = options.engines_file.empty() ? LlamaOnPath() : "",
                          .shows_start = true}));
  ASSIGN_OR_RETURN(
      const std::vector<CheckedDevice> devices,
      HealthCommand(*session, options, std::move(filter), endpoint.server.empty()).Run());
  session->ClearProgress();
  if (devices.empty())
    return absl::FailedPreconditionError(
        "no device matches; `coordinator agents` lists those that there are");
  format == Format::kTable ? PrintChecksForPeople(devices) : PrintChecks(devices, format);
  std::cout.flush();
  if (session->is_interrupted()) return absl::CancelledError("Interrupted.");
  const int64_t warned = std::ranges::count_if(
      devices, [](const CheckedDevice& one) { return one.Count(health::kWarn) > 0; });
  const int64_t missed = std::ranges::count_if(devices, &CheckedDevice::WasMissed);
  const std::string summary = absl::StrCat(
      warned == 0 ? "No check warns"
                  : absl::StrCat(warned, " of ", Counted(std::ssize(devices), "device"),
                                 warned == 1 ? " has" : " have", " a warning"),
      missed > 0 ? ", and " + Counted(missed, "device") + " could not be measured" : "");
  if (warned > 0 && options.fails_on_warning) return absl::AbortedError(summary);
  if (missed > 0 && options.fails_on_warning) return UndecidedError(summary);
  std::cerr << summary << ".\n";
  return absl::OkStatus();
}

}  // namespace ridgeline
