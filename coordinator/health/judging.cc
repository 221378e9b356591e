#include "coordinator/health/judging.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/system/clock.h"
#include "coordinator/health/checks.h"

namespace ridgeline::health {
namespace {

using storage::Speeds;
using storage::StoredReading;

constexpr absl::Duration kOldestPeer = absl::Hours(30 * 24);

// Of two, it is the faster.
Usual UsualOf(std::vector<Speeds> all) {
  Usual usual{.count = std::ssize(all)};
  for (double Speeds::* speed : {&Speeds::flops_per_second, &Speeds::bytes_per_second}) {
    std::ranges::sort(all, {}, speed);
    if (!all.empty()) usual.speeds.*speed = all[all.size() / 2].*speed;
  }
  return usual;
}

bool IsUndisturbed(const v1::HealthReading& reading) {
  return reading.flops_per_second() > 0 && reading.other_load().empty();
}

std::string ModelOf(const v1::Device& device) { return device.name() + "\n" + device.backend(); }

// How many of the two checks of its speed are in that state.
int64_t CountSpeeds(const v1::DeviceHealth& health, const char* state) {
  return std::ranges::count_if(health.checks(), [&](const v1::HealthCheck& check) {
    return check.state() == state &&
           (check.check() == kBandwidthCheck || check.check() == kComputeCheck);
  });
}

void Save(storage::Database& db, const StoredReading& stored,
          const std::vector<v1::HealthCheck>& checks) {
  v1::DeviceHealth health;
  health.set_device_id(stored.where.device.device_id());
  health.set_sweep_id(stored.sweep_id);
  health.set_checked_at(stored.measured_at);
  health.mutable_checks()->Assign(checks.begin(), checks.end());
  health.set_state(std::ranges::count(checks, kWarn, &v1::HealthCheck::state) > 0 ? kWarn
                   : CountSpeeds(health, kOk) == 2                                ? kOk
                                                                                  : kUnknown);
  storage::SaveChecks(db, stored.id, health, CountSpeeds(health, kWarn) > 0);
}

}  // namespace

std::string LikenessOf(const storage::PlacedDevice& where, const v1::HealthReading& reading) {
  const v1::Device& device = where.device;
  std::string likeness =
      absl::StrCat(device.name(), ", ", device.backend(), ", ", reading.threads(), " threads, ",
                   reading.is_virtual() ? "virtual, " : "", where.host.ridgeline_version());
  for (const char* fact : {"cpu_family", "cpu_model", "physical_cores", "allowed_cpus", "caches",
                           "instruction_sets", "simd_count"}) {
    if (device.facts().contains(fact)) absl::StrAppend(&likeness, ", ", device.facts().at(fact));
  }
  return likeness;
}

void JudgeSweep(storage::Database& db, int64_t sweep_id, absl::Time now) {
  const std::vector<StoredReading> readings =
      storage::ReadingsBeside(db, sweep_id, FormatUtc(now - kOldestPeer));
  std::map<std::string, std::vector<Speeds>> speeds;
  std::map<std::string, Versions> versions;
  for (const StoredReading& stored : readings) {
    const v1::HealthReading& reading = stored.reading;
    if (!stored.error.empty()) continue;
    if (IsUndisturbed(reading))
      speeds[stored.likeness].push_back({reading.flops_per_second(), reading.bytes_per_second()});
    for (const auto& [name, version] : SoftwareOf(stored.where.device))
      ++versions[ModelOf(stored.where.device)][name][version];
  }
  std::map<std::string, Usual> usual;
  for (auto& [likeness, all] : speeds) usual[likeness] = UsualOf(std::move(all));

  for (const StoredReading& stored : readings) {
    if (stored.sweep_id != sweep_id) continue;
    const auto& [device, host] = stored.where;
    if (!stored.error.empty()) {
      Save(db, stored, UnknownChecks(device, stored.error, "see its agent's log"));
      continue;
    }
    Usual peers = usual[stored.likeness];
    if (IsUndisturbed(stored.reading)) --peers.count;
    Save(db, stored,
         ChecksOf({stored.reading, device, host, peers, UsualOf(storage::SoundPastOf(db, stored)),
                   versions[ModelOf(device)]}));
  }
}

}  // namespace ridgeline::health
