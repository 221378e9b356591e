#include "coordinator/scheduling/overview.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>

#include "common/rpc/engine_offers.h"
#include "coordinator/health/checks.h"
#include "storage/agents.h"
#include "storage/crashes.h"
#include "storage/sweeps.h"

namespace ridgeline {
namespace {

using storage::Database;

// The pace of the whole sweep so far errs high, by what its start took, and that of its measured
// cases alone errs low, by what later starts will take. Nothing until the two are close.
std::optional<double> SecondsLeft(const storage::Tally& tally, double done, double elapsed,
                                  int64_t leases) {
  constexpr double kClose = 3;
  if (!(tally.measured_seconds > 0 && tally.measured_expected_seconds > 0)) return std::nullopt;
  const double overall = elapsed / done;
  const double measuring = tally.measured_seconds / tally.measured_expected_seconds /
                           static_cast<double>(std::max<int64_t>(leases, 1));
  // After some minutes, starts are a part of the pace.
  const bool sure = elapsed > 600 && 10 * done >= tally.expected_seconds;
  const bool close = overall < kClose * measuring && measuring < kClose * overall;
  if (!close && !sure) return std::nullopt;
  return (close ? std::sqrt(overall * measuring) : overall) *
         std::max(tally.expected_seconds - done, 0.0);
}

// Says why queued cases are not moving.
void AddDelays(Database& db, absl::Time now, v1::SweepStatus& status) {
  for (const auto& [agent, last_contact] :
       storage::AwaitedAgents(db, status.sweep_id(), FormatUtc(now - kAgentSilence))) {
    status.add_activities(absl::StrCat(agent, kAwaySince, last_contact));
  }
  for (const storage::Crashes& crashes : storage::Rests(db, FormatUtc(now))) {
    if (!storage::IsInSweep(db, status.sweep_id(), crashes.device_id)) continue;
    status.add_activities(
        absl::StrCat(crashes.device_id, ": resting until ", crashes.rest_until, " after crashes"));
  }
}

}  // namespace

v1::SweepStatus StatusOfSweep(Database& db, int64_t id, const LeaseScheduler& leases,
                              absl::Time now) {
  const storage::SweepRecord sweep = storage::GetSweep(db, id);
  const storage::Tally tally = storage::TallyJobs(db, id);
  v1::SweepStatus status;
  status.set_sweep_id(id);
  status.set_name(sweep.name);
  status.set_state(sweep.state);
  status.set_reason(sweep.reason);
  status.set_submitted_at(sweep.submitted_at);
  if (!sweep.finished_at.empty()) status.set_finished_at(sweep.finished_at);
  if (!sweep.deadline_at.empty()) status.set_deadline_at(sweep.deadline_at);
  status.set_file_name(sweep.file_name);
  for (const std::string& note : storage::LeftOut(db, id)) status.add_left_out(note);
  status.set_total(tally.total);
  status.set_running(std::ssize(tally.running_expected_seconds));
  status.mutable_finished()->insert(tally.finished.begin(), tally.finished.end());

  double done = tally.finished_expected_seconds;
  int64_t live_leases = 0;
  for (const storage::LeaseRecord& lease :
       status.running() > 0 ? storage::LiveLeases(db) : std::vector<storage::LeaseRecord>()) {
    if (lease.sweep_id != id) continue;
    ++live_leases;
    const v1::RenewLeaseRequest renewal = leases.LatestRenewal(lease.id);
    if (!renewal.activity().empty()) status.add_activities(lease.agent + ": " + renewal.activity());
    for (const auto& [token, progress] : renewal.progress()) {
      const auto running = tally.running_expected_seconds.find(token);
      if (running == tally.running_expected_seconds.end() || !(progress > 0)) continue;
      done += running->second * std::min(progress, 1.0);
    }
  }
  if (tally.expected_seconds > 0) status.set_progress(std::min(done / tally.expected_seconds, 1.0));
  if (sweep.state == storage::kRunning) {
    AddDelays(db, now, status);
    const double elapsed = std::max(absl::ToDoubleSeconds(now - ParseUtc(sweep.started_at)), 0.0);
    if (const auto left = SecondsLeft(tally, done, elapsed, live_leases))
      status.set_seconds_left(*left);
  }
  return status;
}

v1::ListAgentsResponse ListAgentsAt(Database& db, const v1::ListAgentsRequest& request,
                                    absl::Time now) {
  std::map<std::string, v1::DeviceHealth> checked;
  for (v1::DeviceHealth& health : storage::NewestChecks(db)) {
    if (!request.with_all_checks())
      google::protobuf::erase_if(*health.mutable_checks(), [](const v1::HealthCheck& check) {
        return check.state() != health::kWarn;
      });
    checked[health.device_id()].Swap(&health);
  }
  v1::ListAgentsResponse response;
  const std::vector<storage::Crashes> rests = storage::Rests(db, FormatUtc(now));
  for (const storage::AgentRecord& record : storage::AllAgents(db)) {
    v1::AgentStatus& agent = *response.add_agents();
    *agent.mutable_host() = record.host;
    agent.mutable_devices()->Assign(record.devices.begin(), record.devices.end());
    agent.set_last_contact(record.last_contact);
    agent.set_connected(!record.signed_off && now - ParseUtc(record.last_contact) < kAgentSilence);
    for (const storage::LeaseRecord& lease : storage::LiveLeasesOf(db, record.host.agent())) {
      agent.add_busy_device_ids(lease.device_id);
    }
    for (const v1::Device& device : record.devices) {
      if (checked.contains(device.device_id()))
        agent.add_health()->Swap(&checked.at(device.device_id()));
    }
    for (const storage::Crashes& crashes : rests) {
      if (std::ranges::count(record.devices, crashes.device_id, &v1::Device::device_id) == 0)
        continue;
      v1::Rest& rest = *agent.add_rests();
      rest.set_device_id(crashes.device_id);
      rest.set_until(crashes.rest_until);
      rest.set_last_crash(crashes.last_error);
    }
  }
  return response;
}

const v1::DeviceHealth* HealthOf(const v1::AgentStatus& agent, const v1::Device& device) {
  const auto found =
      std::ranges::find(agent.health(), device.device_id(), &v1::DeviceHealth::device_id);
  return found != agent.health().end() ? &*found : nullptr;
}

std::string HealthStateOf(const v1::AgentStatus& agent, const v1::Device& device) {
  const v1::DeviceHealth* const known = HealthOf(agent, device);
  const bool holds = known != nullptr && (agent.connected() || known->state() == health::kWarn);
  return holds ? known->state() : health::kUnknown;
}

std::string StateOfDevice(const v1::AgentStatus& agent, const v1::Device& device) {
  if (!agent.connected()) return "offline";
  if (UsableEngines(device).empty()) return "unusable";
  if (std::ranges::count(agent.busy_device_ids(), device.device_id()) > 0) return "busy";
  return std::ranges::count(agent.rests(), device.device_id(), &v1::Rest::device_id) > 0 ? "resting"
                                                                                         : "idle";
}

}  // namespace ridgeline
