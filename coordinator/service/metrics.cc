#include "coordinator/service/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "common/system/status.h"
#include "common/system/version.h"
#include "coordinator/health/checks.h"
#include "coordinator/scheduling/coordinator.h"
#include "coordinator/scheduling/overview.h"
#include "storage/results.h"

namespace ridgeline {
namespace {

using prometheus::Registry;

auto& CounterFamily(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}
auto& Gauges(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
}

prometheus::Labels CodeOf(const absl::Status& status) {
  return {{"code", absl::StatusCodeToString(status.code())}};
}

void AddFleet(const v1::ListAgentsResponse& fleet, Registry& registry) {
  auto& connected =
      Gauges(registry, "ridgeline_agents_connected", "Agents heard in the last 30 s").Add({});
  auto& devices = Gauges(registry, "ridgeline_devices", "Known devices, by state");
  for (const char* state : kDeviceStates) devices.Add({{"state", state}});
  auto& healths = Gauges(registry, "ridgeline_device_health", "Known devices, by their health");
  for (const char* state : {health::kOk, health::kWarn, health::kUnknown})
    healths.Add({{"state", state}});
  for (const v1::AgentStatus& agent : fleet.agents()) {
    if (agent.connected()) connected.Increment();
    for (const v1::Device& device : agent.devices()) {
      devices.Add({{"state", StateOfDevice(agent, device)}}).Increment();
      healths.Add({{"state", HealthStateOf(agent, device)}}).Increment();
    }
  }
}

void AddSweeps(const std::vector<v1::SweepStatus>& unfinished, Registry& registry) {
  auto& sweeps = Gauges(registry, "ridgeline_sweeps", "Sweeps that have not ended, by state");
  auto& cases =
      Gauges(registry, "ridgeline_cases", "The cases of those sweeps, by state or status");
  for (const char* state : {"waiting", "running"}) sweeps.Add({{"state", state}});
  auto& queued = cases.Add({{"state", "queued"}});
  auto& running = cases.Add({{"state", "running"}});
  for (const v1::SweepStatus& sweep : unfinished) {
    sweeps.Add({{"state", sweep.state()}}).Increment();
    running.Increment(sweep.running());
    queued.Increment(sweep.total() - sweep.running());
    for (const auto& [status, count] : sweep.finished()) {
      cases.Add({{"state", status}}).Increment(count);
      queued.Decrement(count);
    }
  }
}

}  // namespace

struct Metrics::Families {
  Registry registry;
  prometheus::Family<prometheus::Counter>& calls =
      CounterFamily(registry, "ridgeline_agent_calls_total", "Agents' calls, by method and code");
  prometheus::Family<prometheus::Counter>& refusals =
      CounterFamily(registry, "ridgeline_refusals_total", "Calls refused for their token, by code");
  prometheus::Counter& failed_commits = CounterFamily(registry, "ridgeline_failed_commits_total",
                                                      "Transactions that could not be stored")
                                            .Add({});
  prometheus::Histogram& commits =
      prometheus::BuildHistogram()
          .Name("ridgeline_commit_seconds")
          .Help("The time of each transaction")
          .Register(registry)
          .Add({}, std::vector{0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0});
};

Metrics::Metrics() : families_(std::make_unique<Families>()) {
  Gauges(families_->registry, "ridgeline_build_info", "The release, as a label")
      .Add({{"version", Version()}})
      .Set(1);
}

Metrics::~Metrics() = default;

void Metrics::NoteCommit(absl::Duration took, const absl::Status& outcome) {
  families_->commits.Observe(absl::ToDoubleSeconds(took));
  if (!outcome.ok()) families_->failed_commits.Increment();
}

void Metrics::NoteAgentCall(const char* method, const absl::Status& outcome) {
  prometheus::Labels labels = CodeOf(outcome);
  labels["method"] = method;
  families_->calls.Add(labels).Increment();
}

void Metrics::NoteRefusal(const absl::Status& refusal) {
  families_->refusals.Add(CodeOf(refusal)).Increment();
}

absl::StatusOr<std::string> Metrics::Text(const Coordinator& coordinator) const {
  ASSIGN_OR_RETURN(const v1::ListAgentsResponse fleet, coordinator.Agents());
  ASSIGN_OR_RETURN(const auto sweeps, coordinator.Statuses(Coordinator::Which::kUnfinished));
  Registry now;
  AddFleet(fleet, now);
  AddSweeps(sweeps, now);
  RETURN_IF_ERROR(coordinator.store().Read([&](storage::Database& db) {
    CounterFamily(now, "ridgeline_results_total", "Rows ever stored")
        .Add({})
        .Increment(storage::CountResultsEverStored(db));
    return absl::OkStatus();
  }));
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(families_->registry.Collect()) + serializer.Serialize(now.Collect());
}

}  // namespace ridgeline
