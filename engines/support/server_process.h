#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "common/process/last_words.h"
#include "common/process/subprocess.h"
#include "engines/support/http_client.h"
#include "model/error.h"

namespace ridgeline {

// A program in this process's group. The start and end of its output are kept. Calls throw Error.
class LoggedProcess {
 public:
  // It is told the program's last words, soon after they change, on another thread.
  using Listener = std::function<void(const std::string&)>;

  LoggedProcess(std::vector<std::string> command,
                const std::map<std::string, std::string>& environment, Listener listener);

  // Its output, once it has ended well.
  std::string Finish();

  // Its output, however it ends, or so far if it outlasts that time.
  std::string OutputWithin(absl::Duration time) {
    process_->Wait(time);
    return Output();
  }

  // Until the server is well by its /health or, if it has none, lists its models.
  void AwaitReady(HttpClient& client, double seconds);

  // The first megabytes.
  std::string Output();
  bool HasEnded() { return process_->Wait(absl::ZeroDuration()).has_value(); }

  // Throws with `what` or, if the process is ending, with how it did; and with its last output.
  [[noreturn]] void Fail(Fault fault, const std::string& what);

 private:
  // Takes what the pipe holds, and returns how much that was.
  size_t Drain();
  std::string Words();
  void Watch(const Listener& listener, const std::stop_token& stop);

  std::string name_;
  Descriptor output_;
  std::mutex mutex_;
  std::string start_;
  LastWords last_words_;
  std::unique_ptr<Subprocess> process_;
  std::jthread watcher_;
};

// On loopback.
int FreePort();

// A server may repeat a prompt in an error or in its log. From this call on, this process quotes
// neither.
void WithholdServersWords();
// The start of such a text, or what stands in for it.
std::string ServersWords(std::string_view text);

// Of a reply whose status is not 200.
std::string ProblemWith(const HttpReply& reply);

// Throws Error unless the status is 200. `server` is null if it is not ours.
void CheckReply(const HttpReply& reply, LoggedProcess* server);

// Calls `read`, and makes an Error of JSON that is not as it expects.
template <typename Read>
auto ReadingReplies(const Read& read) {
  try {
    return read();
  } catch (const nlohmann::json::exception& error) {
    throw Error(Fault::kInternal, "the server's answer lacks what confirms the case: ",
                // A parser quotes what it has read last, which may be a part of a secret.
                std::string_view(error.what())
                    .substr(0, std::string_view(error.what()).find("; last read")));
  }
}

}  // namespace ridgeline
