#pragma once

#include <absl/status/status.h>

#include <string>

#include "agent/devices/discovery.h"
#include "measure/protocol.h"

namespace ridgeline {

// The name of the model, or of a workload that has none.
std::string SubjectOf(const v1::Setup& setup);

// Unimplemented, with the reason, if the device cannot run this setup as it is named.
absl::Status CheckSupport(const v1::Device& device, const v1::Setup& setup);

// The request that loads a setup's model on a device. Throws Error for words that it does not know.
protocol::Load LoadRequest(const protocol::ModelSource& model, const v1::Setup& setup,
                           const LocalDevice& local);

}  // namespace ridgeline
