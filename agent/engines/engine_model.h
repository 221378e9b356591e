#pragma once

#include <absl/status/statusor.h>

#include "agent/devices/discovery.h"
#include "agent/models/model_store.h"

namespace ridgeline {

// Unimplemented if the declared engine cannot take the set-up as it is asked for.
absl::Status CheckEngineSupport(const LocalDevice& through, const v1::Setup& setup);

// The same if its owner has not listed one of the set-up's settings.
absl::Status CheckSettings(const v1::Device& device, const v1::Setup& setup);

// Another engine may run a model that Ridgeline does not know and, if it is remote, one that
// Ridgeline cannot get. The shape is then empty.
absl::StatusOr<ObtainedModel> ObtainFor(const LocalDevice& through, const v1::Setup& setup,
                                        ModelStore& store, const Task& task);

// Whether the engine or the file settles the precision, to one that Ridgeline lacks or cannot tell.
bool LeavesPrecisionOpen(const LocalDevice& through, const v1::Setup& setup,
                         const ObtainedModel& model);

// The model's ledger in the types that another engine holds it in, or why those are unknown.
absl::StatusOr<Ledger> LedgerAsHeld(const LocalDevice& through, const v1::Setup& setup,
                                    const ObtainedModel& model);

}  // namespace ridgeline
