#include <gmock/gmock.h>
#include <sys/fsuid.h>

#include <csignal>

#include "agent/devices/discovery.h"
#include "platform/machine/gpu_inventory.h"
#include "platform/machine/host.h"
#include "tests/support/gpu_machine.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string kGeforce = "GPU-3060aaaa-0000-1111-2222-333344445555";
const std::string kRx7900 = "GPU-5a1c9e0274b3d86f";
constexpr const char* kPasses = R"(echo '{"type": "done"}')";

EngineDevice Offer(const std::string& pci_address, const std::string& uuid = "") {
  return {.key = pci_address,
          .precisions = {Precision::kFp32, Precision::kFp16},
          .name = "as the engine calls it",
          .kind = "discrete-gpu",
          .uuid = uuid,
          .pci_address = pci_address};
}

class GpuDiscoveryTest : public ::testing::Test, public GpuMachine {
 protected:
  GpuDiscoveryTest() {
    std::signal(SIGPIPE, SIG_IGN);
    for (const char* name :
         {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "STAND_IN_NVML"}) {
      unsetenv(name);
    }
  }

  // A runner that offers these devices, and answers a check by running `on_check`.
  void AddRunner(const std::string& backend, const std::vector<EngineDevice>& devices,
                 const std::string& on_check = kPasses) {
    const fs::path answer = root.Write(
        "/answers/" + backend, protocol::Encode(protocol::Described{
                                   .backends = {{backend, "engine 1", devices, "it finds no GPU"}},
                                   .own_version = kProtocolVersion}));
    const fs::path program = root.Write(
        "/bin/runner-" + backend,
        absl::StrCat("#!/bin/sh\nwhile read -r line; do case $line in\n*describe*) cat '",
                     answer.string(), "'; ", kPasses, ";;\n*) ", on_check, ";;\nesac; done\n"));
    fs::permissions(program, fs::perms::all);
  }

  // The devices but for the CPU, by id.
  std::map<std::string, LocalDevice> Discover() {
    std::map<std::string, LocalDevice> found;
    for (const LocalDevice& local : DiscoverDevices(files, options_)) {
      if (local.device.kind() != "cpu") found[local.device.device_id()] = local;
    }
    return found;
  }

  std::vector<std::string> Usable() {
    std::vector<std::string> ids;
    for (const auto& [id, local] : Discover()) {
      if (local.device.unusable().empty()) ids.push_back(id);
    }
    return ids;
  }

  std::string Problem(const std::string& id) { return Discover().at(id).device.unusable(); }

  DiscoveryOptions options_{"lab", {At("/bin")}, At("/markers"), "/nonexistent.so"};
};

TEST_F(GpuDiscoveryTest, FindsA780mThroughVulkan) {
  Add780m();
  AddRunner("vulkan", {Offer("0000:c4:00.0")});
  const auto found = Discover();
  ASSERT_EQ(found.size(), 2);
  const v1::Device& device = found.at("lab/0000:c4:00.0:vulkan").device;
  EXPECT_EQ(device.unusable(), "");
  EXPECT_EQ(device.name(), "AMD Radeon 780M");
  EXPECT_EQ(device.kind(), "integrated-gpu");
  EXPECT_EQ(device.memory_bytes(), 2147483648 + 15569256448);
  EXPECT_EQ(device.facts().at("architecture"), "gfx1103");
  EXPECT_EQ(device.facts().at("power"), "includes the CPU's");
  EXPECT_FALSE(device.facts().contains("power_limit_w"));
  EXPECT_THAT(found.at("lab/0000:c4:00.0:rocm").device.unusable(), HasSubstr("no ROCm runner"));
}

TEST_F(GpuDiscoveryTest, KnowsARadeonReachedTwoWaysAsOnePieceOfHardware) {
  AddRx7900();
  AddRunner("vulkan", {Offer("0000:03:00.0")});
  AddRunner("rocm", {Offer("0000:03:00.0")});
  EXPECT_THAT(Usable(), ElementsAre(kRx7900 + ":rocm", kRx7900 + ":vulkan"));
  for (const auto& [id, local] : Discover()) {
    EXPECT_EQ(local.device.hardware_id(), kRx7900);
    EXPECT_EQ(local.device.name(), "AMD Radeon RX 7900 XTX");
    EXPECT_EQ(local.device.kind(), "discrete-gpu");
    EXPECT_EQ(local.device.memory_bytes(), 25753026560);
    EXPECT_EQ(local.device.facts().at("power_limit_w"), "327");
  }
}

TEST_F(GpuDiscoveryTest, ListsAMixedMachineAndHonoursWhatIsHidden) {
  Add780m();
  AddRx7900();
  AddPciDevice("0000:41:00.0", "0x10de");
  AddPciDevice("0000:41:00.1", "0x10de", "0x040300");  // Its sound card.
  options_.nvml_library = RIDGELINE_STAND_IN_NVML;
  AddRunner("cuda", {Offer("0000:41:00.0", kGeforce), Offer("0000:b7:00.0")});
  AddRunner("vulkan", {Offer("0000:c4:00.0"),
                       Offer("0000:03:00.0"),
                       Offer("0000:41:00.0"),
                       {.key = "software", .kind = "software"}});
  EXPECT_THAT(Usable(), ElementsAre(kGeforce + ":cuda", kGeforce + ":vulkan", kRx7900 + ":vulkan",
                                    "MIG-aaaa:cuda", "MIG-bbbb:cuda", "lab/0000:c4:00.0:vulkan",
                                    "lab/cpu:vulkan"));
  const auto found = Discover();
  EXPECT_EQ(found.size(), 9) << "with both Radeons' unusable rocm";
  const LocalDevice& instance = found.at("MIG-bbbb:cuda");
  EXPECT_EQ(instance.device.memory_bytes(), 10LL << 30);
  EXPECT_EQ(instance.device.driver(), "nvidia 580.65");
  EXPECT_EQ(instance.device.facts().at("power_limit_w"), "400");
  EXPECT_EQ(instance.runner.environment.at("CUDA_VISIBLE_DEVICES"), "MIG-bbbb");
  EXPECT_EQ(found.at(kGeforce + ":cuda").device.facts().at("architecture"), "sm_86");
  EXPECT_FALSE(found.at(kGeforce + ":cuda").device.facts().contains("power_limit_w"));
  EXPECT_FALSE(found.at("lab/cpu:vulkan").gpu);

  setenv("CUDA_VISIBLE_DEVICES", "MIG-bbbb,7,0", 1);
  setenv("ROCR_VISIBLE_DEVICES", "0,1", 1);  // The APU has the later address, and the first node.
  setenv("HIP_VISIBLE_DEVICES", "0", 1);
  EXPECT_THAT(Usable(), ElementsAre("MIG-bbbb:cuda", "lab/0000:c4:00.0:vulkan", "lab/cpu:vulkan"));
  setenv("CUDA_VISIBLE_DEVICES", "0", 1);
  setenv("ROCR_VISIBLE_DEVICES", "", 1);
  EXPECT_THAT(Usable(), ElementsAre(kGeforce + ":cuda", kGeforce + ":vulkan", "lab/cpu:vulkan"));
}

TEST_F(GpuDiscoveryTest, GetsByWithMissingFiles) {
  Add780m();
  for (const std::string& path : {std::string("/sys/class/kfd"), kApu + std::string("/hwmon"),
                                  kApu + std::string("/mem_info_vram_total")}) {
    fs::remove_all(At(path));
  }
  EngineDevice offer = Offer("0000:c4:00.0");
  offer.kind = "integrated-gpu";
  AddRunner("vulkan", {offer});
  const v1::Device device = Discover().at("lab/0000:c4:00.0:vulkan").device;
  EXPECT_EQ(device.name(), "as the engine calls it");
  EXPECT_EQ(device.kind(), "integrated-gpu");
  EXPECT_FALSE(device.has_memory_bytes());
}

TEST_F(GpuDiscoveryTest, SaysWhyARadeonIsUnusable) {
  Add780m();
  AddRunner("vulkan", {});
  EXPECT_THAT(Problem("lab/0000:c4:00.0:vulkan"), HasSubstr("mesa-vulkan-drivers"));
  AddRunner("rocm", {Offer("0000:c4:00.0")},
            R"(echo '{"type": "failed", "message": "HIP error: invalid device function"}')");
  EXPECT_THAT(Problem("lab/0000:c4:00.0:rocm"), HasSubstr("no kernels for gfx1103"));
  fs::remove(At("/bin/runner-rocm"));
  root.Write("/sys/class/kfd/kfd/topology/nodes/1/properties",
             "gfx_target_version 90012\nsimd_count 28\nlocation_id 50176\n");
  EXPECT_THAT(Problem("lab/0000:c4:00.0:rocm"), HasSubstr("no kernels for gfx90c"));

  fs::permissions(root.path(), fs::perms::all);
  fs::permissions(At("/dev/dri/renderD128"), fs::perms::none);
  const int user = setfsuid(65534);  // Or root could open it.
  const std::string denied = Problem("lab/0000:c4:00.0:vulkan");
  setfsuid(user);
  EXPECT_THAT(denied, AllOf(HasSubstr("/dev/dri/renderD128"), HasSubstr("group render")));
}

TEST_F(GpuDiscoveryTest, SaysWhyAnNvidiaCardIsUnusable) {
  AddPciDevice("0000:41:00.0", "0x10de");
  EXPECT_THAT(Problem("lab/0000:41:00.0:cuda"), HasSubstr("install the driver"));
  options_.nvml_library = RIDGELINE_STAND_IN_NVML;
  EXPECT_THAT(Problem(kGeforce + ":cuda"), HasSubstr("scripts/build-cuda"));
  AddRunner("cuda", {});
  EXPECT_THAT(Problem(kGeforce + ":cuda"), HasSubstr("it finds no GPU"));

  root.Write("/proc/driver/nvidia/gpus/0000:41:00.0/information", "GPU UUID: \t " + kGeforce);
  setenv("STAND_IN_NVML", "mismatch", 1);
  EXPECT_THAT(Problem(kGeforce + ":cuda"), HasSubstr("differ in version"));
  fs::remove(At("/bin/runner-cuda"));
  setenv("STAND_IN_NVML", "hangs at start", 1);
  options_.check_timeout = absl::Milliseconds(200);
  EXPECT_THAT(Problem(kGeforce + ":cuda"), HasSubstr("driver hangs"));
}

TEST_F(GpuDiscoveryTest, ACheckThatHangsOrCrashesCostsOnlyItsDevice) {
  AddRx7900();
  AddRunner("vulkan", {Offer("0000:03:00.0")});
  AddRunner("rocm", {Offer("0000:03:00.0")}, "kill -SEGV $$");
  EXPECT_THAT(Problem(kRx7900 + ":rocm"), HasSubstr("SIGSEGV"));
  AddRunner("rocm", {Offer("0000:03:00.0")}, "exec sleep 1000");
  options_.check_timeout = absl::Seconds(2);
  const auto found = Discover();
  EXPECT_THAT(found.at(kRx7900 + ":rocm").device.unusable(), HasSubstr("check hung"));
  EXPECT_EQ(found.at(kRx7900 + ":vulkan").device.unusable(), "");
}

TEST_F(GpuDiscoveryTest, ACheckThatIsKilledOnceIsTriedAgain) {
  AddRx7900();
  AddRunner("vulkan", {Offer("0000:03:00.0")},
            absl::StrCat("mkdir '", At("/killed").string(), "' && kill -KILL $$; ", kPasses));
  EXPECT_THAT(Usable(), ElementsAre(kRx7900 + ":vulkan"));
  EXPECT_TRUE(fs::exists(At("/killed")));
}

TEST_F(GpuDiscoveryTest, DoesNotRepeatACheckThatTookTheMachineDown) {
  AddRx7900();
  // The copy is the disk as a power cut during the check would leave it.
  AddRunner("vulkan", {Offer("0000:03:00.0")},
            absl::StrCat("cp -r '", At("/markers").string(), "' '", At("/disk").string(), "'; ",
                         kPasses));
  EXPECT_THAT(Usable(), ElementsAre(kRx7900 + ":vulkan"));
  EXPECT_TRUE(fs::is_empty(At("/markers")));
  AddRunner("vulkan", {Offer("0000:03:00.0")});
  options_.marker_folder = At("/disk");
  root.Write("/proc/sys/kernel/random/boot_id", "second\n");
  EXPECT_THAT(Problem(kRx7900 + ":vulkan"), HasSubstr("went down during its last check"));

  const std::string stamp = DriverStamp(files);
  EXPECT_EQ(DriverStamp(files), stamp);
  root.Write("/sys/module/amdgpu/version", "6.16.6\n");
  EXPECT_NE(DriverStamp(files), stamp);
  EXPECT_THAT(Usable(), ElementsAre(kRx7900 + ":vulkan"));
}

TEST_F(GpuDiscoveryTest, RecognizesWsl2) {
  EXPECT_FALSE(DescribeHost(files, "lab", {}).facts().contains("wsl2"));
  root.Write("/proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2\n");
  EXPECT_THAT(DescribeHost(files, "lab", {}).facts().at("wsl2"), HasSubstr("cuda"));
  EngineDevice offer = Offer("0000:01:00.0", kGeforce);
  offer.vendor = "nvidia";
  AddRunner("cuda", {offer});
  EXPECT_THAT(Usable(), ElementsAre(kGeforce + ":cuda"));
}

TEST_F(GpuDiscoveryTest, NumbersOnlyTheRadeonsThatOpen) {
  AddRx7900();
  Add780m();
  AddRunner("vulkan", {Offer("0000:c4:00.0")});
  fs::remove(At("/dev/dri/renderD129"));
  setenv("ROCR_VISIBLE_DEVICES", "0", 1);
  EXPECT_THAT(Usable(), ElementsAre("lab/0000:c4:00.0:vulkan"));
}

TEST_F(GpuDiscoveryTest, TellsEachBuildOfARunnerApart) {
  AddRx7900();
  const auto build = [&](const std::string& on_check) {
    AddRunner("vulkan", {Offer("0000:03:00.0")}, on_check);
    return Discover().at(kRx7900 + ":vulkan").device.facts().at("runner_build");
  };
  const std::string first = build(kPasses);
  EXPECT_NE(build(absl::StrCat("true; ", kPasses)), first);
  EXPECT_EQ(build(kPasses), first);
}

}  // namespace
}  // namespace ridgeline
