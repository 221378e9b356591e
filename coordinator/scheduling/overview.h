#pragma once

#include "coordinator/scheduling/lease_scheduler.h"
#include "ridgeline/v1/client.pb.h"

// Where things stand, for those who watch. It comes from the database, so that an embedded command
// sees the work of a server beside it.
namespace ridgeline {

// In an activity, after the name of an agent that the sweep waits for.
inline constexpr const char* kAwaySince = ": away since ";

// The sweep must exist. `leases` adds the progress of its running cases.
v1::SweepStatus StatusOfSweep(storage::Database& db, int64_t id, const LeaseScheduler& leases,
                              absl::Time now);

v1::ListAgentsResponse ListAgentsAt(storage::Database& db, const v1::ListAgentsRequest& request,
                                    absl::Time now);

// Null if it has never been checked.
const v1::DeviceHealth* HealthOf(const v1::AgentStatus& agent, const v1::Device& device);
// While its agent is away, only a warning still stands.
std::string HealthStateOf(const v1::AgentStatus& agent, const v1::Device& device);

inline constexpr std::array kDeviceStates = {"offline", "unusable", "busy", "resting", "idle"};
std::string StateOfDevice(const v1::AgentStatus& agent, const v1::Device& device);

}  // namespace ridgeline
