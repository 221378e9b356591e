#include "common/rpc/engine_offers.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <vector>

#include "measure/keys.h"

namespace ridgeline {

std::string EngineOf(const v1::Setup& setup) {
  return setup.engine().empty() ? kOwnEngine : setup.engine();
}

bool Lists(const v1::Device& device, const std::string& engine) {
  return engine == kOwnEngine ? device.backend() != kRemoteBackend
                              : std::ranges::count(device.engines(), engine, &v1::Engine::name) > 0;
}

std::string WhyNotOn(const v1::Device& device, const std::string& engine) {
  if (engine == kOwnEngine) return device.unusable();
  const auto found = std::ranges::find(device.engines(), engine, &v1::Engine::name);
  if (found != device.engines().end()) return found->unusable();
  return absl::StrCat("its agent has no engine '", engine, "'; declare it in a file for --engines");
}

std::string UsableEngines(const v1::Device& device) {
  std::vector<std::string> names;
  if (device.unusable().empty()) names.emplace_back(kOwnEngine);
  for (const v1::Engine& engine : device.engines()) {
    if (engine.unusable().empty()) names.push_back(engine.name());
  }
  return absl::StrJoin(names, ",");
}

}  // namespace ridgeline
