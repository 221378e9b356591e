#include "platform/process/local_sockets.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <bit>
#include <format>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

#include "platform/process/processes.h"

namespace ridgeline {
namespace {

// A line of /proc/net/tcp or tcp6. Its ends are in hexadecimal, as "0100007F:1CF3".
struct TcpEntry {
  std::string local;
  std::string remote;
  bool listens = false;
  uid_t user = 0;
  std::string inode;
};

// An IPv6 socket writes an IPv4 address behind this.
std::string Unmapped(std::string_view end) {
  constexpr std::string_view kMapped = "0000000000000000FFFF0000";
  return std::string(end.substr(end.starts_with(kMapped) ? kMapped.size() : 0));
}

// Those that a process holds. One that has been closed lingers with no inode, and as root's.
std::vector<TcpEntry> OpenTcpSockets() {
  enum Column : size_t { kLocal = 1, kRemote, kState, kUser = 7, kInode = 9 };
  std::vector<TcpEntry> entries;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream lines(table);
    for (std::string line; std::getline(lines, line);) {
      std::istringstream words(line);
      const std::vector<std::string> cells{std::istream_iterator<std::string>(words), {}};
      uid_t user = 0;
      if (cells.size() > kInode && cells[kInode] != "0" && std::istringstream(cells[kUser]) >> user)
        entries.push_back({Unmapped(cells[kLocal]), Unmapped(cells[kRemote]), cells[kState] == "0A",
                           user, cells[kInode]});
    }
  }
  return entries;
}

// `name_of` is getsockname or getpeername. Empty if it fails.
std::string EndOf(int socket, int (*name_of)(int, sockaddr*, socklen_t*)) {
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  if (name_of(socket, reinterpret_cast<sockaddr*>(&address), &size) != 0) return "";
  const std::string port = std::format(":{:04X}", ntohs(address.sin6_port));
  if (address.sin6_family == AF_INET)
    return std::format("{:08X}{}", reinterpret_cast<sockaddr_in*>(&address)->sin_addr.s_addr, port);
  const auto words = std::bit_cast<std::array<uint32_t, 4>>(address.sin6_addr);
  return Unmapped(
      std::format("{:08X}{:08X}{:08X}{:08X}{}", words[0], words[1], words[2], words[3], port));
}

}  // namespace

std::optional<uid_t> UserOfPeer(int socket) {
  const std::string ours = EndOf(socket, getsockname);
  const std::string theirs = EndOf(socket, getpeername);
  // A reading can pass over a line while other sockets come and go.
  for (int readings = 0; readings < 3; ++readings) {
    for (const TcpEntry& entry : OpenTcpSockets()) {
      if (entry.local == theirs && entry.remote == ours) return entry.user;
    }
  }
  return std::nullopt;
}

std::vector<pid_t> ProcessesListeningOn(int port) {
  std::set<std::string> sockets;
  for (const TcpEntry& entry : OpenTcpSockets()) {
    if (entry.listens && entry.local.ends_with(std::format(":{:04X}", port)))
      sockets.insert("socket:[" + entry.inode + "]");
  }
  std::vector<pid_t> processes = AllProcesses();
  std::erase_if(processes, [&](pid_t process) {
    return std::ranges::none_of(OpenFilesOf(process),
                                [&](const std::string& file) { return sockets.contains(file); });
  });
  return processes;
}

std::vector<pid_t> ProgramsListeningOn(int port, const std::string& name) {
  std::set<uid_t> users;
  for (const TcpEntry& entry : OpenTcpSockets()) {
    if (entry.listens && entry.local.ends_with(std::format(":{:04X}", port)))
      users.insert(entry.user);
  }
  std::vector<pid_t> processes = ProcessesListeningOn(port);
  const auto name_of = [](pid_t process) {
    std::string own;
    std::getline(std::ifstream(std::format("/proc/{}/comm", process)), own);
    return own;
  };
  // A container's port belongs to its runtime's proxy.
  if (processes.empty() || name_of(processes.front()) == "docker-proxy") processes = AllProcesses();
  std::erase_if(processes, [&](pid_t process) {
    struct stat folder{};
    return name_of(process) != name ||
           stat(std::format("/proc/{}", process).c_str(), &folder) != 0 ||
           !users.contains(folder.st_uid);
  });
  return processes;
}

}  // namespace ridgeline
