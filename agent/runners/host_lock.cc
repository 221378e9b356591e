#include "agent/runners/host_lock.h"

#include "common/file_lock.h"
#include "common/paths.h"
#include "common/status.h"

namespace ridgeline {

absl::StatusOr<Descriptor> LockHost(std::stop_token stop) {
  // Everyone may write there and, unlike /tmp, systemd does not give each service its own.
  const std::string file = Env("RIDGELINE_HOST_LOCK").value_or("/dev/shm/ridgeline-host.lock");
  // Whoever waits holds the turnstile, so the holder cannot take the lock straight back.
  const absl::StatusOr<Descriptor> turnstile = WaitForLock(file + ".next", stop);
  if (!turnstile.ok()) {
    return WithContext(turnstile.status(),
                       "the host lock failed (RIDGELINE_HOST_LOCK can move it)");
  }
  return WaitForLock(file, stop);
}

}  // namespace ridgeline
