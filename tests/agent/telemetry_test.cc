#include "agent/telemetry/telemetry.h"

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "platform/machine/host.h"
#include "tests/support/fake_clock.h"
#include "tests/support/files.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// The agent has CPU 0 of two, and its runner is process 7. Times are in ticks of 10 ms.
class TelemetryTest : public ::testing::Test {
 protected:
  TelemetryTest() {
    root_.Write("/proc/self/cgroup", "0::/\n");
    Spend(0, 0, 0);
  }

  void Spend(int runner, int others, int stolen) {
    runner_ += runner;
    busy_ += runner + others;
    stolen_ += stolen;
    root_.Write("/proc/stat", absl::StrCat("cpu  9 9 9 9 9 9 9 9\ncpu0 ", busy_, " 0 0 5 0 0 0 ",
                                           stolen_, "\ncpu1 ", 9 * busy_, " 0 0 5 0 0 0 0\n"));
    root_.Write("/proc/7/stat",
                absl::StrCat("7 (a) b) R 1 7 7 0 -1 0 0 0 0 0 ", runner_, " 0 0 0"));
  }

  // A turn of ten seconds, during which `happen` changes the machine.
  v1::Result Turn(Telemetry& telemetry, size_t index, const std::function<void()>& happen) {
    clock_.Advance(absl::Seconds(10));
    happen();
    telemetry.NoteTurn(index);
    v1::Result result;
    telemetry.Conclude(index, result);
    return result;
  }

  Telemetry Start() { return {files_, {0}, {7}, clock_, {.kind = "cpu"}}; }

  void SetEnergy(const std::string& zone, const std::string& name, int64_t joules) {
    const std::string folder = "/sys/class/powercap/" + zone;
    root_.Write(folder + "/name", name);
    root_.Write(folder + "/energy_uj", absl::StrCat(joules, "000000"));
    root_.Write(folder + "/max_energy_range_uj", "65000000000");
  }

  TempFolder root_;
  SystemFiles files_{root_.path()};
  FakeClock clock_;
  int runner_ = 0;
  int busy_ = 0;
  int stolen_ = 0;
};

TEST_F(TelemetryTest, FlagsOnlyTheCasesThatOtherLoadOrStealTouched) {
  Telemetry telemetry = Start();
  const v1::Result quiet = Turn(telemetry, 0, [&] { Spend(950, 50, 0); });
  EXPECT_THAT(quiet.flags(), IsEmpty());
  EXPECT_NEAR(quiet.conditions().at("other_load_cores"), 0.05, 1e-9);
  EXPECT_FALSE(quiet.conditions().contains("clock_mhz")) << "a missing sensor is not zero";
  EXPECT_THAT(Turn(telemetry, 1, [&] { Spend(700, 300, 0); }).flags(), ElementsAre("contended"));
  EXPECT_THAT(Turn(telemetry, 2, [&] { Spend(850, 0, 150); }).flags(), ElementsAre("contended"));
  EXPECT_THAT(Turn(telemetry, 3, [&] { Spend(1000, 0, 0); }).flags(), IsEmpty());
}

TEST_F(TelemetryTest, ChargesACooldownToNoCase) {
  Telemetry telemetry = Start();
  const auto rest_and_run = [&](size_t index, int others_at_rest, int stolen_in_turn) {
    clock_.Advance(absl::Seconds(10));
    Spend(0, others_at_rest, 0);
    telemetry.BeginTurn();
    clock_.Advance(absl::Milliseconds(250));
    Spend(25 - stolen_in_turn, 0, stolen_in_turn);
    telemetry.NoteTurn(index);
    v1::Result result;
    telemetry.Conclude(index, result);
    return result;
  };
  EXPECT_THAT(rest_and_run(0, 1000, 0).flags(), IsEmpty());
  const v1::Result robbed = rest_and_run(1, 0, 20);
  EXPECT_THAT(robbed.flags(), ElementsAre("contended"));
  EXPECT_NEAR(robbed.conditions().at("steal_cores"), 0.8, 1e-9);
}

TEST_F(TelemetryTest, FlagsThrottlingByClockHeatOrQuota) {
  const std::string clock = "/sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq";
  const std::string heat = "/sys/devices/system/cpu/cpu0/thermal_throttle/core_throttle_count";
  const std::string quota = "/sys/fs/cgroup/cpu.stat";
  root_.Write(heat, "5");
  root_.Write(quota, "throttled_usec 9000000");
  Telemetry telemetry = Start();
  size_t index = 0;
  const auto flags_after = [&](const std::string& file, const std::string& text) {
    return Turn(telemetry, index++, [&] { root_.Write(file, text); }).flags();
  };
  EXPECT_THAT(flags_after(clock, "4000000"), IsEmpty());
  EXPECT_THAT(flags_after(clock, "3100000"), ElementsAre("throttled"));
  EXPECT_THAT(flags_after(clock, "3300000"), IsEmpty());
  EXPECT_THAT(flags_after(heat, "6"), ElementsAre("throttled"));
  EXPECT_THAT(flags_after(quota, "throttled_usec 9500000"), ElementsAre("throttled"));
}

TEST_F(TelemetryTest, RecordsThePowerSource) {
  EXPECT_EQ(PowerSource(files_), std::nullopt);
  root_.Write("/sys/class/power_supply/mouse/scope", "Device");
  root_.Write("/sys/class/power_supply/mouse/status", "Discharging");
  root_.Write("/sys/class/power_supply/BAT0/status", "Full");
  root_.Write("/sys/firmware/acpi/platform_profile", "low-power");
  const v1::Host host = DescribeHost(files_, "a", {});
  EXPECT_EQ(host.facts().at("power_source"), "mains");
  EXPECT_EQ(host.facts().at("power_profile"), "low-power");
  Telemetry telemetry = Start();
  const auto unplug = [&] { root_.Write("/sys/class/power_supply/BAT0/status", "Discharging"); };
  EXPECT_THAT(Turn(telemetry, 0, unplug).flags(), ElementsAre("on-battery"));
}

TEST_F(TelemetryTest, SumsPackagesAcrossAWrap) {
  Telemetry telemetry = Start();
  EXPECT_EQ(telemetry.EnergyWindowSeconds(), 0);
  const auto set = [&](int64_t first, int64_t second, int64_t overlapping) {
    SetEnergy("intel-rapl:0", "package-0", first);
    SetEnergy("intel-rapl:1", "package-1", second);
    SetEnergy("intel-rapl:0:0", "core", overlapping);
    SetEnergy("intel-rapl-mmio:0", "package-0", overlapping);
  };
  set(100, 64'990, 0);
  EXPECT_EQ(telemetry.EnergyWindowSeconds(), 2);
  telemetry.OpenEnergyWindow();
  clock_.Advance(absl::Seconds(2));
  EXPECT_FALSE(telemetry.CloseEnergyWindow(2, 50)) << "counters that stand still";
  set(160, 30, 999);
  const std::optional<v1::Energy> energy = telemetry.CloseEnergyWindow(2, 50);
  ASSERT_TRUE(energy);
  EXPECT_DOUBLE_EQ(energy->power_w(), 50);
  EXPECT_DOUBLE_EQ(energy->joules_per_token(), 2);
  EXPECT_EQ(energy->scope(), "cpu-package");
  EXPECT_FALSE(telemetry.CloseEnergyWindow(3, 50)) << "the agent saw only part of the window";
  clock_.Advance(absl::Seconds(98));
  EXPECT_FALSE(telemetry.CloseEnergyWindow(100, 50)) << "long enough to wrap twice";
  std::filesystem::remove(root_.path() / "sys/class/powercap/intel-rapl:1/energy_uj");
  EXPECT_EQ(telemetry.EnergyWindowSeconds(), 0) << "half of a machine is not its power";
}

}  // namespace
}  // namespace ridgeline
