#include <absl/cleanup/cleanup.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "common/durable_file.h"
#include "common/random_id.h"
#include "common/status.h"
#include "common/text.h"
#include "coordinator/cli/connection.h"
#include "storage/store.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const std::string& file) {
  return absl::FailedPreconditionError("cannot write " + file +
                                       "; check its folder and the free space");
}

// Not through the service, which needs room for a copy beside the database.
absl::Status CopyDirectly(const std::string& database, const std::string& file) {
  if (!fs::exists(database))
    return absl::NotFoundError("there is no database at " + database + "; give --db or --server");
  ASSIGN_OR_RETURN(const auto store,
                   storage::Store::Open(database, storage::Store::Purpose::kRead));
  return store->CopyTo(file);
}

absl::Status Download(const Endpoint& endpoint, std::ofstream& out) {
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint));
  return connection->BackupDatabase(
      [&](const std::string& bytes) { return !(out << bytes).fail(); });
}

}  // namespace

absl::Status Backup(const Endpoint& endpoint, const std::string& file) {
  return Capture([&]() -> absl::Status {
    if (fs::exists(fs::symlink_status(file)))
      return absl::InvalidArgumentError(file +
                                        " exists already; name a new file, or remove it first");
    // Absolute, so that SQLite cannot take it for a URI.
    const std::string partial = fs::absolute(file).string() + ".partial-" + RandomId().substr(0, 8);
    const absl::Cleanup remove = [&] { std::remove(partial.c_str()); };
    std::ofstream out(partial, std::ios::binary);
    if (!out) return CannotWrite(file);
    RETURN_IF_ERROR(WithContext(endpoint.server.empty() ? CopyDirectly(endpoint.database, partial)
                                                        : Download(endpoint, out),
                                "cannot back up to " + file));
    if (!out.flush()) return CannotWrite(file);
    RETURN_IF_ERROR(RenameDurably(partial, file));
    std::cerr << "Wrote " << HumanBytes(fs::file_size(file)) << " to " << Printable(file) << ".\n";
    return absl::OkStatus();
  });
}

}  // namespace ridgeline
