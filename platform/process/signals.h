#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <stop_token>
#include <string>

#include <unistd.h>

namespace ridgeline {

// Turns SIGINT, SIGTERM and SIGHUP into a stop request, so that the program can wind down. A second
// SIGINT exits at once. Call it before any thread starts; later calls give the same token.
std::stop_token CatchInterrupts();

// Writing to a closed pipe then fails, instead of ending the program.
void IgnoreBrokenPipes();

// This process gets the signal when its parent ends.
void FollowParent(int signal);

// Removes a file when it goes, and also when a signal ends the program. One may live at a time.
class TemporaryName {
 public:
  explicit TemporaryName(std::string path) : path_(std::move(path)), journal_(path_ + "-journal") {
    live_ = this;
    for (size_t i = 0; i < kSignals.size(); ++i) {
      earlier_[i] = std::signal(kSignals[i], RemoveAndDie);
      if (earlier_[i] == SIG_IGN) std::signal(kSignals[i], SIG_IGN);
    }
  }
  TemporaryName(const TemporaryName&) = delete;

  ~TemporaryName() {
    Remove();
    for (size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], earlier_[i]);
  }

  const std::string& path() const { return path_; }

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ};

  void Remove() const {
    unlink(path_.c_str());
    unlink(journal_.c_str());
  }

  // NOLINTNEXTLINE(bugprone-signal-handler): it calls only unlink, signal and raise.
  static void RemoveAndDie(int signal) {
    live_.load()->Remove();
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  static inline std::atomic<const TemporaryName*> live_;
  std::string path_;
  std::string journal_;  // SQLite's, while it writes a backup.
  std::array<sighandler_t, kSignals.size()> earlier_{};
};

}  // namespace ridgeline
