#include "common/system/random_id.h"

#include <absl/strings/escaping.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace ridgeline {

std::string RandomId() {
  std::string bytes(16, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    std::perror("getentropy");
    std::abort();
  }
  return absl::BytesToHexString(bytes);
}

}  // namespace ridgeline
