#include "agent/runners/host_lock.h"

#include "common/system/file_lock.h"
#include "common/system/paths.h"
#include "common/system/status.h"

namespace ridgeline {

absl::StatusOr<HostLock> LockHost(std::stop_token stop, HostUse use, const std::string& hardware) {
  // Everyone may write there and, unlike /tmp, systemd does not give each service its own.
  const std::string file = Env("RIDGELINE_HOST_LOCK").value_or("/dev/shm/ridgeline-host.lock");
  HostLock lock;
  if (use == HostUse::kBesideOtherGpus) {
    ASSIGN_OR_RETURN(lock.hardware, WaitForLock(file + "." + hardware, stop));
  }
  // Whoever waits holds the turnstile, so the holder cannot take the lock straight back.
  const absl::StatusOr<Descriptor> turnstile = WaitForLock(file + ".next", stop);
  if (!turnstile.ok()) {
    return WithContext(turnstile.status(),
                       "the host lock failed (RIDGELINE_HOST_LOCK can move it)");
  }
  ASSIGN_OR_RETURN(
      lock.host,
      WaitForLock(file, stop, use == HostUse::kAlone ? LockMode::kExclusive : LockMode::kShared));
  return lock;
}

}  // namespace ridgeline
