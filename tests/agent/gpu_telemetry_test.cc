#include <gmock/gmock.h>

#include "agent/runners/host_lock.h"
#include "agent/telemetry/telemetry.h"
#include "platform/machine/amdgpu.h"
#include "platform/machine/nvidia.h"
#include "tests/support/fake_clock.h"
#include "tests/support/gpu_machine.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class GpuTelemetryTest : public ::testing::Test, public GpuMachine {
 protected:
  static constexpr pid_t kRunner = 7;

  GpuTelemetryTest() { unsetenv("STAND_IN_NVML"); }

  Telemetry WatchAmd() {
    const Gpu gpu = ListAmdGpus(files).at(0);
    return {files, {0}, {kRunner}, clock_, {gpu.kind, NewAmdgpuSensor(files, gpu, clock_)}};
  }

  // 0 is the RTX 3060, and 2 a MIG instance.
  Telemetry WatchNvidia(size_t index, absl::Duration timeout = absl::Minutes(1)) {
    const Gpu gpu = ListNvidiaGpus(RIDGELINE_STAND_IN_NVML, absl::Minutes(1))->at(index);
    return {files,
            {0},
            {kRunner},
            clock_,
            {gpu.kind, NewNvmlSensor(gpu, {RIDGELINE_STAND_IN_NVML, true, timeout})}};
  }

  // A case that is one energy window over 1,000 tokens, as the agent follows it.
  v1::Result Watch(Telemetry& telemetry, const std::function<void(int)>& at_step = [](int) {}) {
    telemetry.Poll(++index_);
    telemetry.OpenEnergyWindow();
    for (int step = 1; step <= 15; ++step) {
      at_step(step);
      clock_.Advance(telemetry.PollEvery());
      if (step < 15) telemetry.Poll(index_);
    }
    v1::Result result;
    const auto energy = telemetry.CloseEnergyWindow(telemetry.EnergyWindowSeconds(), 1000);
    if (energy) *result.mutable_energy() = *energy;
    telemetry.Conclude(index_, result);
    return result;
  }

  FakeClock clock_;
  size_t index_ = 0;
};

TEST_F(GpuTelemetryTest, ReadsA780mOnceItsAveragesHaveSettled) {
  Add780m();
  Telemetry telemetry = WatchAmd();
  const v1::Result result = Watch(telemetry, [&](int step) {
    root.Write(kApu + std::string("/hwmon/hwmon4/power1_average"),
               step < 5 ? "9000000" : "40000000");
  });
  EXPECT_DOUBLE_EQ(result.energy().power_w(), 40);
  EXPECT_DOUBLE_EQ(result.energy().joules_per_token(), 0.12);
  EXPECT_EQ(result.energy().scope(), "apu-package");
  EXPECT_NEAR(result.utilization(), 0.97, 1e-9);
  EXPECT_EQ(result.conditions().at("gpu_clock_mhz"), 2700);
  EXPECT_EQ(result.conditions().at("gpu_memory_clock_mhz"), 2800);
  EXPECT_EQ(result.conditions().at("gpu_temperature_c"), 68);
  EXPECT_FALSE(result.conditions().contains("gpu_memory_utilization"));
  EXPECT_THAT(result.flags(), IsEmpty());

  std::filesystem::remove_all(At(kApu + std::string("/hwmon/hwmon4/power1_average")));
  root.Write(kApu + std::string("/hwmon/hwmon4/freq1_input"), "1100000000");
  const v1::Result slowed = Watch(telemetry);
  EXPECT_NEAR(slowed.energy().power_w(), 43.067, 1e-9);
  EXPECT_THAT(slowed.flags(), ElementsAre("power-capped")) << "since it is cool";
  root.Write(kApu + std::string("/hwmon/hwmon4/temp1_input"), "96000");
  EXPECT_THAT(Watch(telemetry).flags(), ElementsAre("throttled"));

  std::filesystem::remove_all(At(kApu));
  const v1::Result blind = Watch(telemetry);
  EXPECT_FALSE(blind.has_energy() || blind.has_utilization());
}

TEST_F(GpuTelemetryTest, ARadeonThatSlowsAtItsPowerLimitIsNotThrottled) {
  AddRx7900();
  Telemetry telemetry = WatchAmd();
  EXPECT_THAT(Watch(telemetry).flags(), IsEmpty());
  root.Write(kRadeon + std::string("/pp_dpm_sclk"), "1: 1700Mhz *");
  EXPECT_THAT(Watch(telemetry).flags(), ElementsAre("throttled"));
  root.Write(kRadeon + std::string("/hwmon/hwmon1/power1_average"), "325000000");
  EXPECT_THAT(Watch(telemetry).flags(), ElementsAre("power-capped"));
}

TEST_F(GpuTelemetryTest, AnIdleContextIsNoContention) {
  setenv("STAND_IN_NVML", "has a desktop", 1);
  Telemetry telemetry = WatchNvidia(0);
  EXPECT_THAT(Watch(telemetry).flags(), IsEmpty());
  Telemetry on_mig = WatchNvidia(2);
  EXPECT_THAT(Watch(on_mig).flags(), ElementsAre("contended")) << "where none is known to be idle";
}

TEST_F(GpuTelemetryTest, FlagsOnlyProcessesThatReallyUseARadeon) {
  AddRx7900();
  const auto set_busy = [&](int pid, int64_t milliseconds) {
    root.Write(absl::StrCat("/proc/", pid, "/fdinfo/5"),
               absl::StrCat("drm-pdev:\t0000:03:00.0\ndrm-client-id:\t", pid, "\ndrm-engine-gfx:\t",
                            milliseconds, "000000 ns\n"));
  };
  for (const int pid : {kRunner, 8})
    Link(absl::StrCat("/proc/", pid, "/fd/5"), "/dev/dri/renderD129");
  set_busy(8, 50'000);
  Telemetry telemetry = WatchAmd();
  const v1::Result desktop = Watch(telemetry, [&](int step) {
    set_busy(kRunner, 200 * step);
    set_busy(8, 50'000 + 2 * step);
  });
  EXPECT_THAT(desktop.flags(), IsEmpty());
  EXPECT_EQ(desktop.energy().scope(), "gpu-board");
  EXPECT_EQ(desktop.energy().power_w(), 287);
  EXPECT_EQ(desktop.conditions().at("gpu_clock_mhz"), 2304);
  EXPECT_THAT(Watch(telemetry, [&](int step) { set_busy(8, 50'030 + 100 * step); }).flags(),
              ElementsAre("contended"));

  root.Write("/sys/class/kfd/kfd/proc/8/queues/0/gpuid", "2234");
  EXPECT_TRUE(WatchAmd().WasContended());
}

TEST_F(GpuTelemetryTest, ReadsNvml) {
  Telemetry telemetry = WatchNvidia(0);
  const v1::Result result = Watch(telemetry);
  EXPECT_DOUBLE_EQ(result.energy().power_w(), 150) << "from the counter, and not the 160 W reading";
  EXPECT_NEAR(result.utilization(), 0.96, 1e-9);
  EXPECT_EQ(result.conditions().at("gpu_memory_clock_mhz"), 7500);
  EXPECT_EQ(result.conditions().at("gpu_other_processes"), 0);
  EXPECT_THAT(result.flags(), IsEmpty());
  setenv("STAND_IN_NVML", "overheats", 1);
  EXPECT_THAT(Watch(telemetry).flags(), ElementsAre("power-capped", "throttled"));
  setenv("STAND_IN_NVML", "is shared", 1);
  const v1::Result shared = Watch(telemetry);
  EXPECT_THAT(shared.flags(), ElementsAre("contended"));
  EXPECT_EQ(shared.conditions().at("gpu_other_processes"), 20);
}

TEST_F(GpuTelemetryTest, LosesOnlyTheMetricsThatNvmlDoesNotSupport) {
  Telemetry telemetry = WatchNvidia(2);
  const v1::Result result = Watch(telemetry);
  EXPECT_FALSE(result.has_utilization());
  EXPECT_EQ(result.energy().power_w(), 250) << "its card's";
}

TEST_F(GpuTelemetryTest, OutlastsNvmlWhenItHangs) {
  Telemetry telemetry = WatchNvidia(0, absl::Milliseconds(200));
  setenv("STAND_IN_NVML", "hangs later", 1);
  const v1::Result result = Watch(telemetry);
  EXPECT_FALSE(result.has_energy() || result.has_utilization());
}

TEST(HostLockTest, LetsOnlyDifferentDiscreteCardsRunTogether) {
  const TempFolder folder;
  setenv("RIDGELINE_HOST_LOCK", (folder.path() / "lock").c_str(), 1);
  const std::stop_source impatient;
  impatient.request_stop();
  const auto lock = [&](HostUse use, const std::string& card) {
    return LockHost(impatient.get_token(), use, card);
  };
  {
    const auto first = lock(HostUse::kBesideOtherGpus, "a");
    EXPECT_TRUE(first.ok() && lock(HostUse::kBesideOtherGpus, "b").ok());
    EXPECT_FALSE(lock(HostUse::kBesideOtherGpus, "a").ok());
    EXPECT_FALSE(lock(HostUse::kAlone, "").ok());
  }
  const auto alone = lock(HostUse::kAlone, "");
  EXPECT_TRUE(alone.ok());
  EXPECT_FALSE(lock(HostUse::kBesideOtherGpus, "a").ok());
}

}  // namespace
}  // namespace ridgeline
