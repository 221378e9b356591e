#include "coordinator/scheduling/fleet.h"

#include "common/rpc/protocol_version.h"
#include "common/system/log.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/scheduling/options.h"
#include "measure/columns.h"

namespace ridgeline {
namespace {

using storage::Database;

// Renewals come too often to write each to disk.
constexpr absl::Duration kRecordContactEvery = absl::Seconds(10);
constexpr absl::Duration kTimeToReturn = absl::Seconds(10);
constexpr absl::Duration kLongestRestart = absl::Minutes(2);
constexpr size_t kMaxRegistrationBytes = 256 << 10;

absl::Status CheckVersion(const v1::AgentIdentity& agent) {
  return CheckProtocol("agent", agent.protocol_version(), "coordinator");
}

absl::Status CheckRegistration(const v1::RegisterRequest& request) {
  const v1::AgentIdentity& agent = request.agent();
  RETURN_IF_ERROR(CheckVersion(agent));
  if (agent.name().empty() || agent.instance_id().empty() ||
      agent.name() != request.host().agent()) {
    return absl::InvalidArgumentError("an agent needs an instance id, and the name of its host");
  }
  if (request.ByteSizeLong() > kMaxRegistrationBytes) {
    return absl::InvalidArgumentError("a registration may take " +
                                      HumanBytes(kMaxRegistrationBytes) + "; give fewer labels");
  }
  for (const v1::Device& device : request.devices()) {
    if (device.device_id().empty()) return absl::InvalidArgumentError("a device has no id");
    // Only a UUID is no one agent's. An old driver's for a MIG instance has slashes too.
    const std::string& id = device.device_id();
    const std::string owner = id.substr(0, id.find('/'));
    if (owner != id && owner != agent.name() && !id.starts_with("MIG-GPU-")) {
      return absl::InvalidArgumentError(
          absl::StrCat("the device ", id, " belongs to the agent ", owner));
    }
  }
  return absl::OkStatus();
}

absl::Status NameTaken(const std::string& name) {
  return absl::AlreadyExistsError("an agent named '" + name +
                                  "' is already connected; give this one another --name");
}

}  // namespace

bool Fleet::IsConnected(const std::string& agent) const {
  const auto found = members_.find(agent);
  return found != members_.end() && clock_.Awake() - found->second.heard_at < kAgentSilence;
}

absl::Status Fleet::CheckMember(const v1::AgentIdentity& agent) const {
  RETURN_IF_ERROR(CheckVersion(agent));
  const auto found = members_.find(agent.name());
  if (found == members_.end() ||
      found->second.registration.agent().instance_id() != agent.instance_id()) {
    return absl::NotFoundError("'" + agent.name() + "' is not registered");
  }
  const std::string& run_id = found->second.registration.agent().run_id();
  if (run_id == agent.run_id() || run_id.empty()) return absl::OkStatus();
  return IsConnected(agent.name())
             ? NameTaken(agent.name())
             : absl::NotFoundError("'" + agent.name() + "' must register again");
}

void Fleet::Admit(const v1::RegisterRequest& registration, absl::Duration heard_at) {
  const std::string& name = registration.agent().name();
  Dismiss(name);
  members_[name] = {registration, heard_at, heard_at};
  for (const v1::Device& device : registration.devices()) owners_[device.device_id()] = name;
}

void Fleet::Dismiss(const std::string& agent) {
  const auto member = members_.extract(agent);
  if (member.empty()) return;
  for (const v1::Device& device : member.mapped().registration.devices()) {
    const auto owner = owners_.find(device.device_id());
    if (owner != owners_.end() && owner->second == agent) owners_.erase(owner);
  }
}

void Fleet::Restore(Database& db) {
  const std::vector<storage::AgentRecord> agents = storage::AllAgents(db);
  absl::Time stopped = clock_.Now() - kLongestRestart;
  for (const storage::AgentRecord& agent : agents)
    stopped = std::max(stopped, ParseUtc(agent.last_contact));
  const std::scoped_lock lock(mutex_);
  for (const storage::AgentRecord& agent : agents) {
    if (agent.signed_off || agent.instance_id.empty() ||
        stopped - ParseUtc(agent.last_contact) >= kAgentSilence)
      continue;
    v1::RegisterRequest registration;
    registration.mutable_agent()->set_name(agent.host.agent());
    registration.mutable_agent()->set_instance_id(agent.instance_id);
    *registration.mutable_host() = agent.host;
    registration.mutable_devices()->Assign(agent.devices.begin(), agent.devices.end());
    Admit(registration, clock_.Awake() + kTimeToReturn - kAgentSilence);
  }
}

v1::RegisterRequest Fleet::WithoutTakenDevices(Database& db,
                                               const v1::RegisterRequest& request) const {
  v1::RegisterRequest accepted = request;
  accepted.clear_devices();
  for (const v1::Device& device : request.devices()) {
    const std::string& id = device.device_id();
    const std::string owner = storage::AgentOfDevice(db, id).value_or(request.agent().name());
    const bool anothers = owner != request.agent().name();
    if (anothers && owners_.contains(id) && IsConnected(owner)) {
      LogWarning(Field{col::kDeviceId, id}, " stays with the agent ", Field{col::kAgent, owner},
                 ", which had it first");
    } else {
      *accepted.add_devices() = device;
    }
  }
  return accepted;
}

absl::Status Fleet::Register(Database& db, const v1::RegisterRequest& request) {
  RETURN_IF_ERROR(CheckRegistration(request));
  const v1::AgentIdentity& agent = request.agent();
  const std::scoped_lock lock(mutex_);
  if (IsConnected(agent.name()) && absl::IsNotFound(CheckMember(agent)))
    return NameTaken(agent.name());
  const v1::RegisterRequest accepted = WithoutTakenDevices(db, request);
  storage::SaveAgent(db, {.host = accepted.host(),
                          .devices = {accepted.devices().begin(), accepted.devices().end()},
                          .last_contact = FormatUtc(clock_.Now()),
                          .instance_id = embedded_ ? "" : agent.instance_id()});
  Admit(accepted, clock_.Awake());
  uncommitted_.push_back(agent.name());
  LogInfo("agent ", Field{col::kAgent, agent.name()}, " registered ",
          Counted(accepted.devices_size(), "device"));
  return absl::OkStatus();
}

absl::Status Fleet::Check(const v1::AgentIdentity& agent) const {
  const std::scoped_lock lock(mutex_);
  return CheckMember(agent);
}

absl::Status Fleet::Touch(Database& db, const v1::AgentIdentity& agent) {
  const std::scoped_lock lock(mutex_);
  RETURN_IF_ERROR(CheckMember(agent));
  Member& member = members_.at(agent.name());
  member.registration.mutable_agent()->set_run_id(agent.run_id());  // A restored one had none.
  member.heard_at = clock_.Awake();
  if (member.heard_at - member.recorded_at < kRecordContactEvery) return absl::OkStatus();
  member.recorded_at = member.heard_at;
  storage::TouchAgent(db, agent.name(), FormatUtc(clock_.Now()));
  return absl::OkStatus();
}

void Fleet::SignOff(Database& db, const v1::AgentIdentity& agent) {
  const std::scoped_lock lock(mutex_);
  if (!CheckMember(agent).ok()) return;
  storage::SignOffAgent(db, agent.name(), FormatUtc(clock_.Now()));
  Dismiss(agent.name());
  LogInfo("agent ", Field{col::kAgent, agent.name()}, " signed off");
}

void Fleet::Settle(bool committed) {
  const std::scoped_lock lock(mutex_);
  for (const std::string& agent : std::exchange(uncommitted_, {})) {
    if (!committed) Dismiss(agent);
  }
}

std::vector<storage::PlacedDevice> Fleet::ConnectedDevices() const {
  const std::scoped_lock lock(mutex_);
  std::vector<storage::PlacedDevice> devices;
  for (const auto& [name, member] : members_) {
    if (!IsConnected(name)) continue;
    for (const v1::Device& device : member.registration.devices()) {
      const auto owner = owners_.find(device.device_id());
      if (owner != owners_.end() && owner->second == name)
        devices.push_back({device, member.registration.host()});
    }
  }
  return devices;
}

bool Fleet::IsDeviceConnected(const std::string& device_id) const {
  const std::scoped_lock lock(mutex_);
  const auto owner = owners_.find(device_id);
  return owner != owners_.end() && IsConnected(owner->second);
}

}  // namespace ridgeline
