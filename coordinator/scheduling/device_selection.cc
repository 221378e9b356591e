#include "coordinator/scheduling/device_selection.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "common/rpc/device_rows.h"
#include "common/rpc/engine_offers.h"
#include "common/system/clock.h"
#include "measure/keys.h"

namespace ridgeline {
namespace {

constexpr size_t kMostListed = 12;

bool Matches(const v1::DeviceSelector& selector, const storage::PlacedDevice& placed) {
  const v1::Device& device = placed.device;
  const auto allows = [](const auto& values, const std::string& value) {
    return values.empty() || std::ranges::count(values, value) > 0;
  };
  const auto fits_name = [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), device.name().c_str(), FNM_CASEFOLD) == 0;
  };
  const auto has_label = [&](const auto& label) {
    const auto found = placed.host.labels().find(label.first);
    return found != placed.host.labels().end() && found->second == label.second;
  };
  if (device.kind() == "software" && selector.kinds().empty() && selector.ids().empty())
    return false;
  if (!selector.ids().empty() && !std::ranges::binary_search(selector.ids(), device.device_id()))
    return false;
  return allows(selector.kinds(), device.kind()) && allows(selector.backends(), device.backend()) &&
         allows(selector.vendors(), device.vendor()) &&
         (selector.names().empty() || std::ranges::any_of(selector.names(), fits_name)) &&
         std::ranges::all_of(selector.labels(), has_label);
}

// A device that lacks one of the sweep's engines is a class apart, or it would skip cases for all.
std::vector<std::string> ClassOf(const v1::Device& device, const std::set<std::string>& engines) {
  std::vector<std::string> key = {device.name(), device.backend(), device.driver(),
                                  device.engine_version(), std::to_string(device.usable_cores())};
  for (const v1::Engine& engine : device.engines()) {
    if (engines.contains(engine.name()) && engine.unusable().empty())
      key.push_back(engine.SerializeAsString());
  }
  return key;
}

std::set<std::string> EnginesOf(const v1::Plan& plan) {
  std::set<std::string> engines;
  for (const v1::Case& next : plan.cases()) engines.insert(EngineOf(next.setup()));
  return engines;
}

// Each value must be one that some engine of the sweep takes, on some device.
absl::Status CheckChosenSettings(const v1::Plan& plan, const Devices& connected) {
  std::map<std::pair<std::string, std::string>, std::set<std::string>> engines_by_choice;
  for (const v1::Case& next : plan.cases()) {
    for (const auto& choice : SettingsIn(next.setup().settings()))
      engines_by_choice[choice].insert(next.setup().engine());
  }
  for (const auto& [choice, engines] : engines_by_choice) {
    std::string objection;
    const auto takes_it = [&](const storage::PlacedDevice& placed) {
      return Matches(plan.devices(), placed) && std::ranges::any_of(engines, [&](const auto& name) {
               const v1::Engine* const offer = OfferOf(placed.device, name);
               if (offer == nullptr || !offer->unusable().empty()) return false;
               const std::string reason = WhyNotSettable(*offer, choice.first, choice.second);
               if (objection.empty() || SettingsFor(*offer, {choice}).contains(choice.first))
                 objection = reason;
               return reason.empty();
             });
    };
    if (std::ranges::none_of(connected, takes_it) && !objection.empty())
      return absl::InvalidArgumentError("settings: " + objection);
  }
  return absl::OkStatus();
}

}  // namespace

bool HasHealth(const v1::Device& device) {
  return device.kind() == "cpu" || device.kind().ends_with("-gpu");
}

Devices SelectDevices(const v1::Plan& plan, const Devices& devices) {
  const std::set<std::string> engines = EnginesOf(plan);
  const bool checks_health = plan.cases(0).setup().workload() == kHealthWorkload;
  Devices selected;
  std::ranges::copy_if(devices, std::back_inserter(selected), [&](const auto& placed) {
    const auto runs = [&](const std::string& name) {
      return WhyNotOn(placed.device, name).empty();
    };
    return Matches(plan.devices(), placed) &&
           (checks_health ? HasHealth(placed.device) : std::ranges::any_of(engines, runs));
  });
  return selected;
}

absl::Status CheckEngines(const v1::Plan& plan, const Devices& connected) {
  std::set<std::string> offered = {kOwnEngine};
  for (const auto& [device, host] : connected) {
    for (const v1::Engine& engine : device.engines()) offered.insert(engine.name());
  }
  for (const std::string& engine : EnginesOf(plan)) {
    if (!offered.contains(engine)) {
      return absl::InvalidArgumentError(
          absl::StrCat("engines: '", engine, "' is unknown, and those on offer are ",
                       absl::StrJoin(offered, ", "),
                       "; a machine's owner declares others in a file for --engines"));
    }
    std::vector<std::string> reasons;
    for (const storage::PlacedDevice& placed : connected) {
      if (engine != kOwnEngine && Lists(placed.device, engine) && Matches(plan.devices(), placed))
        reasons.push_back(WhyNotOn(placed.device, engine));
    }
    if (!reasons.empty() && std::ranges::count(reasons, "") == 0) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the engine ", engine, " runs on none of the sweep's devices: ", reasons.front()));
    }
  }
  return CheckChosenSettings(plan, connected);
}

std::vector<Devices> GroupIntoTargets(const v1::Plan& plan, const Devices& devices) {
  const std::set<std::string> engines = EnginesOf(plan);
  std::map<std::vector<std::string>, Devices> groups;
  for (const storage::PlacedDevice& placed : devices) {
    groups[plan.devices().each_class() ? ClassOf(placed.device, engines)
                                       : std::vector{placed.device.device_id()}]
        .push_back(placed);
  }
  std::vector<Devices> targets;
  targets.reserve(groups.size());
  for (auto& [key, group] : groups) targets.push_back(std::move(group));
  return targets;
}

std::vector<std::string> DescribeLeftOut(const v1::Plan& plan,
                                         const std::vector<storage::KnownDevice>& known,
                                         const Devices& connected, absl::Time absent_since) {
  std::set<std::string> agents;
  std::set<std::string> devices;
  std::set<std::string> selected;
  std::set<std::string> covered_hardware;
  for (const auto& [device, host] : connected) {
    agents.insert(host.agent());
    devices.insert(device.device_id());
  }
  for (const storage::PlacedDevice& placed : SelectDevices(plan, connected)) {
    selected.insert(placed.device.device_id());
    covered_hardware.insert(placed.device.hardware_id());
  }
  const std::set<std::string> engines = EnginesOf(plan);
  std::vector<std::string> notes;
  for (const auto& [placed, was_usable, last_contact] : known) {
    const auto& [device, host] = placed;
    const auto listed =
        std::ranges::find_if(engines, [&](const auto& name) { return Lists(placed.device, name); });
    if (!Matches(plan.devices(), placed) || listed == engines.end() ||
        selected.contains(device.device_id()))
      continue;
    std::string reason;
    if (devices.contains(device.device_id())) {
      if (was_usable || !covered_hardware.contains(device.hardware_id()))
        reason = WhyNotOn(device, *listed);
    } else if (was_usable && agents.contains(host.agent())) {
      reason = "its agent no longer finds it; see `agent devices` there";
    } else if (was_usable && ParseUtc(last_contact) >= absent_since) {
      reason = absl::StrCat("its agent ", host.agent(), " has been away since ", last_contact);
    }
    if (!reason.empty())
      notes.push_back(absl::StrCat(device.name(), " (", device.device_id(), "): ", reason));
  }
  if (notes.size() > kMostListed) {
    const size_t more = notes.size() - kMostListed;
    notes.resize(kMostListed);
    notes.push_back(absl::StrCat(more, " more, which `coordinator agents` lists"));
  }
  return notes;
}

std::string DescribeDevices(const Devices& devices) {
  if (devices.empty())
    return "No agent is connected; start one with `agent run --server HOST:PORT`";
  std::string text = "Change `devices:` to fit what is connected:";
  for (const auto& [device, host] :
       std::span(devices).first(std::min(devices.size(), kMostListed))) {
    absl::StrAppend(&text, "\n  ", device.device_id(), ": name ", device.name(), ", kind ",
                    device.kind(), ", backend ", device.backend(), ", vendor ", device.vendor(),
                    host.labels().empty() ? "" : ", labels ", LabelsText(host),
                    device.unusable().empty() ? "" : "; unusable: ", device.unusable());
  }
  if (devices.size() > kMostListed) text += "\n  and more, which `coordinator agents` lists";
  return text;
}

}  // namespace ridgeline
