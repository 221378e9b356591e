#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string>
#include <vector>

#include "platform/machine/gpu.h"

namespace ridgeline {

// The cards that NVML lets this process see, in PCI order, each followed by its MIG instances.
// NotFound: `library` is not installed. Any other error gives the cause and the remedy.
absl::StatusOr<std::vector<Gpu>> ListNvidiaGpus(const std::string& library, absl::Duration timeout);

// Whether the card is now in exclusive-process mode, in which only one process may use CUDA.
bool TakesOneProcess(const Gpu& gpu, const std::string& library);

}  // namespace ridgeline
