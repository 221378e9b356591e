#include "common/durable_file.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "common/descriptor.h"

namespace ridgeline {
namespace {

bool WriteAll(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(file.get(), bytes.data(), bytes.size()));
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

void SyncFolderOf(const std::filesystem::path& file) {
  const std::filesystem::path folder = file.has_parent_path() ? file.parent_path() : ".";
  const Descriptor opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (opened.valid()) fsync(opened.get());
}

}  // namespace

absl::Status WriteDurably(const std::filesystem::path& file, std::string_view bytes) {
  std::error_code ignored;  // The open below reports it.
  std::filesystem::create_directories(file.parent_path(), ignored);
  const std::string partial = file.string() + ".partial";
  const Descriptor out(open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!out.valid() || !WriteAll(out, bytes) || fsync(out.get()) != 0 ||
      std::rename(partial.c_str(), file.c_str()) != 0) {
    const std::string cause = std::strerror(errno);
    std::filesystem::remove(partial, ignored);
    return absl::FailedPreconditionError("cannot write " + file.string() + ": " + cause);
  }
  SyncFolderOf(file);
  return absl::OkStatus();
}

void RemoveDurably(const std::filesystem::path& file) {
  if (unlink(file.c_str()) == 0) SyncFolderOf(file);
}

}  // namespace ridgeline
