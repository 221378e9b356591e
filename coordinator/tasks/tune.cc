#include "coordinator/tasks/tune.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <iostream>
#include <thread>

#include "common/system/clock.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/budget.h"
#include "coordinator/present/explanation_text.h"
#include "coordinator/scheduling/device_selection.h"
#include "coordinator/tasks/tune_job.h"

namespace ridgeline {
namespace {

struct TunedDevice {
  storage::PlacedDevice placed;
  int64_t like_it = 0;  // The others of its class.
  absl::StatusOr<TuneAnswer> answer = absl::UnknownError("it was not tuned");
};

// One of each class.
absl::StatusOr<std::vector<TunedDevice>> DevicesToTune(SweepSession& session, v1::Plan plan,
                                                       const TuneOptions& options) {
  ASSIGN_OR_RETURN(const auto connection, session.Connect());
  ASSIGN_OR_RETURN(const v1::ListAgentsResponse fleet, connection->ListAgents({}));
  Devices connected;
  for (const v1::AgentStatus& agent : fleet.agents()) {
    for (const v1::Device& device : agent.devices()) {
      if (agent.connected() && !(options.gpu_memory_gbytes && device.backend() == "cpu"))
        connected.push_back({device, agent.host()});
    }
  }
  if (SelectDevices(plan, connected).empty() && options.target.devices.empty()) {
    v1::Plan on_software = plan;
    on_software.mutable_devices()->add_kinds("software");
    if (!SelectDevices(on_software, connected).empty()) plan = on_software;
  }
  if (!connected.empty()) RETURN_IF_ERROR(CheckEngines(plan, connected));
  plan.mutable_devices()->set_each_class(true);
  std::vector<TunedDevice> devices;
  for (const Devices& alike : GroupIntoTargets(plan, SelectDevices(plan, connected)))
    devices.push_back({alike.front(), std::ssize(alike) - 1});
  if (!devices.empty()) return devices;
  return absl::FailedPreconditionError(absl::StrCat("the engine runs on no ",
                                                    options.gpu_memory_gbytes ? "GPU" : "device",
                                                    " that matches; `agent devices` says why"));
}

// Machines work side by side, and the devices of one share its time.
void TuneAll(SweepSession& session, const TuneOptions& options, const Target::Model& model,
             std::vector<TunedDevice>& devices, absl::Duration end) {
  std::map<std::string, std::vector<TunedDevice*>> by_agent;
  for (TunedDevice& device : devices) by_agent[device.placed.host.agent()].push_back(&device);
  std::vector<std::jthread> threads;
  threads.reserve(by_agent.size());
  for (const auto& entry : by_agent) {
    threads.emplace_back([&, own = entry.second] {
      for (size_t i = 0; i < own.size(); ++i) {
        TuneJob job(session, options, model, own[i]->placed.device,
                    absl::ToDoubleSeconds(end - SystemClock().Monotonic()) / (own.size() - i));
        own[i]->answer =
            Capture([&] { return options.budget.empty() ? TuneSettings(job) : TuneUsers(job); });
        if (own[i]->answer.ok())
          own[i]->answer->findings = Union(own[i]->answer->findings, job.caveats);
      }
    });
  }
}

Columns ColumnsOfAnswer(const TuneOptions& options) {
  Columns columns = {col::kDeviceId,     col::kDeviceName,     col::kModel,     col::kEngine,
                     col::kPhase,        col::kSequenceLength, col::kNewTokens, col::kBatchSize,
                     col::kSettings,     col::kThreads,        col::kKvType,    col::kTokensPerSec,
                     col::kRoofFraction, col::kBound};
  if (options.budget.empty())
    columns = Union(columns, {"speedup", "speedup_low", "speedup_high", "verdict"});
  if (!options.kv_types.empty()) columns = Union(columns, {col::kPerplexity, "default_perplexity"});
  if (!options.budget.empty()) columns = Union(columns, {"within_budget", "budget_note"});
  for (const TimeLimit& limit : ParseBudget(options.budget).value_or(Budget()))
    columns = Union(columns, {limit.column});
  return Union(columns, {"command", col::kResultId, "findings"});
}

void PrintAnswers(const std::vector<TunedDevice>& devices, const TuneOptions& options,
                  Format format) {
  const Columns columns = ColumnsOfAnswer(options);
  const auto writer =
      format == Format::kTable ? nullptr : RowWriter::Create(format, columns, std::cout);
  for (const auto& [placed, like_it, answer] : devices) {
    if (!answer.ok()) continue;
    std::map<std::string, Cell> cells = answer->cells;
    (writer ? std::cerr : std::cout)
        << Bullets(Printable(absl::StrCat(
                       placed.device.name(), " (", placed.device.device_id(), ")",
                       like_it > 0 ? absl::StrCat(", for ", like_it, " more like it too") : "")),
                   answer->findings);
    if (!writer) {
      if (cells["command"].index() != 0)
        std::cout << "\n" << Printable(ExactText(cells["command"])) << "\n";
      continue;
    }
    cells["findings"] = absl::StrJoin(answer->findings, " ");
    std::vector<Cell> row;
    for (const std::string& column : columns) row.push_back(cells[column]);
    writer->Write(row);
  }
  if (writer) writer->Finish();
  std::cout.flush();
}

}  // namespace

absl::Status Tune(const Endpoint& endpoint, const TuneOptions& options, Format format) {
  // Ending a sweep that is late, and then the agent, takes about that long.
  const absl::Duration closing = absl::Seconds(std::min(2.0, options.seconds / 5));
  const absl::Duration end = SystemClock().Monotonic() + absl::Seconds(options.seconds) - closing;
  if (!options.budget.empty()) RETURN_IF_ERROR(ParseBudget(options.budget).status());
  if (options.budget.empty() && TraitsOfPhase(options.phase).needs_server)
    return absl::InvalidArgumentError(
        "serving is tuned for a budget; give one, as in --budget ttft_p99=500ms");
  if (options.context && *options.context < PositionsOfTrials(options))
    return absl::InvalidArgumentError(
        absl::StrCat("the trials take ", PositionsOfTrials(options),
                     " tokens, which is more than --context; lower --sequence-length"));
  ASSIGN_OR_RETURN(Target target, ResolveTarget(endpoint, options.target, kMostTunedUsers));
  Target::Model& model = target.models.front();
  if (model.engines.size() > 1) std::erase(model.engines, kOwnEngine);
  if (model.engines.size() > 1)
    return absl::InvalidArgumentError("choose one of " + absl::StrJoin(model.engines, ", ") +
                                      " with --engine");
  ASSIGN_OR_RETURN(
      const v1::Plan plan,
      PlanOfOwnSweep(SweepLines(options, model, options.target.devices) + "batch_sizes: 1\n"));
  ASSIGN_OR_RETURN(const auto session, SweepSession::Open(endpoint, target.agent));
  ASSIGN_OR_RETURN(std::vector<TunedDevice> devices, DevicesToTune(*session, plan, options));
  TuneAll(*session, options, model, devices, end);
  session->ClearProgress();
  PrintAnswers(devices, options, format);
  if (session->is_interrupted())
    return absl::CancelledError("Interrupted. The trials so far are stored.");
  std::vector<std::string> problems;
  for (const TunedDevice& device : devices) {
    if (!device.answer.ok())
      problems.push_back(
          absl::StrCat(device.placed.device.device_id(), ": ", device.answer.status().message()));
  }
  return problems.empty() ? absl::OkStatus() : absl::AbortedError(absl::StrJoin(problems, "\n"));
}

}  // namespace ridgeline
