#include "coordinator/service/loopback_listener.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <deque>
#include <set>

#include "common/system/clock.h"
#include "platform/process/local_sockets.h"

namespace ridgeline {
namespace {

constexpr size_t kMostSilentCallers = 512;  // One more ends the oldest.

void Enable(const Descriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

void HandOver(Descriptor caller, const LoopbackListener::Take& take) {
  using enum LoopbackListener::Caller;
  constexpr char kTlsHandshake = 22;
  char first = 0;
  if (recv(caller.get(), &first, 1, MSG_PEEK) != 1) return;
  Enable(caller, IPPROTO_TCP, TCP_NODELAY);
  const LoopbackListener::Caller who = first == kTlsHandshake                  ? kOverTls
                                       : UserOfPeer(caller.get()) == geteuid() ? kOwnUser
                                                                               : kOtherUser;
  take(who, caller.Release());
}

}  // namespace

absl::StatusOr<std::unique_ptr<LoopbackListener>> LoopbackListener::Bind(const HostPort& address) {
  std::string host = address.host;
  std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0)
    return absl::FailedPreconditionError(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(found, freeaddrinfo);

  std::unique_ptr<LoopbackListener> listener(new LoopbackListener);
  listener->port_ = address.port;
  std::set<int> families;
  for (addrinfo* next = found; next != nullptr; next = next->ai_next) {
    if (!families.insert(next->ai_family).second) continue;
    in_port_t& port = reinterpret_cast<sockaddr_in*>(next->ai_addr)->sin_port;  // IPv6's too.
    port = htons(listener->port_);
    Descriptor opened(socket(next->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    Enable(opened, SOL_SOCKET, SO_REUSEADDR);
    if (bind(opened.get(), next->ai_addr, next->ai_addrlen) != 0 ||
        listen(opened.get(), SOMAXCONN) != 0) {
      if (errno == EADDRINUSE || errno == EACCES) return absl::ErrnoToStatus(errno, host);
      continue;  // IPv6 may be switched off.
    }
    getsockname(opened.get(), next->ai_addr, &next->ai_addrlen);
    listener->port_ = ntohs(port);
    listener->sockets_.push_back(std::move(opened));
  }
  if (listener->sockets_.empty()) return absl::ErrnoToStatus(EADDRNOTAVAIL, host);
  return listener;
}

void LoopbackListener::Start(Take take) {
  thread_ = std::jthread(
      [this, take = std::move(take)](const std::stop_token& stop) { Run(take, stop); });
}

void LoopbackListener::Run(const Take& take, const std::stop_token& stop) {
  const Descriptor stopped(eventfd(0, EFD_CLOEXEC));
  const std::stop_callback wake(stop, [&] { eventfd_write(stopped.get(), 1); });
  std::deque<Descriptor> silent;  // Only a caller's first byte shows whether it speaks TLS.
  while (!stop.stop_requested()) {
    std::vector<pollfd> watched;
    watched.reserve(silent.size() + sockets_.size() + 1);
    for (const Descriptor& caller : silent) watched.push_back({caller.get(), POLLIN});
    for (const Descriptor& socket : sockets_) watched.push_back({socket.get(), POLLIN});
    watched.push_back({stopped.get(), POLLIN});
    poll(watched.data(), watched.size(), -1);
    for (size_t i = 0; i < silent.size(); ++i) {
      if (watched[i].revents != 0) HandOver(std::move(silent[i]), take);
    }
    std::erase_if(silent, [](const Descriptor& caller) { return !caller.valid(); });
    for (const Descriptor& socket : sockets_) {
      Descriptor caller(accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (caller.valid()) {
        silent.push_back(std::move(caller));
      } else if (errno != EAGAIN) {
        SystemClock().Sleep(absl::Milliseconds(100), stop);  // It may be out of descriptors.
      }
      if (silent.size() > kMostSilentCallers) silent.pop_front();
    }
  }
}

}  // namespace ridgeline
