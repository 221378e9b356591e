#pragma once

#include <absl/status/status.h>

#include <string>

#include "agent/devices/discovery.h"
#include "agent/models/model_store.h"
#include "measure/protocol.h"

namespace ridgeline {

// The name of the model, or of a workload that has none.
std::string SubjectOf(const v1::Setup& setup);

// Unimplemented, with the reason, if the device cannot run this setup as it is named.
absl::Status CheckSupport(const v1::Device& device, const v1::Setup& setup);

// The request that loads a setup's model on a device. Throws Error for words that it does not know.
protocol::Load LoadRequest(const protocol::ModelSource& model, const v1::Setup& setup,
                           const LocalDevice& local);

// Gives a set-up that leaves its precision to a GGUF file that of the file, and checks it.
absl::Status TakeFilesPrecision(const ObtainedModel& model, const v1::Device& device,
                                v1::Setup& setup);

// As "quantizing llama-2-7b, 40%".
std::string ActivityText(const protocol::Progressed& progress, const v1::Setup& setup);

}  // namespace ridgeline
