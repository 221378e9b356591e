#include "agent/service/spool.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <set>

#include "common/system/checksum.h"
#include "common/system/durable_file.h"
#include "common/system/log.h"
#include "common/system/status.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMagic = "ridgeline-spool";
constexpr int kVersion = 1;

absl::StatusOr<v1::ReportResultRequest> ReadEntry(const fs::path& file) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadWholeFile(file));
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(bytes, absl::MaxSplits('\n', 1));
  const std::vector<std::string_view> header = absl::StrSplit(parts.first, ' ');
  int version = 0;
  if (header.size() >= 2 && header[0] == kMagic && absl::SimpleAtoi(header[1], &version) &&
      version > kVersion) {
    return absl::UnimplementedError(file.string() + " is from a later release; upgrade the agent");
  }
  v1::ReportResultRequest report;
  if (version == kVersion && header.size() == 3 && header[2] == Sha256(parts.second) &&
      report.ParseFromString(parts.second))
    return report;
  return absl::DataLossError(file.string() +
                             " is damaged, so its case runs again; delete the file");
}

}  // namespace

std::vector<Spool::Entry> Spool::Recover() {
  std::error_code ignored;  // With no folder there is nothing to recover.
  const std::set<fs::path> files(fs::directory_iterator(folder_, ignored), {});
  std::vector<Entry> entries;
  for (const fs::path& file : files) {
    if (file.extension() == ".partial") Remove(file);
    int64_t number = 0;
    if (file.extension() != ".result" || !absl::SimpleAtoi(file.stem().string(), &number)) continue;
    last_number_ = std::max(last_number_, number);
    absl::StatusOr<v1::ReportResultRequest> report = ReadEntry(file);
    if (report.ok() && report->host().agent() != agent_) {
      LogWarning(file.string(), " waits for an agent with the --name ", report->host().agent());
    } else if (report.ok()) {
      entries.push_back({file, *std::move(report)});
    } else {
      LogWarning(report.status().message());
    }
  }
  return entries;
}

absl::StatusOr<fs::path> Spool::Add(const v1::ReportResultRequest& report) {
  fs::path file = folder_ / absl::StrFormat("%012d.result", ++last_number_);
  const std::string message = report.SerializeAsString();
  RETURN_IF_ERROR(
      WriteDurably(file, absl::StrCat(kMagic, " ", kVersion, " ", Sha256(message), "\n", message)));
  return file;
}

// A removal that a power cut undoes costs only a repeated report.
void Spool::Remove(const fs::path& file) {
  std::error_code ignored;
  fs::remove(file, ignored);
}

}  // namespace ridgeline
