#include <gmock/gmock.h>

#include "platform/machine/amdgpu.h"
#include "platform/machine/gpu_limits.h"
#include "platform/machine/memory_layout.h"
#include "platform/machine/nvidia.h"
#include "tests/support/gpu_machine.h"

namespace ridgeline {
namespace {

class HealthFactsTest : public ::testing::Test, public GpuMachine {
 protected:
  // SMBIOS's type 17, of 64 bits at 3,200 MT/s.
  void AddSlot(const std::string& bank, bool is_filled) {
    std::string raw(0x22, '\0');
    raw.replace(0, 2, "\x11\x22");
    raw[0x0A] = 64;
    raw[0x0D] = is_filled ? 0x40 : 0;
    raw.replace(0x10, 2, "\x01\x02");
    raw.replace(0x20, 2, "\x80\x0C");
    raw += absl::StrCat("DIMM ", slots_ % 2) + '\0' + bank + '\0' + '\0';
    root.Write(absl::StrCat("/sys/firmware/dmi/entries/17-", slots_++, "/raw"), raw);
  }

  void AddLink(const std::string& folder, const char* width, const char* speed,
               const char* most_speed) {
    for (const auto& [name, text] : {std::pair("vendor", "0x1002"),
                                     {"current_link_width", width},
                                     {"max_link_width", "16"},
                                     {"current_link_speed", speed},
                                     {"max_link_speed", most_speed}})
      root.Write(folder + "/" + name, text);
  }

  v1::HealthReading LimitsOf(const Gpu& gpu) const {
    v1::HealthReading reading;
    DescribeGpuLimits(files, gpu, RIDGELINE_STAND_IN_NVML, reading);
    return reading;
  }

  int slots_ = 0;
};

TEST_F(HealthFactsTest, TwoModulesOfOneChannelCountOnce) {
  EXPECT_FALSE(ReadMemoryModules(files));
  AddSlot("P0 CHANNEL A", true);
  AddSlot("P0 CHANNEL A", true);
  AddSlot("P0 CHANNEL B", false);
  EXPECT_EQ(ReadMemoryModules(files)->channels_in_use(), 1);
  AddSlot("P0 CHANNEL B", true);
  EXPECT_EQ(ReadMemoryModules(files)->slots(), 4);
  EXPECT_DOUBLE_EQ(ReadMemoryModules(files)->bytes_per_second(), 51.2e9);
}

TEST_F(HealthFactsTest, OnlyTheNodesOfItsCpusCount) {
  for (const auto& [name, text] : {std::pair("cpu/online", "0-3"),
                                   {"node/has_cpu", "0-1"},
                                   {"node/has_memory", "0"},
                                   {"node/node0/cpulist", "0,2"},
                                   {"node/node1/cpulist", "1,3"}})
    root.Write(absl::StrCat("/sys/devices/system/", name), text);
  const auto describe = [&](const std::vector<int>& cpus) {
    v1::HealthReading reading;
    DescribeMachine(files, cpus, reading);
    return std::tuple(reading.is_whole(), reading.numa_nodes(), reading.numa_nodes_with_memory());
  };
  EXPECT_EQ(describe({0, 1, 2, 3}), std::tuple(true, 2, 1));
  EXPECT_EQ(describe({0, 2}), std::tuple(false, 1, 1));
}

TEST_F(HealthFactsTest, ARadeonsLinkIsThatAboveItsOwnSwitch) {
  const std::string slot = "/sys/devices/pci0000:00/0000:00:01.1";
  AddLink(slot, "4", "8.0 GT/s PCIe", "8.0 GT/s PCIe");
  root.Write(slot + "/vendor", "0x1022");
  AddLink(slot + "/up", "4", "2.5 GT/s PCIe", "16.0 GT/s PCIe");
  for (const char* inner : {"/up/down", "/up/down/card"})
    AddLink(slot + inner, "16", "16.0 GT/s PCIe", "16.0 GT/s PCIe");
  root.Write(slot + "/up/down/card/hwmon/hwmon1/power1_cap_default", "327000000");
  Link("/sys/class/drm/card0/device", slot + "/up/down/card");
  const v1::HealthReading reading = LimitsOf(ListAmdGpus(files).at(0));
  const v1::PcieLink& link = reading.link();
  EXPECT_THAT(
      (std::array{link.width(), link.most_width(), link.generation(), link.most_generation()}),
      ::testing::ElementsAre(4, 16, 1, 3));
  EXPECT_EQ(reading.default_power_limit_w(), 327);
}

TEST_F(HealthFactsTest, AnApuHasAGttAndNoLink) {
  Add780m();
  root.Write("/proc/meminfo", "MemTotal: 30408704 kB\n");
  EXPECT_DOUBLE_EQ(LimitsOf(ListAmdGpus(files).at(0)).gtt_share(), 0.5);
  EXPECT_FALSE(LimitsOf(ListAmdGpus(files).at(0)).has_link());
}

TEST_F(HealthFactsTest, NvmlGivesTheLinkAndBothLimits) {
  setenv("STAND_IN_POWER_LIMIT", root.Write("limit", "120000").c_str(), 1);
  unsetenv("STAND_IN_NVML");
  const Gpu card = ListNvidiaGpus(RIDGELINE_STAND_IN_NVML, absl::Minutes(1))->at(0);
  EXPECT_EQ(LimitsOf(card).link().width(), 16);
  setenv("STAND_IN_NVML", "is on a riser", 1);
  const v1::HealthReading reading = LimitsOf(card);
  unsetenv("STAND_IN_NVML");
  unsetenv("STAND_IN_POWER_LIMIT");
  EXPECT_EQ(std::pair(reading.link().width(), reading.link().most_width()), std::pair(1, 16));
  EXPECT_EQ(std::pair(reading.power_limit_w(), reading.default_power_limit_w()),
            std::pair(120.0, 170.0));
}

}  // namespace
}  // namespace ridgeline
