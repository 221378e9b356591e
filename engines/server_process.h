#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/system/subprocess.h"
#include "engines/http_client.h"
#include "model/error.h"

namespace ridgeline {

// A program of this process's group, whose output goes to a file. Calls may throw Error.
class LoggedProcess {
 public:
  LoggedProcess(std::vector<std::string> command,
                const std::map<std::string, std::string>& environment, std::filesystem::path log);

  // All of its output, once it has ended well.
  std::string Finish();

  // Until the server gives 200 for `path`.
  void AwaitReady(HttpClient& client, const std::string& path, double seconds);

  std::string Output() const;
  bool HasEnded() { return process_->Wait(absl::Milliseconds(100)).has_value(); }

  // Throws with `what` or, if the process is ending, with how it did; and with its last output.
  [[noreturn]] void Fail(Fault fault, const std::string& what);

 private:
  std::string name_;
  std::filesystem::path log_;
  std::unique_ptr<Subprocess> process_;
};

// On loopback.
int FreePort();

// Throws Error unless the status is 200. `server` is null if it is not ours.
void CheckReply(const HttpReply& reply, LoggedProcess* server);

// Calls `read`, and makes an Error of JSON that is not as it expects.
template <typename Read>
auto ReadingReplies(const Read& read) {
  try {
    return read();
  } catch (const nlohmann::json::exception& error) {
    throw Error(Fault::kInternal,
                "the server's answer lacks what confirms the case: ", error.what());
  }
}

}  // namespace ridgeline
