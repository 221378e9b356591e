#include "common/rpc/engine_offers.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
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
  if (const v1::Engine* offer = OfferOf(device, engine)) return offer->unusable();
  return absl::StrCat("its agent has no engine '", engine, "'; declare it in a file for --engines");
}

const v1::Engine* OfferOf(const v1::Device& device, const std::string& engine) {
  const auto found = std::ranges::find(device.engines(), engine, &v1::Engine::name);
  return found != device.engines().end() ? &*found : nullptr;
}

KeyValues SettingsFor(const v1::Engine& offer, const KeyValues& chosen) {
  KeyValues settings;
  for (const v1::EngineSetting& setting : offer.settings()) {
    if (chosen.contains(setting.name())) {
      settings[setting.name()] = chosen.at(setting.name());
    } else if (setting.flag().empty() && !setting.values().empty()) {
      settings[setting.name()] = setting.values(0);
    }
  }
  return settings;
}

std::string WhyNotSettable(const v1::Engine& offer, const std::string& name,
                           const std::string& value) {
  const auto setting = std::ranges::find(offer.settings(), name, &v1::EngineSetting::name);
  if (setting == offer.settings().end()) {
    const auto add_name = [](std::string* text, const auto& known) { *text += known.name(); };
    return absl::StrCat("the engine ", offer.name(), " has no setting '", name, "', ",
                        offer.settings().empty() ? "nor any other" : "only ",
                        absl::StrJoin(offer.settings(), ", ", add_name),
                        "; its owner lists them under `settings` in the engines file");
  }
  const auto& values = setting->values();
  const bool is_count = !value.empty() && value.size() <= 4 &&
                        std::ranges::all_of(value, absl::ascii_isdigit) &&
                        (value == "0" || value.front() != '0');
  if (values.empty() ? is_count : std::ranges::count(values, value) > 0) return "";
  return absl::StrCat("the engine ", offer.name(), " does not take '", value, "' for ", name,
                      "; give ", values.empty() ? "a count of layers" : "one of ",
                      absl::StrJoin(values, ", "));
}

int PhysicalCoresOf(const v1::Device& device) {
  const auto fact = device.facts().find("physical_cores");
  int cores = 0;
  if (fact == device.facts().end() || !absl::SimpleAtoi(fact->second, &cores) || cores < 1)
    return device.usable_cores();
  return std::min(cores, device.usable_cores());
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
