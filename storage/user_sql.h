#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>
#include <vector>

#include "storage/sqlite.h"

namespace ridgeline::storage {

// Runs one SELECT that a user wrote. It can read the results and what lies behind them, and no
// token, lease or other file, and writes to no disk. `name_columns` is called first.
//
// It needs a process of its own that has not used SQLite: it limits all of SQLite's memory, and one
// call of an SQL function can take any time unless the process is killed.
// InvalidArgument: it is wrong, or asks for more. OutOfRange: it needs too much memory.
absl::Status RunUserSql(const std::string& database, const std::string& sql,
                        const std::function<void(std::vector<std::string>)>& name_columns,
                        const std::function<bool(const Row&)>& visit);

}  // namespace ridgeline::storage
