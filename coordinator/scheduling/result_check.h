#pragma once

#include <absl/status/status.h>

#include "ridgeline/v1/agent.pb.h"
#include "ridgeline/v1/records.pb.h"

namespace ridgeline {

// InvalidArgument unless every figure that the coordinator derives from the report would be sound.
absl::Status CheckResult(const v1::ReportResultRequest& request);

// The same for the provenance in an imported record.
absl::Status CheckRecord(const v1::Record& record);

}  // namespace ridgeline
