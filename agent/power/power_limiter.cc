#include "agent/power/power_limiter.h"

#include <absl/strings/str_cat.h>

#include <fstream>

#include "common/system/checksum.h"
#include "common/system/durable_file.h"
#include "common/system/log.h"
#include "common/system/status.h"
#include "platform/machine/host.h"

namespace ridgeline {
namespace {

constexpr int64_t kMicrowatts = 1'000'000;

// It has a line with the boot's id, and then one for each setting.
std::filesystem::path JournalOf(const PowerOptions& options, const LocalDevice& device) {
  return options.journal_folder / Sha256(device.device.hardware_id()).substr(0, 16);
}

absl::Status Replay(const PowerOptions& options, const std::filesystem::path& journal) {
  std::ifstream lines(journal);
  std::string boot;
  absl::Status status;
  if (lines >> boot && boot == BootId(options.drivers.files)) {  // A restart resets the limits.
    for (PowerSetting setting; lines >> setting.place >> setting.microwatts;)
      status.Update(options.drivers.Write(setting));
  }
  if (status.ok()) RemoveDurably(journal);
  return WithContext(status, "cannot put back the power limit that " + journal.string() + " holds");
}

}  // namespace

absl::Status PowerLimiter::Check(const PowerOptions& options, const LocalDevice& device,
                                 int64_t watts) {
  if (!options.allowed)
    return absl::UnimplementedError(
        "this agent may not change power limits; its owner can start it with `agent run "
        "--allow-power-limits`");
  // Or a lowered limit would pass for the device's own.
  RETURN_IF_ERROR(Replay(options, JournalOf(options, device)));
  ASSIGN_OR_RETURN(const PowerRange range, options.drivers.Read(device));
  const int64_t least = std::max<int64_t>(
      (range.least_microwatts * range.packages + kMicrowatts - 1) / kMicrowatts, 1);
  const int64_t most = range.most_microwatts * range.packages / kMicrowatts;
  if (watts < least || watts > most) {
    return absl::UnimplementedError(absl::StrCat("power_limit_w (", watts,
                                                 ") is outside this device's range; give ", least,
                                                 " to ", most, ", which is its own limit"));
  }
  return options.drivers.Write(range.settings.front());  // It changes nothing, and shows a refusal.
}

PowerLimiter::~PowerLimiter() {
  if (!own_) return;
  if (const absl::Status status = Replay(options_, JournalOf(options_, device_)); !status.ok())
    LogWarning(status.message());
}

absl::StatusOr<bool> PowerLimiter::Set(int64_t watts) {
  if (watts == watts_) return false;
  if (!own_) {
    ASSIGN_OR_RETURN(const PowerRange range, options_.drivers.Read(device_));
    std::string text = BootId(options_.drivers.files) + "\n";
    for (const auto& [place, microwatts] : range.settings)
      absl::StrAppend(&text, place, " ", microwatts, "\n");
    RETURN_IF_ERROR(WriteDurably(JournalOf(options_, device_), text));
    own_ = range;
  }
  watts_ = -1;
  for (PowerSetting setting : own_->settings) {
    if (watts > 0) setting.microwatts = watts * kMicrowatts / own_->packages;
    RETURN_IF_ERROR(options_.drivers.Write(setting));
  }
  watts_ = watts;
  return true;
}

absl::Status RestorePowerLimits(const PowerOptions& options) {
  absl::Status status;
  for (const std::string& journal : SystemFiles().List(options.journal_folder))
    status.Update(Replay(options, journal));
  return status;
}

}  // namespace ridgeline
