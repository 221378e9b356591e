#include "agent/devices/visibility.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstdlib>

namespace ridgeline {
namespace {

// Each filters what the one before it left.
std::vector<const char*> VariablesFor(const Gpu& gpu) {
  if (gpu.vendor == "nvidia") return {"CUDA_VISIBLE_DEVICES"};
  if (gpu.vendor == "amd") return {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"};
  return {};
}

// As the vendors' runtimes do, it stops at the first entry that names nothing.
std::vector<Gpu> Filter(const std::vector<Gpu>& gpus, std::string_view list) {
  std::vector<Gpu> cards;
  std::ranges::copy_if(gpus, std::back_inserter(cards),
                       [](const Gpu& gpu) { return gpu.parent_uuid.empty(); });
  std::vector<Gpu> kept;
  for (std::string_view entry : absl::StrSplit(list, ',')) {
    entry = absl::StripAsciiWhitespace(entry);
    size_t index = 0;
    const auto named = std::ranges::find_if(
        gpus, [&](const Gpu& gpu) { return entry.size() > 4 && gpu.uuid.starts_with(entry); });
    if (named != gpus.end()) {
      kept.push_back(*named);
    } else if (absl::SimpleAtoi(entry, &index) && index < cards.size()) {
      kept.push_back(cards[index]);
    } else {
      break;
    }
  }
  return kept;
}

}  // namespace

bool IsVisibilityLimited(const Gpu& gpu) {
  return std::ranges::any_of(VariablesFor(gpu),
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

bool IsVisible(const SystemFiles& files, const Gpu& gpu, const std::vector<Gpu>& all) {
  std::vector<Gpu> left;
  std::ranges::copy_if(all, std::back_inserter(left),
                       [&](const Gpu& other) { return other.vendor == gpu.vendor; });
  // ROCm numbers only the cards that it can open, while sysfs lists those that a cgroup hides too.
  // If none opens, all stay, so that the cause can be shown.
  const auto is_closed = [&](const Gpu& card) { return files.OpenError(card.render_node) != 0; };
  if (gpu.vendor == "amd" && !std::ranges::all_of(left, is_closed)) std::erase_if(left, is_closed);
  std::ranges::stable_sort(
      left, {}, [](const Gpu& card) { return std::pair(card.kfd_node == 0, card.kfd_node); });
  for (const char* name : VariablesFor(gpu)) {
    if (const char* list = std::getenv(name)) left = Filter(left, list);
  }
  return std::ranges::any_of(left, [&](const Gpu& other) {
    return other.pci_address == gpu.pci_address &&
           (other.uuid == gpu.uuid || other.uuid == gpu.parent_uuid);
  });
}

}  // namespace ridgeline
