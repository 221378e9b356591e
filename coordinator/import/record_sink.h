#pragma once

#include <absl/status/status.h>

#include <functional>

#include "ridgeline/v1/records.pb.h"

namespace ridgeline {

// Takes a series of records, one by one.
using RecordSink = std::function<absl::Status(const v1::Record&)>;

}  // namespace ridgeline
