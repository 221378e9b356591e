#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <istream>
#include <memory>
#include <string>
#include <vector>

#include "model/error.h"
#include "model/formats/encodings.h"

namespace ridgeline {

// Where one tensor lies in a safetensors or GGUF file.
struct StoredTensor {
  std::filesystem::path file;
  std::string name;
  std::string dtype;
  std::vector<int64_t> dims;  // The outermost first.
  int64_t offset = 0;         // From the start of the file.
  int64_t bytes = 0;
};

struct OpenedFile {
  std::unique_ptr<std::istream> stream;
  uint64_t size = 0;
};
// It and its stream may throw Error.
using FileOpener = std::function<OpenedFile(const std::filesystem::path&)>;
OpenedFile OpenOnDisk(const std::filesystem::path& file);

// Throws Error unless the tensor has a known encoding, with as many bytes as its dims need.
Encoding EncodingOf(const StoredTensor& tensor);

// Reads `count` numbers from the `first`, as they are stored. They are copied, not mapped, so that
// the file never counts as the runner's memory and a file that shrinks is an error, not a crash.
std::vector<std::byte> ReadNumbers(const StoredTensor& tensor, int64_t first, int64_t count);

// Throws Error.
void ReadAt(const std::filesystem::path& file, int64_t offset, int64_t bytes, void* into);

Error Truncated(const std::filesystem::path& file, uint64_t size, uint64_t needed);
// Throws Error if a file that starts so only points to the weights.
void CheckNotPointer(const std::filesystem::path& file, std::string_view start);

}  // namespace ridgeline
