#include "storage/health.h"

namespace ridgeline::storage {

void InsertReading(Database& db, const Job& job, const v1::Result& result,
                   const PlacedDevice& where, const std::string& likeness, const std::string& now) {
  const auto rate = [](double value) { return value > 0 ? Cell(value) : Cell(); };
  const v1::HealthReading& reading = result.health();
  db.Execute(
      "INSERT INTO health_readings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
      {job.id, job.sweep_id, where.device.device_id(), now, result.status(),
       TextOrNull(result.error()), likeness, rate(reading.flops_per_second()),
       rate(reading.bytes_per_second()), reading, where.device, where.host});
}

std::vector<StoredReading> ReadingsBeside(Database& db, int64_t sweep_id,
                                          const std::string& since) {
  return db.All(
      "SELECT id, sweep_id, measured_at, iif(status = 'ok', '', coalesce(error, status)), likeness,"
      " reading, device, host FROM health_readings WHERE sweep_id = ?1 AND status != 'cancelled'"
      " OR id IN (SELECT max(id) FROM health_readings WHERE status = 'ok' AND measured_at >= ?2"
      "  GROUP BY device_id)",
      {sweep_id, since}, [](const Row& row) {
        return StoredReading{row.Integer(0),
                             row.Integer(1),
                             row.Text(2),
                             row.Text(3),
                             row.Text(4),
                             row.Proto<v1::HealthReading>(5),
                             {row.Proto<v1::Device>(6), row.Proto<v1::Host>(7)}};
      });
}

std::vector<Speeds> SoundPastOf(Database& db, const StoredReading& reading) {
  return db.All(
      "SELECT flops_per_second, bytes_per_second FROM health_readings WHERE device_id = ? AND id < "
      "?"
      " AND likeness = ? AND was_slow = 0 AND flops_per_second IS NOT NULL ORDER BY id DESC LIMIT "
      "30",
      {reading.where.device.device_id(), reading.id, reading.likeness},
      [](const Row& row) { return Speeds{row.Real(0), row.Real(1)}; });
}

void SaveChecks(Database& db, int64_t reading_id, const v1::DeviceHealth& health, bool was_slow) {
  db.Execute("UPDATE health_readings SET checks = ?, was_slow = ? WHERE id = ?",
             {health, int64_t{was_slow}, reading_id});
}

std::vector<v1::DeviceHealth> NewestChecks(Database& db) {
  return db.All(
      "SELECT checks FROM devices JOIN health_readings ON id = (SELECT id FROM health_readings "
      "newest"
      " WHERE newest.device_id = devices.device_id AND checks IS NOT NULL ORDER BY id DESC LIMIT "
      "1)",
      {}, [](const Row& row) { return row.Proto<v1::DeviceHealth>(0); });
}

}  // namespace ridgeline::storage
