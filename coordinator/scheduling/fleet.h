#pragma once

#include <absl/status/status.h>

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "coordinator/scheduling/awake_clock.h"
#include "ridgeline/v1/agent.pb.h"
#include "storage/agents.h"

namespace ridgeline {

// Knows which agents are connected to this process, and records them. Whatever takes a Database
// wants a write transaction. Thread-safe.
class Fleet {
 public:
  // `clock` must outlive the fleet.
  Fleet(const AwakeClock& clock, bool embedded) : clock_(clock), embedded_(embedded) {}

  // Counts the agents of a coordinator that has just stopped as connected for some seconds, so that
  // a new sweep does not start without those that are slower to return.
  void Restore(storage::Database& db);

  // AlreadyExists: a connected agent with another instance id has the name.
  // Unimplemented: it speaks another version of the protocol.
  absl::Status Register(storage::Database& db, const v1::RegisterRequest& request);

  // Notes that it is alive. NotFound: it must register first. AlreadyExists: a later run has.
  absl::Status Touch(storage::Database& db, const v1::AgentIdentity& agent);

  // The same errors, without counting as a sign of life.
  absl::Status Check(const v1::AgentIdentity& agent) const;

  void SignOff(storage::Database& db, const v1::AgentIdentity& agent);

  // Call it after each transaction. One that failed takes its registrations with it.
  void Settle(bool committed);

  // The devices of connected agents, usable or not, sorted by agent.
  std::vector<storage::PlacedDevice> ConnectedDevices() const;
  bool IsDeviceConnected(const std::string& device_id) const;

 private:
  struct Member {
    v1::RegisterRequest registration;
    absl::Duration heard_at;
    absl::Duration recorded_at;
  };

  // These want the mutex.
  bool IsConnected(const std::string& agent) const;
  absl::Status CheckMember(const v1::AgentIdentity& agent) const;
  void Admit(const v1::RegisterRequest& registration, absl::Duration heard_at);
  void Dismiss(const std::string& agent);
  // Two agents on one machine both see its GPUs, under the same UUIDs.
  v1::RegisterRequest WithoutTakenDevices(storage::Database& db,
                                          const v1::RegisterRequest& request) const;

  const AwakeClock& clock_;
  bool embedded_;
  mutable std::mutex mutex_;
  std::map<std::string, Member> members_;
  std::map<std::string, std::string> owners_;  // Members' names, by device id.
  std::vector<std::string> uncommitted_;
};

}  // namespace ridgeline
