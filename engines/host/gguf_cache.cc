#include "engines/host/gguf_cache.h"

#include "common/system/disk_room.h"
#include "common/system/paths.h"
#include "engines/host/gguf_writer.h"
#include "measure/work_cost.h"
#include "model/error.h"
#include "runner/sdk/cache_folder.h"

namespace ridgeline {
namespace {

int64_t ValueOrThrow(const absl::StatusOr<int64_t>& bytes) {
  if (!bytes.ok()) throw Error(Fault::kInvalid, bytes.status().message());
  return *bytes;
}

}  // namespace

void ProvideGguf(const TensorSource& weights, Precision precision,
                 const std::filesystem::path& file) {
  const std::filesystem::path cache = CacheHome() / "ridgeline/gguf";
  const std::filesystem::path cached = cache / file.filename();
  const int64_t bound = ValueOrThrow(BytesOfSetting("RIDGELINE_CACHE_GB", 20));
  std::filesystem::create_directories(file.parent_path());
  std::error_code absent;
  std::filesystem::create_hard_link(cached, file, absent);
  if (absent) {
    const auto bytes = static_cast<int64_t>(MatrixBytes(weights.architecture(), precision));
    const int64_t held = TrimCache(cache, bound);
    TrimCache(cache, held + ValueOrThrow(RoomForModels(cache)) - bytes);
    if (const absl::Status room = CheckRoomFor(bytes, cache); !room.ok())
      throw Error(Fault::kInvalid, "cannot write a GGUF file: ", room.message());
    WriteGguf(weights, precision, file);
    if (static_cast<int64_t>(std::filesystem::file_size(file)) <= bound)
      std::filesystem::create_hard_link(file, cached, absent);
  }
  MarkAsUsed(file);
  TrimCache(cache, bound);
}

}  // namespace ridgeline
