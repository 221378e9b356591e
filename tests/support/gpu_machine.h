#pragma once

#include <absl/strings/str_cat.h>

#include <map>

#include "platform/machine/system_files.h"
#include "tests/support/files.h"

namespace ridgeline {

// A tree of /sys, /proc and /dev, to which tests add cards.
class GpuMachine {
 public:
  static constexpr const char* kApu = "/sys/devices/pci0000:00/0000:c4:00.0";
  static constexpr const char* kRadeon = "/sys/devices/pci0000:00/0000:03:00.0";

  GpuMachine() {
    root.Write("/proc/sys/kernel/osrelease", "6.12.0\n");
    root.Write("/proc/sys/kernel/random/boot_id", "first\n");
    root.Write("/sys/class/kfd/kfd/topology/nodes/0/properties", "simd_count 0\nlocation_id 0\n");
    root.Write("/dev/kfd", "");
  }

  void Add780m() {
    AddAmd(kApu, 1, "gfx_target_version 110003\nsimd_count 24\nlocation_id 50176\n",
           {{"device", "0x15bf"},
            {"revision", "0xc4"},
            {"unique_id", ""},
            {"mem_info_vram_total", "2147483648"},
            {"mem_info_gtt_total", "15569256448"},
            {"gpu_busy_percent", "97"},
            {"pp_dpm_mclk", "0: 1000Mhz \n1: 2800Mhz *"},
            {"hwmon/hwmon4/power1_average", "41120000"},
            {"hwmon/hwmon4/power1_input", "43067000"},
            {"hwmon/hwmon4/temp1_input", "68000"},
            {"hwmon/hwmon4/freq1_input", "2700000000"},
            {"hwmon/hwmon4/in1_label", "vddnb"}});
  }

  void AddRx7900() {
    root.Write("/usr/share/libdrm/amdgpu.ids",
               "744C,\tCC,\tAMD Radeon RX 7900 XT\n744C,\tC8,\tAMD Radeon RX 7900 XTX\n");
    AddAmd(kRadeon, 2, "gfx_target_version 110000\nsimd_count 192\nlocation_id 768\n",
           {{"device", "0x744c"},
            {"revision", "0xc8"},
            {"unique_id", "5a1c9e0274b3d86f"},
            {"mem_info_vram_total", "25753026560"},
            {"mem_info_gtt_total", "33554432000"},
            {"gpu_busy_percent", "99"},
            {"mem_busy_percent", "41"},
            {"pp_dpm_sclk", "0: 500Mhz \n1: 2304Mhz *\n2: 2526Mhz "},
            {"hwmon/hwmon1/power1_average", "287000000"},
            {"hwmon/hwmon1/power1_cap", "327000000"}});
  }

  void AddPciDevice(const std::string& address, const std::string& vendor,
                    const std::string& device_class = "0x030000") {
    root.Write("/sys/bus/pci/devices/" + address + "/vendor", vendor);
    root.Write("/sys/bus/pci/devices/" + address + "/class", device_class);
  }

  void Link(const std::string& path, const std::string& target) {
    std::filesystem::create_directories(At(path).parent_path());
    std::filesystem::create_symlink(At(target), At(path));
  }

  std::filesystem::path At(const std::string& path) const { return root.path().string() + path; }

  TempFolder root;
  SystemFiles files{root.path()};

 private:
  void AddAmd(const std::string& folder, int number, const std::string& kfd,
              const std::map<std::string, std::string>& contents) {
    for (const auto& [name, text] : contents)
      root.Write(absl::StrCat(folder, "/", name), text + "\n");
    root.Write(folder + "/vendor", "0x1002\n");
    root.Write(absl::StrCat(folder, "/drm/renderD", 127 + number, "/dev"), "226:128\n");
    root.Write(absl::StrCat("/dev/dri/renderD", 127 + number), "");
    root.Write(absl::StrCat("/sys/class/kfd/kfd/topology/nodes/", number, "/properties"), kfd);
    root.Write(absl::StrCat("/sys/class/kfd/kfd/topology/nodes/", number, "/gpu_id"),
               absl::StrCat(number, "234"));
    Link(absl::StrCat("/sys/class/drm/card", number, "/device"), folder);
    Link(absl::StrCat("/sys/class/drm/card", number, "-DP-1/device"), folder);
    AddPciDevice(folder.substr(folder.rfind('/') + 1), "0x1002");
  }
};

}  // namespace ridgeline
