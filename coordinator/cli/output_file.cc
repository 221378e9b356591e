#include "coordinator/cli/output_file.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "common/system/durable_file.h"
#include "common/system/random_id.h"
#include "common/system/status.h"

namespace ridgeline {
namespace {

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

// Where the links from `file` lead, whether or not anything is there. It stops at one of /proc's,
// which stands for an open descriptor.
std::filesystem::path TargetOf(std::filesystem::path file) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMostLinks && std::filesystem::is_symlink(file, error); ++links) {
    const std::filesystem::path folder =
        std::filesystem::canonical(std::filesystem::absolute(file).parent_path(), error);
    if (folder.string().starts_with("/proc/")) break;
    file = folder / std::filesystem::read_symlink(file, error);
  }
  return file;
}

// `file` is the name that the user gave.
absl::Status FillAt(const std::string& path, const std::string& file, const FileFiller& fill) {
  std::ofstream out(path, std::ios::binary);
  if (out) RETURN_IF_ERROR(fill(out, path));
  if (out.flush()) return absl::OkStatus();
  return absl::FailedPreconditionError("cannot write " + file +
                                       "; check its folder and the free space");
}

}  // namespace

absl::Status WriteWhole(const std::string& file, const FileFiller& fill) {
  // With a folder, so that SQLite cannot take it for a URI.
  const TemporaryName partial((std::filesystem::path(".") / file).string() + ".partial-" +
                              RandomId().substr(0, 8));
  RETURN_IF_ERROR(FillAt(partial.path(), file, fill));
  return RenameDurably(partial.path(), file);
}

absl::Status WriteOutput(const std::string& name,
                         const std::function<absl::Status(std::ostream&)>& write) {
  namespace fs = std::filesystem;
  if (name == "-") return write(std::cout);
  const std::string file = TargetOf(name);
  std::error_code ignored;
  // A pipe or a device cannot be replaced.
  const fs::file_status status = fs::symlink_status(file, ignored);
  const bool special = fs::exists(status) && !fs::is_regular_file(status);
  // Closing a database's descriptor would drop this process's locks on it, so one in use is told by
  // its log.
  for (const char* suffix : {"", "-wal", "-shm"}) {
    if (!file.ends_with(suffix)) continue;
    const std::string base = file.substr(0, file.size() - std::string_view(suffix).size());
    std::string start(6, '\0');
    if (fs::exists(base + "-wal", ignored) ||
        (fs::is_regular_file(base, ignored) && std::ifstream(base).read(start.data(), 6) &&
         start == "SQLite")) {
      return absl::InvalidArgumentError("--output " + name + " is a database's file; name another");
    }
  }
  const auto fill = [&](std::ostream& out, const std::string&) { return write(out); };
  return special ? FillAt(file, file, fill) : WriteWhole(file, fill);
}

}  // namespace ridgeline
