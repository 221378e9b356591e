#include "model/formats/stored_tensor.h"

#include <algorithm>
#include <fstream>

namespace ridgeline {

Encoding EncodingOf(const StoredTensor& tensor) {
  const auto* const format = std::ranges::find(kBlockFormats, tensor.dtype, &BlockFormat::name);
  if (format == kBlockFormats.end()) {
    throw Error(Fault::kInvalid, tensor.file.string(), " stores '", tensor.name, "' as ",
                tensor.dtype,
                "; save the model as F32, F16 or BF16, or in GGUF as Q8_0, Q4_0 or Q4_K_M");
  }
  double bytes = static_cast<double>(format->bytes) / static_cast<double>(format->numbers);
  for (const int64_t dim : tensor.dims) bytes *= static_cast<double>(dim);
  const bool whole_blocks = (tensor.dims.empty() ? 1 : tensor.dims.back()) % format->numbers == 0;
  if (bytes != static_cast<double>(tensor.bytes) || !whole_blocks) {
    throw Error(Fault::kInvalid, tensor.file.string(), " is damaged: the ", tensor.bytes,
                " bytes of '", tensor.name, "' do not fit its shape; download or copy it again");
  }
  return format->encoding;
}

std::vector<std::byte> ReadNumbers(const StoredTensor& tensor, int64_t first, int64_t count) {
  const Encoding encoding = EncodingOf(tensor);
  std::vector<std::byte> bytes(EncodedBytes(encoding, count));
  ReadAt(tensor.file, tensor.offset + EncodedBytes(encoding, first), std::ssize(bytes),
         bytes.data());
  return bytes;
}

void ReadAt(const std::filesystem::path& file, int64_t offset, int64_t bytes, void* into) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream.seekg(offset).read(static_cast<char*>(into), bytes)) {
    throw Error(Fault::kInvalid, "cannot read ", bytes, " bytes at ", offset, " of ", file.string(),
                "; check that it is readable and whole");
  }
}

OpenedFile OpenOnDisk(const std::filesystem::path& file) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(file, error);
  if (error) throw Error(Fault::kInvalid, "cannot read ", file.string(), ": ", error.message());
  OpenedFile opened{std::make_unique<std::ifstream>(file, std::ios::binary), size};
  if (*opened.stream) return opened;
  throw Error(Fault::kInvalid, "cannot read ", file.string(), ": it may not be opened");
}

Error Truncated(const std::filesystem::path& file, uint64_t size, uint64_t needed) {
  return Error(Fault::kInvalid, file.string(), " is truncated: it has ", size,
               " bytes and needs at least ", needed, "; download or copy it again");
}

void CheckNotPointer(const std::filesystem::path& file, std::string_view start) {
  if (!start.starts_with("version ")) return;
  throw Error(Fault::kInvalid, file.string(),
              " is a Git LFS pointer, not the weights; run `git lfs pull` in its folder");
}

}  // namespace ridgeline
