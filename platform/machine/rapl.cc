#include "platform/machine/rapl.h"

namespace ridgeline {

std::vector<std::string> RaplPackages(const SystemFiles& files) {
  // AMD's zones have this name too. The other zones overlap the packages.
  std::vector<std::string> zones = files.List("/sys/class/powercap", "intel-rapl:");
  std::erase_if(zones, [&](const std::string& zone) {
    return !files.Text(zone + "/name").value_or("").starts_with("package-");
  });
  return zones;
}

std::vector<RaplCounter> ReadRapl(const SystemFiles& files) {
  std::vector<RaplCounter> counters;
  for (const std::string& zone : RaplPackages(files)) {
    const auto energy = files.Integer(zone + "/energy_uj");
    const auto range = files.Integer(zone + "/max_energy_range_uj");
    if (!energy || !range) return {};
    counters.push_back({*energy, *range});
  }
  return counters;
}

std::optional<double> RaplWatts(const std::vector<RaplCounter>& before,
                                const std::vector<RaplCounter>& after, double seconds) {
  constexpr double kMostWatts = 700;
  if (before.empty() || before.size() != after.size() || seconds <= 0) return std::nullopt;
  double microjoules = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    const int64_t change = after[i].microjoules - before[i].microjoules;
    if (change == 0 || seconds * kMostWatts * 1e6 > after[i].wraps_at) return std::nullopt;
    microjoules += change < 0 ? change + after[i].wraps_at : change;
  }
  return microjoules / 1e6 / seconds;
}

}  // namespace ridgeline
