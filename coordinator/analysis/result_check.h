#pragma once

#include <absl/status/status.h>

#include <array>

#include "ridgeline/v1/agent.pb.h"
#include "ridgeline/v1/records.pb.h"

namespace ridgeline {

inline constexpr std::array kResultStatuses = {"ok", "failed", "timeout", "skipped", "cancelled"};

// InvalidArgument unless every figure that the coordinator derives from the report would be sound.
absl::Status CheckResult(const v1::ReportResultRequest& request);

// The same for the provenance in an imported record.
absl::Status CheckRecord(const v1::Record& record);

}  // namespace ridgeline
