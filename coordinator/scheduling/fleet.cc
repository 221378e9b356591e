#include "coordinator/scheduling/fleet.h"

#include "common/log.h"
#include "common/status.h"
#include "common/text.h"

namespace ridgeline {
namespace {

// Renewals come every second, which is too often to write each to disk.
constexpr absl::Duration kRecordContactEvery = absl::Seconds(10);

absl::Status CheckRegistration(const v1::RegisterRequest& request) {
  const v1::AgentIdentity& agent = request.agent();
  if (agent.name().empty() || agent.instance_id().empty() ||
      agent.name() != request.host().agent()) {
    return absl::InvalidArgumentError("an agent needs an instance id, and the name of its host");
  }
  for (const v1::Device& device : request.devices()) {
    if (device.device_id().empty()) return absl::InvalidArgumentError("a device has no id");
  }
  return absl::OkStatus();
}

}  // namespace

bool Fleet::IsConnected(const Member& member) const {
  return clock_.Monotonic() - member.heard_at < kAgentSilence;
}

Fleet::Member* Fleet::Find(const v1::AgentIdentity& agent) {
  const auto found = members_.find(agent.name());
  if (found == members_.end()) return nullptr;
  Member& member = found->second;
  return member.registration.agent().instance_id() == agent.instance_id() ? &member : nullptr;
}

v1::RegisterRequest Fleet::WithoutTakenDevices(const v1::RegisterRequest& request) const {
  v1::RegisterRequest accepted = request;
  accepted.clear_devices();
  for (const v1::Device& device : request.devices()) {
    const auto owner = owners_.find(device.device_id());
    const auto member = owner == owners_.end() ? members_.end() : members_.find(owner->second);
    if (member != members_.end() && member->first != request.agent().name() &&
        IsConnected(member->second)) {
      LogWarning(device.device_id(), " stays with the agent ", member->first,
                 ", which had it first");
    } else {
      *accepted.add_devices() = device;
    }
  }
  return accepted;
}

absl::Status Fleet::Register(const v1::RegisterRequest& request) {
  RETURN_IF_ERROR(CheckRegistration(request));
  const std::string& name = request.agent().name();
  const std::scoped_lock lock(mutex_);
  if (members_.contains(name) && Find(request.agent()) == nullptr && IsConnected(members_[name])) {
    return absl::AlreadyExistsError("an agent named '" + name +
                                    "' is already connected; give this one another --name");
  }
  const v1::RegisterRequest accepted = WithoutTakenDevices(request);
  RETURN_IF_ERROR(store_.Write([&](storage::Database& db) {
    storage::SaveAgent(db, {.host = accepted.host(),
                            .devices = {accepted.devices().begin(), accepted.devices().end()},
                            .last_contact = FormatUtc(clock_.Now())});
    return absl::OkStatus();
  }));
  members_[name] = {accepted, clock_.Monotonic(), clock_.Monotonic()};
  for (const v1::Device& device : accepted.devices()) owners_[device.device_id()] = name;
  LogInfo("agent ", name, " registered ", Counted(accepted.devices_size(), "device"));
  return absl::OkStatus();
}

absl::Status Fleet::Touch(const v1::AgentIdentity& agent) {
  const std::scoped_lock lock(mutex_);
  Member* member = Find(agent);
  if (member == nullptr) return absl::NotFoundError("'" + agent.name() + "' is not registered");
  member->heard_at = clock_.Monotonic();
  if (member->heard_at - member->recorded_at < kRecordContactEvery) return absl::OkStatus();
  member->recorded_at = member->heard_at;
  return store_.Write([&](storage::Database& db) {
    storage::TouchAgent(db, agent.name(), FormatUtc(clock_.Now()));
    return absl::OkStatus();
  });
}

absl::Status Fleet::SignOff(const v1::AgentIdentity& agent) {
  const std::scoped_lock lock(mutex_);
  if (Find(agent) == nullptr) return absl::OkStatus();
  members_.erase(agent.name());
  LogInfo("agent ", agent.name(), " signed off");
  return store_.Write([&](storage::Database& db) {
    storage::SignOffAgent(db, agent.name(), FormatUtc(clock_.Now()));
    return absl::OkStatus();
  });
}

std::vector<storage::PlacedDevice> Fleet::ConnectedDevices() const {
  const std::scoped_lock lock(mutex_);
  std::vector<storage::PlacedDevice> devices;
  for (const auto& [name, member] : members_) {
    if (!IsConnected(member)) continue;
    for (const v1::Device& device : member.registration.devices()) {
      if (owners_.at(device.device_id()) == name)
        devices.push_back({device, member.registration.host()});
    }
  }
  return devices;
}

}  // namespace ridgeline
