#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <functional>
#include <string>
#include <vector>

#include "storage/sqlite.h"

namespace ridgeline::storage {

struct SqlLimits {
  absl::Duration timeout;
  std::function<bool()> is_abandoned;  // Asked now and then.
};

// Runs one SELECT that a user wrote, on a connection that is of no use afterwards. It can read the
// results and what lies behind them, and no token, lease or other file. `name_columns` is called
// first. The time that `visit` takes does not count toward the timeout.
// InvalidArgument: it is wrong, or asks for more. OutOfRange: it took too long.
absl::Status RunUserSql(Database& db, const std::string& sql, const SqlLimits& limits,
                        const std::function<void(std::vector<std::string>)>& name_columns,
                        const std::function<bool(const Row&)>& visit);

}  // namespace ridgeline::storage
