#include "coordinator/cli/output_file.h"

#include <absl/cleanup/cleanup.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "common/durable_file.h"
#include "common/random_id.h"
#include "common/status.h"

namespace ridgeline {

absl::Status WriteOutput(const std::string& file,
                         const std::function<absl::Status(std::ostream&)>& write) {
  namespace fs = std::filesystem;
  if (file == "-") return write(std::cout);
  std::error_code ignored;
  // A pipe or a device cannot be replaced.
  const bool special = fs::exists(file, ignored) && !fs::is_regular_file(file, ignored);
  // Closing a database's descriptor would drop this process's locks on it, so one in use is told by
  // its log.
  for (const char* suffix : {"", "-wal", "-shm"}) {
    if (!file.ends_with(suffix)) continue;
    const std::string base = file.substr(0, file.size() - std::string_view(suffix).size());
    std::string start(6, '\0');
    if (fs::exists(base + "-wal", ignored) ||
        (fs::is_regular_file(base, ignored) && std::ifstream(base).read(start.data(), 6) &&
         start == "SQLite")) {
      return absl::InvalidArgumentError("--output " + file + " is a database's file; name another");
    }
  }
  const std::string partial = file + ".partial-" + RandomId().substr(0, 8);
  const absl::Cleanup remove = [&] { std::remove(partial.c_str()); };
  std::ofstream out(special ? file : partial, std::ios::binary);
  if (out) RETURN_IF_ERROR(write(out));
  if (!out.flush())
    return absl::FailedPreconditionError("cannot write " + file +
                                         "; check its folder and the free space");
  return special ? absl::OkStatus() : RenameDurably(partial, file);
}

}  // namespace ridgeline
