#pragma once

#include <absl/status/status.h>

#include <functional>

#include "ridgeline/v1/client.pb.h"
#include "storage/sqlite.h"

namespace ridgeline::storage {

// Gives `send` one series of records, in the order of the results' ids, until it returns false.
absl::Status ExportResults(Database& db, const v1::ResultFilter& filter,
                           const std::function<bool(v1::Record)>& send);

}  // namespace ridgeline::storage
