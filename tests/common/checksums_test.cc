#include <gmock/gmock.h>

#include "common/hub/file_checksums.h"
#include "common/system/checksum.h"
#include "tests/support/files.h"

namespace ridgeline {
namespace {

TEST(RememberedChecksumTest, FollowsAChangeThatKeepsTheSizeAndTheTime) {
  const TempFolder folder;
  const std::filesystem::path file = folder.Write("weights", "one");
  const auto written_at = std::filesystem::last_write_time(file);
  EXPECT_EQ(*RememberedChecksum(file, folder.path() / "cache"), Sha256("one"));
  std::filesystem::last_write_time(folder.Write("weights", "two"), written_at);
  EXPECT_EQ(*RememberedChecksum(file, folder.path() / "cache"), Sha256("two"));
}

TEST(RememberedChecksumTest, OfALargeFileCoversItsEnd) {
  const TempFolder folder;
  const auto ending_in = [&](char last) {
    const std::filesystem::path file = folder.Write("weights", "");
    std::ofstream(file).seekp(8 * kMostBytesHashedWhole).put(last);
    return *RememberedChecksum(file, folder.path() / "cache");
  };
  EXPECT_NE(ending_in('a'), ending_in('b'));
  EXPECT_EQ(ending_in('a'), ending_in('a'));
}

}  // namespace
}  // namespace ridgeline
