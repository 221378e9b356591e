#include <gmock/gmock.h>

#include "agent/devices/discovery.h"
#include "platform/machine/cgroup.h"
#include "platform/machine/cpu.h"
#include "tests/support/files.h"

namespace ridgeline {
namespace {

class DevicesTest : public ::testing::Test {
 protected:
  // Two cores with two threads each.
  DevicesTest() {
    root_.Write("/proc/cpuinfo",
                "vendor_id\t: AuthenticAMD\nmodel\t\t: 116\nmodel name\t: Acme 7840U\n"
                "flags\t\t: fpu avx2 fma avx512fake\n");
    root_.Write("/proc/meminfo", "MemTotal:  8000 kB\nMemAvailable:  6000 kB\n");
    setenv("HWLOC_SYNTHETIC", "l3:1(size=16MiB) l1d:2(size=32KiB) l1i:1(size=64KiB) core:1 pu:2",
           1);
  }

  ~DevicesTest() override { unsetenv("HWLOC_SYNTHETIC"); }

  TempFolder root_;
  SystemFiles files_{root_.path()};
  std::vector<int> cpus_ = {0, 1, 2, 3};
};

TEST_F(DevicesTest, DescribesTheCpu) {
  const v1::Device cpu = DescribeCpu(files_, cpus_);
  EXPECT_EQ(cpu.name(), "Acme 7840U");
  EXPECT_EQ(cpu.vendor(), "amd");
  EXPECT_EQ(cpu.usable_cores(), 4);
  EXPECT_EQ(cpu.memory_bytes(), 8000 * 1024);
  EXPECT_EQ(cpu.facts().at("cpu_model"), "116");
  EXPECT_EQ(cpu.facts().at("physical_cores"), "2");
  EXPECT_EQ(cpu.facts().at("instruction_sets"), "avx2 fma");
  EXPECT_EQ(cpu.facts().at("caches"), "L1 2 × 32 KiB, L3 1 × 16384 KiB");
  EXPECT_EQ(DescribeCpu(files_, {2}).usable_cores(), 1);
  EXPECT_EQ(DescribeCpu(files_, {2, 3}).facts().at("caches"), "L1 1 × 32 KiB, L3 1 × 16384 KiB");
}

TEST_F(DevicesTest, KeepsTheTightestLimitOfCgroupV2) {
  root_.Write("/proc/self/cgroup", "0::/slice/agent\n");
  root_.Write("/sys/fs/cgroup/slice/agent/cpu.max", "max 100000\n");
  root_.Write("/sys/fs/cgroup/slice/agent/memory.max", "max\n");
  root_.Write("/sys/fs/cgroup/slice/cpu.max", "250000 100000\n");
  root_.Write("/sys/fs/cgroup/slice/memory.max", "4096\n");
  root_.Write("/sys/fs/cgroup/cpu.max", "300000 100000\n");
  EXPECT_EQ(CpuQuota(files_), 2.5);
  EXPECT_EQ(DescribeCpu(files_, cpus_).usable_cores(), 2);
  EXPECT_EQ(UsableMemoryBytes(files_), 4096);
}

TEST_F(DevicesTest, CountsCachedFilesAsAvailableUnderALimit) {
  EXPECT_EQ(AvailableMemoryBytes(files_), 6000 * 1024);
  root_.Write("/proc/self/cgroup", "0::/job\n4:memory:/old\n");
  root_.Write("/sys/fs/cgroup/job/memory.max", "5000\n");
  root_.Write("/sys/fs/cgroup/job/memory.current", "4000\n");
  root_.Write("/sys/fs/cgroup/job/memory.stat", "anon 900\ninactive_file 3000\nactive_file 100\n");
  EXPECT_EQ(AvailableMemoryBytes(files_), 4100);
  root_.Write("/sys/fs/cgroup/memory/old/memory.limit_in_bytes", "2000\n");
  root_.Write("/sys/fs/cgroup/memory/old/memory.usage_in_bytes", "1500\n");
  root_.Write("/sys/fs/cgroup/memory/old/memory.stat", "active_file 1\ntotal_active_file 200\n");
  EXPECT_EQ(AvailableMemoryBytes(files_), 700);
}

TEST_F(DevicesTest, ReadsCgroupV1AndKeepsOneCore) {
  root_.Write("/proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/1\n");
  root_.Write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root_.Write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(CpuQuota(files_), std::nullopt);
  root_.Write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(DescribeCpu(files_, cpus_).usable_cores(), 1);
}

TEST_F(DevicesTest, LeavesOutWhatItCannotRead) {
  setenv("HWLOC_SYNTHETIC", "pu:4", 1);
  const v1::Device cpu = DescribeCpu(SystemFiles(root_.path() / "nowhere"), cpus_);
  EXPECT_FALSE(cpu.has_memory_bytes());
  EXPECT_FALSE(cpu.facts().contains("caches"));
}

TEST_F(DevicesTest, SaysWhyACpuWithoutARunnerIsUnusable) {
  const v1::Device cpu = DiscoverDevices(files_, {"lab", {root_.path()}}).at(0).device;
  EXPECT_EQ(cpu.device_id(), "lab/cpu:cpu");
  EXPECT_THAT(cpu.unusable(), ::testing::HasSubstr("no runner for the CPU"));
}

}  // namespace
}  // namespace ridgeline
