#include "coordinator/cli/output_file.h"

#include <absl/cleanup/cleanup.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "common/durable_file.h"
#include "common/random_id.h"
#include "common/status.h"

namespace ridgeline {
namespace {

// `file` is the name that the user gave.
absl::Status FillAt(const std::string& path, const std::string& file, const FileFiller& fill) {
  std::ofstream out(path, std::ios::binary);
  if (out) RETURN_IF_ERROR(fill(out, path));
  if (out.flush()) return absl::OkStatus();
  return absl::FailedPreconditionError("cannot write " + file +
                                       "; check its folder and the free space");
}

}  // namespace

absl::Status WriteWhole(const std::string& file, const FileFiller& fill) {
  // With a folder, so that SQLite cannot take it for a URI.
  const std::string partial =
      (std::filesystem::path(".") / file).string() + ".partial-" + RandomId().substr(0, 8);
  const absl::Cleanup remove = [&] { std::remove(partial.c_str()); };
  RETURN_IF_ERROR(FillAt(partial, file, fill));
  return RenameDurably(partial, file);
}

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
  const auto fill = [&](std::ostream& out, const std::string&) { return write(out); };
  return special ? FillAt(file, file, fill) : WriteWhole(file, fill);
}

}  // namespace ridgeline
