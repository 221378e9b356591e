#include "agent/power/power_settings.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstring>

#include "common/system/status.h"
#include "platform/machine/nvml.h"
#include "platform/machine/rapl.h"

namespace ridgeline {
namespace {

constexpr const char* kNeedsPrivileges =
    "; the agent needs root for that, as docs/remedies.md shows";

absl::Status NoLimit() {
  return absl::UnimplementedError("this device has no power limit that can be set");
}

struct NvidiaCard {
  std::shared_ptr<const Nvml> nvml;
  Nvml::Device handle;

  std::optional<int64_t> Microwatts(const char* function) const {
    const auto milliwatts = nvml->Get<unsigned>(function, handle);
    return milliwatts ? std::optional(int64_t{1000} * *milliwatts) : std::nullopt;
  }
};

absl::StatusOr<NvidiaCard> OpenCard(const std::string& library, const std::string& uuid) {
  ASSIGN_OR_RETURN(const auto nvml, Nvml::Open(library));
  const auto handle = nvml->Get<Nvml::Device>("nvmlDeviceGetHandleByUUID", uuid.c_str());
  if (!handle) return NoLimit();
  return NvidiaCard{nvml, *handle};
}

absl::StatusOr<PowerRange> ReadNvidiaRange(const std::string& library, const std::string& uuid) {
  ASSIGN_OR_RETURN(const NvidiaCard card, OpenCard(library, uuid));
  const auto now = card.Microwatts("nvmlDeviceGetPowerManagementLimit");
  const auto usual = card.Microwatts("nvmlDeviceGetPowerManagementDefaultLimit");
  unsigned least = 0;
  unsigned most = 0;
  if (!now || !usual ||
      card.nvml->Call("nvmlDeviceGetPowerManagementLimitConstraints", card.handle, &least, &most) !=
          Nvml::kSuccess)
    return NoLimit();
  return PowerRange{{{uuid, *now}}, 1, int64_t{1000} * least, std::min(*now, *usual)};
}

absl::StatusOr<PowerRange> ReadAmdRange(const SystemFiles& files, const Gpu& gpu) {
  for (const std::string& hwmon : files.List(gpu.sysfs_folder + "/hwmon", "hwmon")) {
    const std::string cap = hwmon + "/power1_cap";
    const auto now = files.Integer(cap);
    const auto usual = files.Integer(cap + "_default");
    if (now > 0 && usual > 0)
      return PowerRange{
          {{cap, *now}}, 1, files.Integer(cap + "_min").value_or(0), std::min(*now, *usual)};
  }
  return NoLimit();
}

// The long-term limit alone would take half a minute to bite, so the short-term one goes with it.
absl::StatusOr<PowerRange> ReadCpuRange(const SystemFiles& files) {
  PowerRange range{.packages = 0, .most_microwatts = INT64_MAX};
  for (const std::string& zone : RaplPackages(files)) {
    const auto rated = files.Integer(zone + "/constraint_0_max_power_uw");
    if (files.Integer(zone + "/enabled") != 1 || !(rated > 0)) return NoLimit();
    ++range.packages;
    for (const char* constraint :
         {"/constraint_0_power_limit_uw", "/constraint_1_power_limit_uw"}) {
      const auto now = files.Integer(zone + constraint);
      if (!(now > 0)) continue;
      range.settings.push_back({zone + constraint, *now});
      range.most_microwatts = std::min({range.most_microwatts, *now, *rated});
    }
  }
  if (range.settings.empty()) return NoLimit();
  return range;
}

}  // namespace

absl::StatusOr<PowerRange> PowerDrivers::Read(const LocalDevice& device) const {
  if (device.device.kind() == "cpu") return ReadCpuRange(files);
  // A MIG instance's limit would be that of its neighbours too.
  if (!device.gpu || !device.gpu->parent_uuid.empty() || !device.further_gpus.empty())
    return NoLimit();
  if (device.gpu->vendor == "nvidia") return ReadNvidiaRange(nvml_library, device.gpu->uuid);
  return device.gpu->vendor == "amd" ? ReadAmdRange(files, *device.gpu) : NoLimit();
}

absl::Status PowerDrivers::Write(const PowerSetting& setting) const {
  const auto& [place, microwatts] = setting;
  std::optional<int64_t> set;
  if (place.starts_with('/')) {
    if (const int error = files.Write(place, absl::StrCat(microwatts)); error != 0)
      return absl::UnimplementedError(
          absl::StrCat("cannot write ", place, " (", std::strerror(error), ")", kNeedsPrivileges));
    set = files.Integer(place);
  } else {
    ASSIGN_OR_RETURN(const NvidiaCard card, OpenCard(nvml_library, place));
    const int code = card.nvml->Call("nvmlDeviceSetPowerManagementLimit", card.handle,
                                     static_cast<unsigned>(microwatts / 1000));
    if (code != Nvml::kSuccess)
      return absl::UnimplementedError(
          absl::StrCat("NVML will not set the power limit (code ", code, ")", kNeedsPrivileges));
    set = card.Microwatts("nvmlDeviceGetPowerManagementLimit");
  }
  constexpr int64_t kRounding = 1'000'000;
  if (set && std::abs(*set - microwatts) < kRounding) return absl::OkStatus();
  return absl::UnimplementedError(place +
                                  " did not take the power limit; its firmware may have locked it");
}

}  // namespace ridgeline
