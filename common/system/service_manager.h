#pragma once

#include <string>
#include <string_view>

namespace ridgeline {

// Tells systemd how a service is doing, through $NOTIFY_SOCKET. Without that it does nothing, and
// a message that cannot be sent is dropped. Thread-safe.
class ServiceManager {
 public:
  ServiceManager();

  void Ready() const { Send("READY=1"); }
  // One line for `systemctl status`.
  void Status(std::string_view text) const;
  // Call it from the loop that does the work, so that a service which hangs is restarted.
  void StillAlive() const;
  void Stopping() const { Send("STOPPING=1"); }

 private:
  void Send(std::string_view message) const;

  std::string socket_;
  bool watched_;
};

}  // namespace ridgeline
