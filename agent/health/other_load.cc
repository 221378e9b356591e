#include "agent/health/other_load.h"

#include <absl/strings/str_format.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/text/text.h"

namespace ridgeline {

OtherLoad::OtherLoad(const SystemFiles& files, const Clock& clock, std::vector<int> cpus,
                     int threads)
    : files_(files),
      clock_(clock),
      cpus_(std::move(cpus)),
      spare_cores_(std::ssize(cpus_) - threads),
      own_{getpid()},
      seconds_at_start_(SecondsOfOthers(files, cpus_, own_)),
      last_(ReadHost(files, cpus_, own_)),
      looked_at_(clock.Monotonic()) {}

void OtherLoad::Look() {
  const HostReading before = std::exchange(last_, ReadHost(files_, cpus_, own_));
  const absl::Duration start = std::exchange(looked_at_, clock_.Monotonic());
  const auto cores = [&](std::optional<double> HostReading::* seconds) {
    return ((last_.*seconds).value_or(0) - (before.*seconds).value_or(0)) /
           absl::ToDoubleSeconds(looked_at_ - start);
  };
  least_busy_cores_ = std::min(
      least_busy_cores_, cores(&HostReading::busy_seconds) - cores(&HostReading::runner_seconds));
  least_stolen_cores_ = std::min(least_stolen_cores_, cores(&HostReading::steal_seconds));
}

std::string OtherLoad::Text() const {
  // One delayed thread holds up all the others, however many there are.
  constexpr double kHarmlessCores = 0.25;
  if (least_busy_cores_ > spare_cores_ + kHarmlessCores) {
    std::string busiest = "processes that the agent cannot see";
    double most = 0.1;
    for (auto [name, seconds] : SecondsOfOthers(files_, cpus_, own_)) {
      if (seconds_at_start_.contains(name)) seconds -= seconds_at_start_.at(name);
      if (seconds > most) std::tie(busiest, most) = std::pair(name, seconds);
    }
    return absl::StrFormat("other load of %.1f cores, most of it from %s", least_busy_cores_,
                           ValidUtf8(busiest));
  }
  if (least_stolen_cores_ <= kHarmlessCores) return "";
  return absl::StrFormat("other guests of its host, which took %.1f cores", least_stolen_cores_);
}

}  // namespace ridgeline
