#include "common/hub/hub.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <fstream>

#include "common/hub/file_checksums.h"
#include "common/system/disk_room.h"
#include "common/system/file_lock.h"
#include "common/system/log.h"
#include "common/system/status.h"
#include "common/text/text.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;

constexpr int kTries = 4;  // In a row, that bring nothing new.
// For all of one file's waits that the server asks for. The Hub's limits reset every five minutes.
constexpr absl::Duration kLongestWait = absl::Minutes(20);
constexpr size_t kGitIdDigits = 40;
constexpr size_t kSha256Digits = 64;

// For a large file the Hub describes the content in `linked`, and its own redirect in `plain`.
std::string HeaderOf(const http::Headers& headers, const char* linked, const char* plain) {
  const auto found = headers.contains(linked) ? headers.find(linked) : headers.find(plain);
  if (found == headers.end()) return "";
  return absl::StrReplaceAll(absl::StripPrefix(found->second, "W/"), {{"\"", ""}});
}

bool DescribesFile(const http::Headers& headers) {
  return headers.contains("x-linked-etag") ||
         (headers.contains("x-repo-commit") && headers.contains("etag"));
}

// Fetches ever longer parts, so that a short header takes one request and a long one few.
class FetchedStream : private std::streambuf, public std::istream {
 public:
  using Fetch = std::function<absl::StatusOr<std::string>(int64_t offset, int64_t count)>;
  FetchedStream(int64_t size, Fetch fetch)
      : std::istream(this), size_(size), fetch_(std::move(fetch)) {}

 private:
  std::streambuf::int_type underflow() override {
    constexpr int64_t kShortest = 128 << 10;
    constexpr int64_t kLongest = 2 << 20;
    if (offset_ >= size_) return EOF;
    absl::StatusOr<std::string> part =
        fetch_(offset_, std::min(std::clamp(offset_, kShortest, kLongest), size_ - offset_));
    if (!part.ok()) throw Error(Fault::kInvalid, part.status().message());
    part_ = *std::move(part);
    offset_ += std::ssize(part_);
    setg(part_.data(), part_.data(), part_.data() + part_.size());
    return static_cast<unsigned char>(part_.front());
  }

  int64_t size_;
  Fetch fetch_;
  int64_t offset_ = 0;
  std::string part_;
};

}  // namespace

HubRepository::HubRepository(const HubSettings& settings, const std::string& id, Clock& clock,
                             const Task& task)
    : settings_(settings), id_(id), clock_(clock), task_(task), root_(CacheFolderOf(settings, id)) {
  const std::string cached = CachedCommit(settings, id);
  if (IsHex(cached, kGitIdDigits)) commit_ = cached;
}

bool HubRepository::Has(const std::string& name) const {
  return !commit_.empty() && fs::exists(folder() / name);
}

absl::Status HubRepository::Fetch(const std::string& name) {
  return Has(name) ? absl::OkStatus() : WithRetries(name, [&] { return FetchOnce(name); });
}

absl::Status HubRepository::FetchAll(const std::vector<std::string>& names) {
  int64_t bytes = 0;
  for (const std::string& name : names) {
    if (Has(name) || names.size() == 1) continue;  // Each download checks for its own size.
    RETURN_IF_ERROR(WithRetries(name, [&]() -> absl::Status {
      ASSIGN_OR_RETURN(const Listing listing, List(name));
      bytes += BytesToCome(listing);
      return absl::OkStatus();
    }));
  }
  if (bytes > 0) RETURN_IF_ERROR(CheckRoomFor(bytes, settings_.cache));
  for (const std::string& name : names) RETURN_IF_ERROR(Fetch(name));
  return absl::OkStatus();
}

absl::StatusOr<OpenedFile> HubRepository::Open(const std::string& name) {
  if (Has(name)) return OpenOnDisk(folder() / name);
  Listing listing;
  RETURN_IF_ERROR(WithRetries(name, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(listing, List(name));
    return absl::OkStatus();
  }));
  if (!(listing.size >= 0))
    return absl::FailedPreconditionError(
        absl::StrCat(settings_.endpoint, " gave no size for ", name, "; check HF_ENDPOINT"));
  const auto fetch = [this, name, request = RequestFor(name, listing.commit)](
                         int64_t offset, int64_t count) -> absl::StatusOr<std::string> {
    std::string bytes;
    RETURN_IF_ERROR(WithRetries(name, [&]() -> absl::Status {
      ASSIGN_OR_RETURN(bytes, http::GetRange(request, offset, count));
      return absl::OkStatus();
    }));
    return bytes;
  };
  return OpenedFile{std::make_unique<FetchedStream>(*listing.size, fetch),
                    static_cast<uint64_t>(*listing.size)};
}

absl::Status HubRepository::WithRetries(const std::string& name,
                                        const std::function<absl::Status()>& attempt) {
  if (settings_.offline) {
    return absl::NotFoundError(absl::StrCat(name, " is not in the cache at ",
                                            settings_.cache.string(),
                                            ", and HF_HUB_OFFLINE forbids a download"));
  }
  most_received_ = 0;
  absl::Duration waited;
  for (int fruitless = 0;;) {
    const int64_t before = most_received_;
    absl::Status status = Capture(attempt);
    if (!absl::IsUnavailable(status)) return status;
    const absl::Duration asked = http::WaitAskedFor(status);
    waited += asked;
    if (waited > kLongestWait) {
      return absl::UnavailableError(absl::StrCat(status.message(), ", and asks for a wait of ",
                                                 HumanDuration(absl::ToDoubleSeconds(asked)),
                                                 "; try again later, or set HF_TOKEN"));
    }
    fruitless = most_received_ > before ? 0 : fruitless + (asked > absl::ZeroDuration() ? 0 : 1);
    if (fruitless == kTries) return status;
    const absl::Duration pause = std::max(asked, absl::Milliseconds(500 << fruitless));
    LogInfo(status.message(), "; trying again");
    task_.set_activity(absl::StrCat("retrying the download of ", name, " in ",
                                    HumanDuration(absl::ToDoubleSeconds(pause))));
    if (!clock_.Sleep(pause, task_.stop)) return absl::CancelledError("interrupted");
  }
}

http::Request HubRepository::RequestFor(const std::string& name,
                                        const std::string& revision) const {
  return {absl::StrCat(settings_.endpoint, "/", id_, "/resolve/", revision, "/", name),
          settings_.token, task_.stop};
}

absl::StatusOr<HubRepository::Listing> HubRepository::List(const std::string& name) const {
  ASSIGN_OR_RETURN(const http::Headers headers,
                   http::Head(RequestFor(name, commit_.empty() ? "main" : commit_), DescribesFile));
  const std::string checksum = HeaderOf(headers, "x-linked-etag", "etag");
  const std::string commit = commit_.empty() ? HeaderOf(headers, "x-repo-commit", "") : commit_;
  // Both become file names.
  if (!IsHex(commit, kGitIdDigits) ||
      !(IsHex(checksum, kGitIdDigits) || IsHex(checksum, kSha256Digits))) {
    return absl::FailedPreconditionError(absl::StrCat(
        settings_.endpoint, " gave no commit and checksum for ", name, "; check HF_ENDPOINT"));
  }
  Listing listing{commit, checksum};
  if (int64_t size = 0;
      absl::SimpleAtoi(HeaderOf(headers, "x-linked-size", "content-length"), &size))
    listing.size = size;
  return listing;
}

int64_t HubRepository::BytesToCome(const Listing& listing) const {
  constexpr int64_t kLargestFile = int64_t{1} << 48;  // So that sums cannot overflow.
  const fs::path blob = root_ / "blobs" / listing.checksum;
  if (fs::exists(blob)) return 0;
  std::error_code missing;
  const auto present = static_cast<int64_t>(fs::file_size(blob.string() + ".incomplete", missing));
  return std::clamp<int64_t>(listing.size.value_or(0) - (missing ? 0 : present), 0, kLargestFile);
}

absl::Status HubRepository::FetchOnce(const std::string& name) {
  ASSIGN_OR_RETURN(const Listing listing, List(name));
  const auto& [commit, checksum, size] = listing;
  ASSIGN_OR_RETURN(const Descriptor lock,
                   WaitForLock(settings_.cache / ".locks" / root_.filename() / (checksum + ".lock"),
                               task_.stop));
  for (const fs::path& part : {root_ / "blobs", root_ / "refs", root_ / "snapshots" / commit}) {
    fs::create_directories(part);
  }
  if (!fs::exists(root_ / "blobs" / checksum)) {
    RETURN_IF_ERROR(CheckRoomFor(BytesToCome(listing), settings_.cache));
    RETURN_IF_ERROR(DownloadBlob(RequestFor(name, commit), name, checksum, size));
  }
  if (commit_.empty()) std::ofstream(root_ / "refs/main") << commit;
  commit_ = commit;
  if (!fs::exists(folder() / name)) {
    fs::remove(folder() / name);  // It may be a link to a blob that is gone.
    const fs::path inside = (folder() / name).parent_path();
    fs::create_directories(inside);
    fs::create_symlink((root_ / "blobs" / checksum).lexically_relative(inside), folder() / name);
  }
  return absl::OkStatus();
}

absl::Status HubRepository::DownloadBlob(const http::Request& request, const std::string& name,
                                         const std::string& checksum, std::optional<int64_t> size) {
  const fs::path blob = root_ / "blobs" / checksum;
  const fs::path partial = blob.string() + ".incomplete";
  LogInfo("downloading ", request.url);
  ASSIGN_OR_RETURN(const int64_t room, RoomForModels(settings_.cache));
  const int64_t most = size.value_or(room);
  const absl::Status received = http::Download(request, partial, most, [&](int64_t bytes) {
    task_.set_activity(absl::StrCat("downloading ", name, ", ", HumanBytes(bytes),
                                    size ? " of " + HumanBytes(*size) : ""));
  });
  if (absl::IsDataLoss(received)) {
    fs::remove(partial);
    return absl::DataLossError(
        absl::StrCat(received.message(), ", and was discarded; check HF_ENDPOINT"));
  }
  if (absl::IsUnavailable(received))
    most_received_ = std::max<int64_t>(most_received_, fs::file_size(partial));
  RETURN_IF_ERROR(received);
  ASSIGN_OR_RETURN(const std::string actual,
                   checksum.size() == kSha256Digits ? Sha256OfFile(partial) : GitBlobId(partial));
  if (actual != checksum) {
    fs::remove(partial);
    return absl::UnavailableError(absl::StrCat("the download of ", request.url,
                                               " does not match its checksum, and was discarded"));
  }
  fs::rename(partial, blob);
  return absl::OkStatus();
}

}  // namespace ridgeline
