#include "platform/machine/memory_layout.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <set>

namespace ridgeline {
namespace {

// One structure of type 17: its fields, and then its strings.
class MemoryDevice {
 public:
  explicit MemoryDevice(std::string raw) : raw_(std::move(raw)) {}

  bool is_filled() const { return Word(0x0C) != 0; }
  int data_bits() const { return Word(0x0A); }
  int megatransfers() const { return Word(0x20) > 0 ? Word(0x20) : Word(0x15); }

  // Its locators up to the channel's letter, as in "P0 CHANNEL A". Empty if they name none.
  std::string Channel() const {
    const std::string both = absl::AsciiStrToLower(Text(0x11) + " " + Text(0x10));
    const size_t word = both.find("channel");
    const size_t letter =
        word == std::string::npos ? word : both.find_first_not_of(" _-", word + 7);
    return letter == std::string::npos ? "" : both.substr(0, both.find_first_of(" _-", letter));
  }

 private:
  size_t Byte(size_t offset) const {
    const bool is_there = offset < raw_.size() && offset < static_cast<uint8_t>(raw_[1]);
    return is_there ? static_cast<uint8_t>(raw_[offset]) : 0;
  }
  int Word(size_t offset) const { return static_cast<int>(Byte(offset) | Byte(offset + 1) << 8); }
  std::string Text(size_t offset) const {
    const std::vector<std::string> texts =
        absl::StrSplit(raw_.substr(std::min(Byte(1), raw_.size())), '\0');
    return Byte(offset) >= 1 && Byte(offset) <= texts.size() ? texts[Byte(offset) - 1] : "";
  }

  std::string raw_;
};

// The members of a list such as "0-3,8".
std::set<int64_t> ListedNumbers(const std::optional<std::string>& list) {
  std::set<int64_t> numbers;
  for (const std::string_view part : absl::StrSplit(list.value_or(""), ',', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> ends = absl::StrSplit(part, '-');
    const int64_t first = LeadingInteger(ends.first).value_or(0);
    for (int64_t n = first; n <= LeadingInteger(ends.second).value_or(first); ++n)
      numbers.insert(n);
  }
  return numbers;
}

}  // namespace

std::optional<v1::MemoryModules> ReadMemoryModules(const SystemFiles& files) {
  constexpr int kUnknown = 0xFFFF;
  v1::MemoryModules modules;
  std::map<std::string, int> channel_bits;
  for (const std::string& entry : files.List("/sys/firmware/dmi/entries", "17-")) {
    const std::string raw = files.Bytes(entry + "/raw");
    if (raw.size() < 2) return std::nullopt;
    const MemoryDevice device(raw);
    modules.set_slots(modules.slots() + 1);
    if (!device.is_filled()) continue;
    const int speed = device.megatransfers();
    if (speed == 0 || speed == kUnknown || device.data_bits() == kUnknown) return std::nullopt;
    modules.set_megatransfers(channel_bits.empty() ? speed
                                                   : std::min(speed, modules.megatransfers()));
    channel_bits[device.Channel().empty() ? entry : device.Channel()] = device.data_bits();
  }
  if (channel_bits.empty()) return std::nullopt;
  modules.set_channels_in_use(static_cast<int>(channel_bits.size()));
  for (const auto& [channel, bits] : channel_bits)
    modules.set_bytes_per_second(modules.bytes_per_second() +
                                 modules.megatransfers() * 1e6 * bits / 8);
  return modules;
}

void DescribeMachine(const SystemFiles& files, const std::vector<int>& cpus,
                     v1::HealthReading& reading) {
  reading.set_is_virtual(
      absl::StrContains(files.Field("/proc/cpuinfo", "flags").value_or(""), "hypervisor"));
  reading.set_is_whole(cpus.size() ==
                       ListedNumbers(files.Text("/sys/devices/system/cpu/online")).size());
  if (const auto modules = ReadMemoryModules(files)) *reading.mutable_memory() = *modules;

  const std::string nodes = "/sys/devices/system/node";
  const std::set<int64_t> allowed =
      ListedNumbers(files.Field("/proc/self/status", "Mems_allowed_list"));
  const std::set<int64_t> filled = ListedNumbers(files.Text(nodes + "/has_memory"));
  for (const int64_t node : ListedNumbers(files.Text(nodes + "/has_cpu"))) {
    const std::set<int64_t> own =
        ListedNumbers(files.Text(nodes + "/node" + std::to_string(node) + "/cpulist"));
    if (std::ranges::none_of(cpus, [&](int cpu) { return own.contains(cpu); })) continue;
    reading.set_numa_nodes(reading.numa_nodes() + 1);
    if (filled.contains(node) && (allowed.empty() || allowed.contains(node)))
      reading.set_numa_nodes_with_memory(reading.numa_nodes_with_memory() + 1);
  }
}

}  // namespace ridgeline
