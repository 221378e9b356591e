#include "coordinator/scheduling/device_selection.h"

#include <absl/strings/str_cat.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "common/rpc/case_fields.h"
#include "common/rpc/device_rows.h"
#include "common/system/clock.h"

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
  if (device.kind() == "software" && selector.kinds().empty()) return false;
  return allows(selector.kinds(), device.kind()) && allows(selector.backends(), device.backend()) &&
         allows(selector.vendors(), device.vendor()) &&
         (selector.names().empty() || std::ranges::any_of(selector.names(), fits_name)) &&
         std::ranges::all_of(selector.labels(), has_label);
}

// A device that lacks what some cases need is in another class, or it would skip them for all.
std::vector<std::string> ClassOf(const v1::Device& device, const std::set<std::string>& needs) {
  std::vector<std::string> key = {device.name(), device.backend(), device.driver(),
                                  device.engine_version(), std::to_string(device.usable_cores())};
  std::ranges::copy_if(needs, std::back_inserter(key), [&](const std::string& need) {
    return std::ranges::count(device.understands(), need) > 0;
  });
  return key;
}

}  // namespace

Devices SelectDevices(const v1::DeviceSelector& selector, const Devices& devices) {
  Devices selected;
  std::ranges::copy_if(devices, std::back_inserter(selected), [&](const auto& placed) {
    return placed.device.unusable().empty() && Matches(selector, placed);
  });
  return selected;
}

std::vector<Devices> GroupIntoTargets(const v1::Plan& plan, const Devices& devices) {
  std::set<std::string> needs;
  for (const v1::Case& next : plan.cases())
    std::ranges::copy(NotUnderstood({}, next.setup(), next.work()),
                      std::inserter(needs, needs.end()));
  std::map<std::vector<std::string>, Devices> groups;
  for (const storage::PlacedDevice& placed : devices) {
    groups[plan.devices().each_class() ? ClassOf(placed.device, needs)
                                       : std::vector{placed.device.device_id()}]
        .push_back(placed);
  }
  std::vector<Devices> targets;
  targets.reserve(groups.size());
  for (auto& [key, group] : groups) targets.push_back(std::move(group));
  return targets;
}

std::vector<std::string> DescribeLeftOut(const v1::DeviceSelector& selector,
                                         const std::vector<storage::KnownDevice>& known,
                                         const Devices& connected, absl::Time absent_since) {
  std::set<std::string> agents;
  std::set<std::string> devices;
  std::set<std::string> covered_hardware;
  for (const auto& [device, host] : connected) {
    agents.insert(host.agent());
    devices.insert(device.device_id());
  }
  for (const storage::PlacedDevice& placed : SelectDevices(selector, connected)) {
    covered_hardware.insert(placed.device.hardware_id());
  }
  std::vector<std::string> notes;
  for (const auto& [placed, was_usable, last_contact] : known) {
    const auto& [device, host] = placed;
    if (!Matches(selector, placed)) continue;
    std::string reason;
    if (devices.contains(device.device_id())) {
      if (was_usable || !covered_hardware.contains(device.hardware_id()))
        reason = device.unusable();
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
