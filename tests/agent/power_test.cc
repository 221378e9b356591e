// On simulated sysfs trees.

#include <gmock/gmock.h>

#include "agent/power/power_limiter.h"
#include "tests/support/files.h"

namespace ridgeline {
namespace {

class PowerLimitTest : public ::testing::Test {
 protected:
  PowerLimitTest() {
    root_.Write(kBoot, "first");
    cpu_.device.set_kind("cpu");
    for (const std::string zone : {kZone, "/sys/class/powercap/intel-rapl:1"}) {
      root_.Write(zone + "/name", "package-0");
      root_.Write(zone + "/enabled", "1");
      root_.Write(zone + "/constraint_0_max_power_uw", "125000000");
      root_.Write(zone + "/constraint_0_power_limit_uw", "200000000");
      root_.Write(zone + "/constraint_1_power_limit_uw", "250000000");
    }
    radeon_.gpu = Gpu{.vendor = "amd", .sysfs_folder = "/sys/card"};
    root_.Write(kCap, "280000000");
    root_.Write(kCap + "_default", "300000000");
    root_.Write(kCap + "_min", "150000000");
  }

  int64_t WattsIn(const std::string& file) const {
    return options_.drivers.files.Integer(file).value() / 1'000'000;
  }
  std::string Refusal(const LocalDevice& device, int64_t watts) const {
    return std::string(PowerLimiter::Check(options_, device, watts).message());
  }

  static constexpr const char* kBoot = "/proc/sys/kernel/random/boot_id";
  static constexpr const char* kZone = "/sys/class/powercap/intel-rapl:0";
  static inline const std::string kCap = "/sys/card/hwmon/hwmon3/power1_cap";
  TempFolder root_;
  PowerOptions options_{true, root_.path() / "journals", {SystemFiles(root_.path())}};
  LocalDevice cpu_;
  LocalDevice radeon_;
};

TEST_F(PowerLimitTest, StaysWithinTheRangeAndBelowTheDefaultAndTheOwnersLimit) {
  EXPECT_EQ(Refusal(radeon_, 150) + Refusal(radeon_, 280) + Refusal(cpu_, 250), "");
  EXPECT_THAT(Refusal(radeon_, 149), ::testing::HasSubstr("150 to 280"));
  EXPECT_THAT(Refusal(radeon_, 281), ::testing::HasSubstr("150 to 280"));
  EXPECT_THAT(Refusal(cpu_, 251), ::testing::HasSubstr("1 to 250"));
  options_.allowed = false;
  EXPECT_THAT(Refusal(radeon_, 200), ::testing::HasSubstr("--allow-power-limits"));
}

TEST_F(PowerLimitTest, SharesALimitAmongThePackagesAndPutsEachSettingBack) {
  const auto settings = [&] {
    return std::pair(WattsIn(kZone + std::string("/constraint_0_power_limit_uw")),
                     WattsIn(kZone + std::string("/constraint_1_power_limit_uw")));
  };
  {
    PowerLimiter limiter(options_, cpu_);
    EXPECT_TRUE(*limiter.Set(100));
    EXPECT_FALSE(*limiter.Set(100));
    EXPECT_EQ(settings(), std::pair(50L, 50L));
    EXPECT_TRUE(*limiter.Set(0));
    EXPECT_EQ(settings(), std::pair(200L, 250L));
    EXPECT_TRUE(*limiter.Set(80));
  }
  EXPECT_EQ(settings(), std::pair(200L, 250L));
  EXPECT_TRUE(std::filesystem::is_empty(options_.journal_folder));
}

TEST_F(PowerLimitTest, TheJournalCountsOnlyUntilTheMachineRestarts) {
  for (const auto& [boot, watts] : {std::pair("first", 280), {"second", 200}}) {
    PowerLimiter never_ended(options_, radeon_);
    ASSERT_TRUE(never_ended.Set(200).ok());
    root_.Write(kBoot, boot);
    EXPECT_TRUE(RestorePowerLimits(options_).ok());
    EXPECT_EQ(WattsIn(kCap), watts);
  }
}

}  // namespace
}  // namespace ridgeline
