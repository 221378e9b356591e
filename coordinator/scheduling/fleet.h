#pragma once

#include <absl/status/status.h>

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "common/clock.h"
#include "ridgeline/v1/agent.pb.h"
#include "storage/agents.h"
#include "storage/store.h"

namespace ridgeline {

// An agent that has been silent for this long no longer counts as connected.
inline constexpr absl::Duration kAgentSilence = absl::Seconds(30);

// Knows which agents are connected to this process, and records them. Thread-safe.
class Fleet {
 public:
  // `clock` and `store` must outlive the fleet.
  Fleet(const Clock& clock, storage::Store& store) : clock_(clock), store_(store) {}

  // AlreadyExists: a connected agent with another instance id has the name.
  absl::Status Register(const v1::RegisterRequest& request);

  // Notes that the agent is alive. NotFound: it must register first.
  absl::Status Touch(const v1::AgentIdentity& agent);

  absl::Status SignOff(const v1::AgentIdentity& agent);

  // The devices of connected agents, usable or not, sorted by agent.
  std::vector<storage::PlacedDevice> ConnectedDevices() const;

 private:
  struct Member {
    v1::RegisterRequest registration;
    absl::Duration heard_at;
    absl::Duration recorded_at;
  };

  bool IsConnected(const Member& member) const;
  // Two agents on one machine both see its GPUs, under the same UUIDs.
  v1::RegisterRequest WithoutTakenDevices(const v1::RegisterRequest& request) const;
  Member* Find(const v1::AgentIdentity& agent);

  const Clock& clock_;
  storage::Store& store_;
  mutable std::mutex mutex_;
  std::map<std::string, Member> members_;
  std::map<std::string, std::string> owners_;  // Agents' names, by device id.
};

}  // namespace ridgeline
