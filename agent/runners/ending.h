#pragma once

#include <absl/status/status.h>

#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// Gives `result` the status and error that stand for `outcome`: Unimplemented is "skipped",
// DeadlineExceeded is "timeout" and Aborted is a crash.
v1::Result EndedWith(v1::Result result, const absl::Status& outcome);

}  // namespace ridgeline
