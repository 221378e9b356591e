#include "common/system/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "common/system/clock.h"

namespace ridgeline {

absl::StatusOr<Descriptor> TryLock(const std::filesystem::path& file, LockMode mode) {
  // Another user's file in a shared folder opens only without O_CREAT.
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  Descriptor lock(open(file.c_str(), kFlags));
  if (!lock.valid() && errno == ENOENT) {
    std::error_code ignored;  // The open below reports it.
    std::filesystem::create_directories(file.parent_path(), ignored);
    constexpr mode_t kReadableByAll = 0644;
    lock = Descriptor(open(file.c_str(), kFlags | O_CREAT, kReadableByAll));
    if (lock.valid()) fchmod(lock.get(), kReadableByAll);
  }
  const int kind = mode == LockMode::kShared ? LOCK_SH : LOCK_EX;
  if (lock.valid() && flock(lock.get(), kind | LOCK_NB) == 0) return lock;
  if (errno == EWOULDBLOCK) return absl::UnavailableError(file.string() + " is locked");
  return absl::FailedPreconditionError("cannot lock " + file.string() + ": " +
                                       std::strerror(errno));
}

absl::StatusOr<Descriptor> WaitForLock(const std::filesystem::path& file, std::stop_token stop,
                                       LockMode mode, absl::Duration patience) {
  const absl::Duration deadline = SystemClock().Monotonic() + patience;
  while (true) {
    absl::StatusOr<Descriptor> lock = TryLock(file, mode);
    if (!absl::IsUnavailable(lock.status())) return lock;
    if (SystemClock().Monotonic() >= deadline) {
      return absl::DeadlineExceededError("another process has held " + file.string() + " for " +
                                         absl::FormatDuration(patience) +
                                         "; `fuser` names it, so end it or let it go on");
    }
    if (!SystemClock().Sleep(absl::Milliseconds(200), stop)) {
      return absl::CancelledError("interrupted");
    }
  }
}

}  // namespace ridgeline
