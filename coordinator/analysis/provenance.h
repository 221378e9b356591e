#pragma once

#include <absl/status/statusor.h>

#include <functional>

#include "coordinator/analysis/result_row.h"
#include "ridgeline/v1/client.pb.h"

namespace ridgeline {

// Fetches what lies behind a row. Each call may cross the network.
using ProvenanceSource = std::function<absl::StatusOr<v1::GetResultResponse>(const ResultRow&)>;

}  // namespace ridgeline
