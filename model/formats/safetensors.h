#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>
#include "model/formats/encodings.h"

namespace ridgeline {

// Where one tensor lies in a safetensors file.
struct StoredTensor {
  std::filesystem::path file;
  std::string name;
  std::string dtype;
  std::vector<int64_t> dims;
  int64_t offset = 0;  // From the start of the file.
  int64_t bytes = 0;
};

// Reads a file's header and checks that the file holds every tensor that it lists. Throws Error.
std::map<std::string, StoredTensor> ListSafetensors(const std::filesystem::path& file);

// Throws Error unless the tensor is F32, F16 or BF16, with as many bytes as its dims need.
Encoding EncodingOf(const StoredTensor& tensor);

// Reads `count` numbers from the `first`, as they are stored. They are copied, not mapped, so that
// the file never counts as the runner's memory and a file that shrinks is an error, not a crash.
std::vector<std::byte> ReadNumbers(const StoredTensor& tensor, int64_t first, int64_t count);

}  // namespace ridgeline
