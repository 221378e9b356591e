#include "platform/machine/host.h"

#include <sys/utsname.h>

#include "common/system/version.h"
#include "common/text/text.h"
#include "platform/machine/cpu.h"

namespace ridgeline {

std::string HostName() {
  utsname names{};
  uname(&names);
  return ValidUtf8(names.nodename);
}

std::string BootId(const SystemFiles& files) {
  return files.Text("/proc/sys/kernel/random/boot_id").value_or("unknown");
}

bool IsWsl2(const SystemFiles& files) {
  const std::string kernel = files.Text("/proc/sys/kernel/osrelease").value_or("");
  return kernel.find("microsoft-standard") != std::string::npos || files.Exists("/dev/dxg");
}

std::optional<std::string> PowerSource(const SystemFiles& files) {
  std::optional<std::string> source;
  for (const std::string& supply : files.List("/sys/class/power_supply")) {
    if (files.Text(supply + "/scope") == "Device") continue;  // A mouse's battery, say.
    if (files.Text(supply + "/status") == "Discharging") return "battery";
    source = "mains";
  }
  return source;
}

v1::Host DescribeHost(const SystemFiles& files, const std::string& agent,
                      const std::map<std::string, std::string>& labels) {
  v1::Host host;
  host.set_agent(agent);
  host.mutable_labels()->insert(labels.begin(), labels.end());
  host.set_ridgeline_version(Version());
  const std::vector<int> cpus = AllowedCpus();
  const std::string cpufreq = CpuFolder(cpus.empty() ? 0 : cpus.front()) + "/cpufreq/";
  const std::map<std::string, std::optional<std::string>> facts = {
      {"kernel", files.Text("/proc/sys/kernel/osrelease")},
      {"os", files.Field("/etc/os-release", "PRETTY_NAME")},
      {"power_source", PowerSource(files)},
      {"power_profile", files.Text("/sys/firmware/acpi/platform_profile")},
      {"governor", files.Text(cpufreq + "scaling_governor")},
      {"scaling_driver", files.Text(cpufreq + "scaling_driver")},
      {"energy_preference", files.Text(cpufreq + "energy_performance_preference")},
      {"transparent_huge_pages", files.Text("/sys/kernel/mm/transparent_hugepage/enabled")}};
  for (const auto& [name, value] : facts) {
    if (value) (*host.mutable_facts())[name] = *value;
  }
  if (IsWsl2(files)) {
    (*host.mutable_facts())["wsl2"] =
        "the CPU and NVIDIA cards through cuda can work; Vulkan drivers, AMD's sensors and CPU "
        "energy need native Linux, and load on the Windows side goes unseen";
  }
  return host;
}

}  // namespace ridgeline
