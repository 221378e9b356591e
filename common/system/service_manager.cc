#include "common/system/service_manager.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>

#include "common/system/descriptor.h"
#include "common/system/paths.h"
#include "common/text/text.h"

namespace ridgeline {

ServiceManager::ServiceManager()
    : socket_(Env("NOTIFY_SOCKET").value_or("")), watched_(Env("WATCHDOG_USEC").has_value()) {}

void ServiceManager::Status(std::string_view text) const { Send("STATUS=" + Printable(text)); }

void ServiceManager::StillAlive() const {
  if (watched_) Send("WATCHDOG=1");
}

void ServiceManager::Send(std::string_view message) const {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (socket_.empty() || socket_.size() >= sizeof(address.sun_path)) return;
  socket_.copy(address.sun_path, socket_.size());
  if (socket_.front() == '@') address.sun_path[0] = 0;  // The abstract namespace.
  const Descriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(sender.get(), message.data(), message.size(), MSG_NOSIGNAL | MSG_DONTWAIT,
         reinterpret_cast<const sockaddr*>(&address),
         offsetof(sockaddr_un, sun_path) + socket_.size());
}

}  // namespace ridgeline
