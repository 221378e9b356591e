#include "common/system/durable_file.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "common/system/descriptor.h"

namespace ridgeline {
namespace {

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
  absl::Status status = out.valid() && out.WriteAll(bytes)
                            ? RenameDurably(partial, file)
                            : absl::FailedPreconditionError("cannot write " + file.string() + ": " +
                                                            std::strerror(errno));
  if (!status.ok()) std::filesystem::remove(partial, ignored);
  return status;
}

absl::Status RenameDurably(const std::filesystem::path& from, const std::filesystem::path& to) {
  const Descriptor file(open(from.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid() || fsync(file.get()) != 0 || std::rename(from.c_str(), to.c_str()) != 0) {
    return absl::FailedPreconditionError("cannot write " + to.string() + ": " +
                                         std::strerror(errno));
  }
  SyncFolderOf(to);
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadWholeFile(const std::filesystem::path& file) {
  const Descriptor in(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  std::string part(1 << 16, '\0');
  while (in.valid()) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(in.get(), part.data(), part.size()));
    if (count == 0) return bytes;
    if (count < 0) break;
    bytes.append(part, 0, count);
  }
  const int cause = errno;
  return absl::Status(
      cause == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kFailedPrecondition,
      "cannot read " + file.string() + ": " + std::strerror(cause));
}

void RemoveDurably(const std::filesystem::path& file) {
  if (unlink(file.c_str()) == 0) SyncFolderOf(file);
}

}  // namespace ridgeline
