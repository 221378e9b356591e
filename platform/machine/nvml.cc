#include "platform/machine/nvml.h"

#include <absl/strings/str_cat.h>
#include <dlfcn.h>

namespace ridgeline {
namespace {

std::string StartProblem(int code) {
  switch (code) {
    case 4:
      return "this user may not open /dev/nvidia*; give it the group of those files";
    case 9:
      return "the NVIDIA driver is not loaded; run `modprobe nvidia`, and see `dmesg` if that "
             "fails";
    case 15:
      return "the card has fallen off the bus; reboot";
    case 18:
      return "the NVIDIA driver in the kernel and its libraries differ in version, as after an "
             "upgrade; reboot";
    default:
      return absl::StrCat("NVML fails to start, with code ", code, "; see what `nvidia-smi` says");
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Nvml>> Nvml::Open(const std::string& library) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return absl::NotFoundError(library + " is not installed");
  std::shared_ptr<Nvml> nvml(new Nvml(handle));
  const int code = nvml->Call("nvmlInit_v2");
  if (code != kSuccess) return absl::FailedPreconditionError(StartProblem(code));
  nvml->started_ = true;
  return nvml;
}

// Unloading lets the next Open find an upgraded library.
Nvml::~Nvml() {
  if (started_) Call("nvmlShutdown");
  dlclose(library_);
}

void* Nvml::Find(const char* function) const { return dlsym(library_, function); }

}  // namespace ridgeline
