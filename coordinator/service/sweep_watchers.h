#pragma once

#include <grpcpp/support/server_callback.h>

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "coordinator/scheduling/coordinator.h"
#include "ridgeline/v1/client.pb.h"

namespace ridgeline {

// Serves every WatchSweep call from one thread, which reads each sweep's status once for all of its
// watchers. One that does not read its messages gets no more. Thread-safe.
class SweepWatchers {
 public:
  using Reactor = grpc::ServerWriteReactor<v1::WatchSweepResponse>;

  // `trouble` says why nothing can be stored, or is empty. `coordinator` must outlive this.
  SweepWatchers(const Coordinator& coordinator, std::function<std::string()> trouble);
  ~SweepWatchers() { Stop(); }

  // The call ends with the first error from `confirm`, which is asked before each message.
  Reactor* Watch(const std::string& sweep, std::function<absl::Status()> confirm);

  // A sweep may have ended.
  void Nudge();

  // Ends every call, and refuses more.
  void Stop();

 private:
  class Watcher;
  struct Look;

  void ServeUntilStopped();
  // Returns whether the call has ended.
  bool Serve(Watcher& watcher, Look& look) const;

  const Coordinator& coordinator_;
  std::function<std::string()> trouble_;
  std::mutex mutex_;
  std::condition_variable nudged_;
  std::list<Watcher*> arrived_;  // gRPC owns each until it is done, which is after its Finish.
  size_t count_ = 0;
  bool has_news_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace ridgeline
