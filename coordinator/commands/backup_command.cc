#include <filesystem>
#include <iostream>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/commands/connection.h"
#include "coordinator/commands/output_file.h"
#include "storage/store.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;

// Not through the service, which needs room for a copy beside the database.
absl::Status CopyDirectly(const std::string& database, const std::string& file) {
  if (!fs::exists(database))
    return absl::NotFoundError("there is no database at " + database + "; give --db or --server");
  return storage::CopyDatabase(database, file);
}

absl::Status Download(const Endpoint& endpoint, std::ostream& out) {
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
    RETURN_IF_ERROR(WriteWhole(file, [&](std::ostream& out, const std::string& partial) {
      return WithContext(endpoint.server.empty() ? CopyDirectly(endpoint.database, partial)
                                                 : Download(endpoint, out),
                         "cannot back up to " + file);
    }));
    std::cerr << "Wrote " << HumanBytes(fs::file_size(file)) << " to " << Printable(file) << ".\n";
    return absl::OkStatus();
  });
}

}  // namespace ridgeline
