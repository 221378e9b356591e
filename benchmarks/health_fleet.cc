// Times the judging of 5,000 devices, each with a week of earlier readings, and their listing.
#include <absl/strings/str_cat.h>

#include <filesystem>
#include <iostream>

#include "common/system/clock.h"
#include "common/system/random_id.h"
#include "common/system/status.h"
#include "coordinator/health/judging.h"
#include "platform/machine/cpu.h"
#include "platform/machine/host.h"
#include "storage/store.h"
#include "storage/sweeps.h"

namespace ridgeline {
namespace {

constexpr int kDevices = 5000;
constexpr int kNights = 8;

int64_t AddNight(storage::Database& db) {
  const SystemFiles files;
  const std::string now = FormatUtc(absl::Now());
  const int64_t sweep = storage::InsertSweep(db, {.name = "health"}, {"health", "", RandomId()});
  storage::PlacedDevice where{DescribeCpu(files, AllowedCpus()), DescribeHost(files, "", {})};
  for (int i = 0; i < kDevices; ++i) {
    where.host.set_agent(absl::StrCat("node-", i));
    where.device.set_device_id(where.host.agent() + "/cpu:cpu");
    storage::SaveAgent(db, {where.host, {where.device}, now});
    storage::QueueJob(db, {.sweep_id = sweep, .target = i});
    v1::Result result;
    result.set_status("ok");
    result.mutable_health()->set_flops_per_second(2e11 + 1e6 * i);
    result.mutable_health()->set_bytes_per_second(4e10 + 1e5 * i);
    storage::InsertReading(db, {.id = *db.Integer("SELECT max(id) FROM jobs"), .sweep_id = sweep},
                           result, where, health::LikenessOf(where, result.health()), now);
  }
  return sweep;
}

absl::Status TimeJudging(const std::filesystem::path& file) {
  const std::unique_ptr<storage::Store> store = *storage::Store::Open(file);
  absl::Duration took;
  absl::Status status;
  for (int night = 0; night < kNights && status.ok(); ++night) {
    const int64_t sweep = *store->Write(
        [](storage::Database& db) -> absl::StatusOr<int64_t> { return AddNight(db); });
    const absl::Time start = absl::Now();
    status = store->Write([&](storage::Database& db) {
      health::JudgeSweep(db, sweep, start);
      return storage::NewestChecks(db).size() == kDevices
                 ? absl::OkStatus()
                 : absl::InternalError("checks are missing");
    });
    took = absl::Now() - start;
  }
  std::cout << "Judging, storing and listing " << kDevices << " devices took " << took << "\n";
  return status;
}

}  // namespace
}  // namespace ridgeline

int main() {
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ridgeline::RandomId();
  std::filesystem::create_directory(folder);
  const absl::Status status = ridgeline::TimeJudging(folder / "results.db");
  std::filesystem::remove_all(folder);
  return ridgeline::ExitWith(status);
}
