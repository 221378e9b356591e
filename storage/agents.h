#pragma once

#include <string>
#include <vector>

#include "ridgeline/v1/types.pb.h"
#include "storage/sqlite.h"

// The agents that have registered, and their devices.
namespace ridgeline::storage {

struct AgentRecord {
  v1::Host host;
  std::vector<v1::Device> devices;
  std::string last_contact;
  bool signed_off = false;
  std::string instance_id;  // Empty for an embedded agent.
};

// A device with the machine that it is in.
struct PlacedDevice {
  v1::Device device;
  v1::Host host;
};

// Replaces the agent's record. Devices that it no longer lists stay known to sweeps that use them.
void SaveAgent(Database& db, const AgentRecord& agent);
void TouchAgent(Database& db, const std::string& name, const std::string& now);
void SignOffAgent(Database& db, const std::string& name, const std::string& now);

// Sorted by name.
std::vector<AgentRecord> AllAgents(Database& db);

struct KnownDevice {
  PlacedDevice placed;  // As last registered.
  bool was_usable = false;
  std::string last_contact;
};

// Every device that any agent has ever registered.
std::vector<KnownDevice> KnownDevices(Database& db);

// The agent that last had the device, if any has.
std::optional<std::string> AgentOfDevice(Database& db, const std::string& device_id);

// As last registered. The device must be known.
PlacedDevice GetDevice(Database& db, const std::string& device_id);

}  // namespace ridgeline::storage
