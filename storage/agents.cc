#include "storage/agents.h"

#include "storage/snapshots.h"

namespace ridgeline::storage {

void SaveAgent(Database& db, const AgentRecord& agent) {
  const std::string& name = agent.host.agent();
  db.Execute(
      "INSERT INTO agents VALUES (?1, ?2, ?3, 0, ?4) ON CONFLICT DO"
      " UPDATE SET host_snapshot = ?2, last_contact = ?3, signed_off = 0, instance_id = ?4",
      {name, SaveSnapshot(db, agent.host), agent.last_contact, agent.instance_id});
  db.Execute("UPDATE devices SET present = 0 WHERE agent = ?", {name});
  for (const v1::Device& device : agent.devices) {
    db.Execute(
        "INSERT INTO devices VALUES (?1, ?2, ?3, 1, ?4) ON CONFLICT DO"
        " UPDATE SET agent = ?2, device_snapshot = ?3, present = 1, was_usable = was_usable OR ?4",
        {device.device_id(), name, SaveSnapshot(db, device), int64_t{device.unusable().empty()}});
  }
}

void TouchAgent(Database& db, const std::string& name, const std::string& now) {
  db.Execute("UPDATE agents SET last_contact = ? WHERE name = ?", {now, name});
}

void SignOffAgent(Database& db, const std::string& name, const std::string& now) {
  db.Execute("UPDATE agents SET last_contact = ?, signed_off = 1 WHERE name = ?", {now, name});
}

std::vector<AgentRecord> AllAgents(Database& db) {
  const auto devices_of = [&](const std::string& agent) {
    return db.All(
        "SELECT message FROM devices JOIN snapshots ON id = device_snapshot"
        " WHERE agent = ? AND present ORDER BY device_id",
        {agent}, [](const Row& row) { return row.Proto<v1::Device>(0); });
  };
  return db.All(
      "SELECT name, message, last_contact, signed_off, instance_id FROM agents"
      " JOIN snapshots ON id = host_snapshot ORDER BY name",
      {}, [&](const Row& row) {
        return AgentRecord{row.Proto<v1::Host>(1), devices_of(row.Text(0)), row.Text(2),
                           row.Integer(3) != 0, row.Text(4)};
      });
}

std::vector<KnownDevice> KnownDevices(Database& db) {
  return db.All(
      "SELECT device.message, host.message, was_usable, last_contact FROM devices"
      " JOIN agents ON name = agent JOIN snapshots device ON device.id = device_snapshot"
      " JOIN snapshots host ON host.id = host_snapshot ORDER BY device_id",
      {}, [](const Row& row) {
        return KnownDevice{
            {row.Proto<v1::Device>(0), row.Proto<v1::Host>(1)}, row.Integer(2) != 0, row.Text(3)};
      });
}

std::optional<std::string> AgentOfDevice(Database& db, const std::string& device_id) {
  return db.First("SELECT agent FROM devices WHERE device_id = ?", {device_id},
                  [](const Row& row) { return row.Text(0); });
}

PlacedDevice GetDevice(Database& db, const std::string& device_id) {
  return db
      .First(
          "SELECT device.message, host.message FROM devices JOIN agents ON name = agent"
          " JOIN snapshots device ON device.id = device_snapshot"
          " JOIN snapshots host ON host.id = host_snapshot WHERE device_id = ?",
          {device_id},
          [](const Row& row) {
            return PlacedDevice{row.Proto<v1::Device>(0), row.Proto<v1::Host>(1)};
          })
      .value();
}

}  // namespace ridgeline::storage
