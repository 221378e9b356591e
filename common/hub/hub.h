#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "common/hub/http.h"
#include "common/system/clock.h"
#include "common/system/hub_settings.h"
#include "model/formats/stored_tensor.h"

namespace ridgeline {

// For work that takes a while: how to stop it, and where it says what it is doing.
struct Task {
  std::stop_token stop;
  std::function<void(const std::string&)> set_activity = [](const std::string&) {};
};

// One repository of the Hugging Face Hub, kept in the cache that Hugging Face's own tools use.
//
// What is cached is used without asking the Hub for anything newer, so that a model does not change
// between sweeps, and all files come from one commit. Several processes may share a cache.
class HubRepository {
 public:
  // `id` must pass IsHubId. All but `id` must outlive the repository.
  HubRepository(const HubSettings& settings, const std::string& id, Clock& clock, const Task& task);

  // Makes sure that folder() has the file. A download is resumed and retried, and enters the cache
  // only with the Hub's checksum. NotFound: the repository lacks it or, offline, the cache does.
  absl::Status Fetch(const std::string& name);

  // Starts no download unless the disk has room for all of them.
  absl::Status FetchAll(const std::vector<std::string>& names);

  // Reads from the cache, or else fetches what is read and keeps none of it. The repository must
  // outlive the stream, which throws Error.
  absl::StatusOr<OpenedFile> Open(const std::string& name);

  // The snapshot's folder, once a file has been fetched.
  std::filesystem::path folder() const { return root_ / "snapshots" / commit_; }

 private:
  struct Listing {
    std::string commit;
    std::string checksum;
    std::optional<int64_t> size;
  };

  bool Has(const std::string& name) const;
  http::Request RequestFor(const std::string& name, const std::string& revision) const;
  absl::StatusOr<Listing> List(const std::string& name) const;
  int64_t BytesToCome(const Listing& listing) const;
  absl::Status WithRetries(const std::string& name, const std::function<absl::Status()>& attempt);
  absl::Status FetchOnce(const std::string& name);
  absl::Status DownloadBlob(const http::Request& request, const std::string& name,
                            const std::string& checksum, std::optional<int64_t> size);

  const HubSettings& settings_;
  std::string id_;
  Clock& clock_;
  const Task& task_;
  std::filesystem::path root_;
  std::string commit_;         // Empty until it is known.
  int64_t most_received_ = 0;  // Of the file that is being fetched, in any one try.
};

}  // namespace ridgeline
