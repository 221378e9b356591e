#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

// What the kernel tells of the TCP sockets of this machine's own processes.
namespace ridgeline {

// The user at the other end of a connection. Nothing if that is elsewhere, or has been closed.
std::optional<uid_t> UserOfPeer(int socket);

// Those that listen on a port, as far as this user may see them.
std::vector<pid_t> ProcessesListeningOn(int port);

// The same, of those with that name. Where the socket is another user's, it gives all of that
// user's with the name.
std::vector<pid_t> ProgramsListeningOn(int port, const std::string& name);

}  // namespace ridgeline
