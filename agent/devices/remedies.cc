#include "agent/devices/remedies.h"

#include <absl/strings/str_cat.h>

#include <cerrno>
#include <set>

namespace ridgeline {
namespace {

std::string AccessProblem(const SystemFiles& files, const std::string& node) {
  const int error = node.empty() ? 0 : files.OpenError(node);
  if (error == 0) return "";
  if (error == ENOENT) return node + " is missing; in a container, pass that device in";
  return absl::StrCat("no permission to open ", node,
                      "; add the agent's user to the group render (`sudo usermod -aG render USER`) "
                      "and log in again");
}

std::string ArchitectureOf(const Gpu& gpu) {
  const auto found = gpu.facts.find("architecture");
  return found == gpu.facts.end() ? "this architecture" : found->second;
}

// Newer architectures get the benefit of the doubt, and their check decides.
bool RocmLacks(const Gpu& gpu) {
  static const std::set<std::string> lacking = {
      "gfx801",  "gfx802",  "gfx803",  "gfx902",  "gfx909",  "gfx90c",  "gfx1010", "gfx1011",
      "gfx1012", "gfx1013", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"};
  return lacking.contains(ArchitectureOf(gpu));
}

std::string NoKernels(const Gpu& gpu) {
  return absl::StrCat("ROCm's libtorch has no kernels for ", ArchitectureOf(gpu),
                      "; use this card through vulkan");
}

std::string MissingRunner(const std::string& backend) {
  if (backend == "cuda")
    return "this build of Ridgeline has no CUDA runner; add the package ridgeline-cuda, run "
           "scripts/build-cuda in a checkout, or use this card through vulkan";
  if (backend == "vulkan")
    return "runner-ggml is not beside the agent; install the package ridgeline, or run "
           "scripts/build in a checkout";
  return "there is no ROCm runner; use this card through vulkan, or build runner/ against a ROCm "
         "libtorch as docs/back-ends.md shows";
}

std::string MissingVulkanDriver(const Gpu& gpu) {
  return absl::StrCat("no Vulkan driver offers this card; install ",
                      gpu.vendor == "nvidia"
                          ? "NVIDIA's (nvidia-vulkan-icd, or libnvidia-gl on Ubuntu)"
                          : "Mesa's (mesa-vulkan-drivers, or vulkan-radeon on Arch)",
                      ", and check that GGML_VK_VISIBLE_DEVICES does not hide it");
}

}  // namespace

std::string WhyNotOffered(const SystemFiles& files, const Gpu& gpu, const std::string& backend,
                          const std::optional<std::string>& runner_problem) {
  if (!gpu.problem.empty()) return gpu.problem;
  if (gpu.partitioned) return "it is in MIG mode with no instance; make one with `nvidia-smi mig`";
  if (backend == "rocm" && RocmLacks(gpu)) return NoKernels(gpu);
  if (std::string denied = AccessProblem(files, gpu.render_node); !denied.empty()) return denied;
  if (!runner_problem) return MissingRunner(backend);
  if (backend == "vulkan") return MissingVulkanDriver(gpu);
  if (backend == "rocm") {
    if (std::string denied = AccessProblem(files, "/dev/kfd"); !denied.empty()) return denied;
  }
  return absl::StrCat(
      runner_problem->empty() ? backend + " does not offer this card" : *runner_problem,
      "; update the driver, or build the runner for an older one");
}

std::string WhyCheckFailed(const Gpu& gpu, const std::string& backend, const std::string& failure) {
  const bool no_kernels = failure.find("invalid device function") != std::string::npos ||
                          failure.find("no kernel image") != std::string::npos;
  if (backend == "rocm" && (no_kernels || RocmLacks(gpu))) return NoKernels(gpu);
  if (no_kernels) {
    return absl::StrCat("this libtorch has no kernels for ", ArchitectureOf(gpu),
                        "; build the runner for another CUDA, as in `scripts/build-cuda 12`");
  }
  return absl::StrCat(failure, "; see `dmesg`, and update the driver");
}

}  // namespace ridgeline
