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

// Gives medians, which of two is the faster.
class SortedSpeeds {
 public:
  explicit SortedSpeeds(const std::vector<Speeds>& all = {}) {
    for (const Speeds& one : all) {
      flops_.push_back(one.flops_per_second);
      bytes_.push_back(one.bytes_per_second);
    }
    std::ranges::sort(flops_);
    std::ranges::sort(bytes_);
  }

  // Leaves out `own`, which is one of them.
  Usual UsualBeside(const std::optional<Speeds>& own = {}) const {
    const int64_t count = std::ssize(flops_) - (own ? 1 : 0);
    if (count <= 0) return {};
    const auto median = [&](const std::vector<double>& values, double Speeds::* speed) {
      return values[count / 2 + (own && (*own).*speed <= values[count / 2] ? 1 : 0)];
    };
    return {{median(flops_, &Speeds::flops_per_second), median(bytes_, &Speeds::bytes_per_second)},
            count};
  }

 private:
  std::vector<double> flops_;
  std::vector<double> bytes_;
};

Speeds SpeedsOf(const v1::HealthReading& reading) {
  return {reading.flops_per_second(), reading.bytes_per_second()};
}

// What a soak has found stands until the next soak.
void KeepSoakWarning(const v1::DeviceHealth& before, std::vector<v1::HealthCheck>& checks) {
  const auto last = std::ranges::find(before.checks(), kSustainedCheck, &v1::HealthCheck::check);
  const auto now = std::ranges::find(checks, kSustainedCheck, &v1::HealthCheck::check);
  if (last == before.checks().end() || last->state() != kWarn || now->state() != kUnknown) return;
  *now = *last;
  now->set_basis("its last --soak");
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

void Save(storage::Database& db, const StoredReading& stored, const v1::DeviceHealth& before,
          std::vector<v1::HealthCheck> checks) {
  KeepSoakWarning(before, checks);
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
    if (IsUndisturbed(reading)) speeds[stored.likeness].push_back(SpeedsOf(reading));
    for (const auto& [name, version] : SoftwareOf(stored.where.device))
      ++versions[ModelOf(stored.where.device)][name][version];
  }
  std::map<std::string, SortedSpeeds> alike;
  for (const auto& [likeness, all] : speeds) alike.emplace(likeness, all);
  std::map<std::string, v1::DeviceHealth> before;
  for (v1::DeviceHealth& health : storage::NewestChecks(db))
    before[health.device_id()].Swap(&health);

  for (const StoredReading& stored : readings) {
    if (stored.sweep_id != sweep_id) continue;
    const auto& [device, host] = stored.where;
    if (!stored.error.empty()) {
      Save(db, stored, before[device.device_id()],
           UnknownChecks(device, stored.error, "see its agent's log"));
      continue;
    }
    const Usual peers = alike[stored.likeness].UsualBeside(
        IsUndisturbed(stored.reading) ? std::optional(SpeedsOf(stored.reading)) : std::nullopt);
    Save(db, stored, before[device.device_id()],
         ChecksOf({stored.reading, device, host, peers,
                   SortedSpeeds(storage::SoundPastOf(db, stored)).UsualBeside(),
                   versions[ModelOf(device)]}));
  }
}

}  // namespace ridgeline::health
