#include "coordinator/commands/output_file.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "common/system/durable_file.h"
#include "common/system/random_id.h"
#include "common/system/status.h"
#include "platform/process/processes.h"
#include "platform/process/signals.h"

namespace ridgeline {
namespace {

// Where the links from `file` lead, whether or not anything is there. It stops at one
// that stands for an open descriptor.
std::filesystem::path TargetOf(std::filesystem::path file) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMostLinks && std::filesystem::is_symlink(file, error); ++links) {
    const std::filesystem::path folder =
        std::filesystem::canonical(std::filesystem::absolute(file).parent_path(), error);
    if (HoldsDescriptors(folder)) break;
    file = folder / std::filesystem::read_symlink(file, error);
  }
  return file;
}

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
  const TemporaryName partial((std::filesystem::path(".") / file).string() + ".partial-" +
                              RandomId().substr(0, 8));
  RETURN_IF_ERROR(FillAt(partial.path(), file, fill));
  return RenameDurably(partial.path(), file);
}

absl::Status WriteOutput(const std::string& name,
                         const std::function<absl::Status(std::ostream&)>& write) {
  namespace fs = std::filesystem;
  if (name == "-") return write(std::cout);
  const std::string file = TargetOf(name);
  std::error_code ignored;
  // A pipe or a device cannot be replaced.
  const fs::file_status status = fs::symlink_status(file, ignored);
  const bool special = fs::exists(status) && !fs::is_regular_file(status);
  // Closing a database's descriptor would drop this process's locks, so its log tells of its use.
  for (const char* suffix : {"", "-wal", "-shm"}) {
    if (!file.ends_with(suffix)) continue;
    const std::string base = file.substr(0, file.size() - std::string_view(suffix).size());
    std::string start(6, '\0');
    if (fs::exists(base + "-wal", ignored) ||
        (fs::is_regular_file(base, ignored) && std::ifstream(base).read(start.data(), 6) &&
         start == "SQLite")) {
      return absl::InvalidArgumentError("--output " + name + " is a database's file; name another");
    }
  }
  const auto fill = [&](std::ostream& out, const std::string&) { return write(out); };
  return special ? FillAt(file, file, fill) : WriteWhole(file, fill);
}

}  // namespace ridgeline
