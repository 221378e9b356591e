#include "common/text/small_file.h"

#include <absl/strings/str_cat.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "common/text/decoding.h"

namespace ridgeline {
namespace {

constexpr size_t kMaxSmallFileBytes = 1 << 20;

}  // namespace

absl::StatusOr<std::string> DecodeSmallFile(std::string_view bytes, const std::string& name) {
  if (bytes.size() <= kMaxSmallFileBytes) return DecodeText(bytes, name);
  return absl::InvalidArgumentError(
      name + ": the file is over the limit of 1 MiB; check that it is the right one, or split it");
}

absl::StatusOr<std::string> ReadSmallFile(const std::string& path, const char* kind) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      std::fopen(path == "-" ? "/dev/stdin" : path.c_str(), "rbe"), std::fclose);
  std::string bytes(kMaxSmallFileBytes + 1, '\0');
  if (file) bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) {
    return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, ": ", std::strerror(errno),
                                                   "; give the path of ", kind));
  }
  if (bytes.starts_with("GGUF") || path.ends_with(".safetensors")) {
    return absl::InvalidArgumentError(absl::StrCat(path, " holds a model; give the path of ", kind,
                                                   ". A sweep names models under `models:`"));
  }
  return DecodeSmallFile(bytes, path);
}

}  // namespace ridgeline
