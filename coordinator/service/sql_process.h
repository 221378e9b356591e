#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>
#include <string_view>

#include "ridgeline/v1/client.pb.h"

// A user's SQL runs in a child process, which ends at its limits whatever SQL and reader do.
namespace ridgeline {

// The first argument of a coordinator that is to be that child. The second is the database.
inline constexpr std::string_view kSqlChildCommand = "--run-sql-from-stdin";

// The whole of that child's `main`.
int SqlChildMain(const std::string& database);

// Gives each message to `write`, until that returns false or `is_unwanted` true.
// OutOfRange: the SQL passed a limit.
absl::Status RunSqlInChild(const std::string& database, const v1::RunSqlRequest& request,
                           const std::function<bool(const v1::RunSqlResponse&)>& write,
                           const std::function<bool()>& is_unwanted);

}  // namespace ridgeline
