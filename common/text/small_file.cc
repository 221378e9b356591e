#include "common/text/small_file.h"

#include <absl/strings/str_cat.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "common/text/decoding.h"

namespace ridgeline {

absl::StatusOr<std::string> DecodeSmallFile(std::string_view bytes, const std::string& name,
                                            size_t most_bytes) {
  if (bytes.size() <= most_bytes) return DecodeText(bytes, name);
  return absl::InvalidArgumentError(
      absl::StrCat(name, ": the file is over the limit of ", most_bytes >> 20,
                   " MiB; check that it is the right one, or split it"));
}

absl::StatusOr<std::string> ReadSmallFile(const std::string& path, const char* kind,
                                          size_t most_bytes) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      std::fopen(path == "-" ? "/dev/stdin" : path.c_str(), "rbe"), std::fclose);
  std::string bytes;
  for (size_t start = 0; file && start == bytes.size() && start <= most_bytes;
       start += kMaxSmallFileBytes) {
    bytes.resize(start + kMaxSmallFileBytes);
    bytes.resize(start + std::fread(&bytes[start], 1, kMaxSmallFileBytes, file.get()));
  }
  if (!file || std::ferror(file.get()) != 0) {
    return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, ": ", std::strerror(errno),
                                                   "; give the path of ", kind));
  }
  if (bytes.starts_with("GGUF") || path.ends_with(".safetensors")) {
    return absl::InvalidArgumentError(absl::StrCat(path, " holds a model; give the path of ", kind,
                                                   ". A sweep names models under `models:`"));
  }
  return DecodeSmallFile(bytes, path, most_bytes);
}

}  // namespace ridgeline
