#include "runner/sdk/cache_folder.h"

#include <map>

namespace ridgeline {

void MarkAsUsed(const std::filesystem::path& file) {
  std::error_code ignored;
  std::filesystem::last_write_time(file, std::filesystem::file_time_type::clock::now(), ignored);
}

int64_t TrimCache(const std::filesystem::path& folder, int64_t most_bytes) {
  std::error_code error;
  std::multimap<std::filesystem::file_time_type, std::pair<std::filesystem::path, int64_t>> files;
  int64_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const auto size = static_cast<int64_t>(entry.file_size(error));
    if (error) continue;
    files.emplace(entry.last_write_time(error), std::pair(entry.path(), size));
    bytes += size;
  }
  for (auto oldest = files.begin(); oldest != files.end() && bytes > most_bytes; ++oldest) {
    std::filesystem::remove(oldest->second.first, error);
    bytes -= oldest->second.second;
  }
  return bytes;
}

}  // namespace ridgeline
