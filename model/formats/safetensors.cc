#include "model/formats/safetensors.h"

#include <algorithm>
#include <fstream>

#include "model/error.h"
#include "model/formats/json_file.h"

namespace ridgeline {
namespace {

constexpr int64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 16 << 20;

Error Truncated(const std::filesystem::path& file, uint64_t size, uint64_t needed) {
  return Error(Fault::kInvalid, file.string(), " is truncated: it has ", size,
               " bytes and needs at least ", needed, "; download or copy it again");
}

void ReadAt(const std::filesystem::path& file, int64_t offset, int64_t bytes, void* into) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream.seekg(offset).read(static_cast<char*>(into), bytes)) {
    throw Error(Fault::kInvalid, "cannot read ", bytes, " bytes at ", offset, " of ", file.string(),
                "; check that it is readable and whole");
  }
}

std::string ReadHeader(const std::filesystem::path& file, uint64_t size) {
  if (size <= kLengthBytes) throw Truncated(file, size, kLengthBytes + 2);
  std::string start(kLengthBytes + 1, '\0');
  ReadAt(file, 0, std::ssize(start), start.data());
  if (start.starts_with("version ")) {
    throw Error(Fault::kInvalid, file.string(),
                " is a Git LFS pointer, not the weights; run `git lfs pull` in its folder");
  }
  uint64_t length = 0;
  ReadAt(file, 0, kLengthBytes, &length);
  if (length > kMaxHeaderBytes || start.back() != '{') {
    throw Error(Fault::kInvalid, file.string(),
                " is not a safetensors file; save the model again with safetensors");
  }
  if (kLengthBytes + length > size) throw Truncated(file, size, kLengthBytes + length);
  std::string header(length, '\0');
  ReadAt(file, kLengthBytes, std::ssize(header), header.data());
  return header;
}

}  // namespace

std::map<std::string, StoredTensor> ListSafetensors(const std::filesystem::path& file) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(file, error);
  if (error) throw Error(Fault::kInvalid, "cannot read ", file.string(), ": ", error.message());
  const std::string text = ReadHeader(file, size);
  const nlohmann::json header = ParseJsonObject(text, "the header of " + file.string());
  const uint64_t data_start = kLengthBytes + text.size();

  std::map<std::string, StoredTensor> tensors;
  uint64_t needed = data_start;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const auto damaged = [&] {
      return Error(Fault::kInvalid, file.string(), " is damaged: its entry for '", name,
                   "' is not valid; download or copy it again");
    };
    try {
      const auto [begin, end] = entry.at("data_offsets").get<std::array<int64_t, 2>>();
      if (begin < 0 || end < begin || end > int64_t{1} << 60) throw damaged();
      needed = std::max(needed, data_start + end);
      tensors[name] = {.file = file,
                       .name = name,
                       .dtype = entry.at("dtype").get<std::string>(),
                       .dims = entry.at("shape").get<std::vector<int64_t>>(),
                       .offset = static_cast<int64_t>(data_start + begin),
                       .bytes = end - begin};
    } catch (const nlohmann::json::exception&) {
      throw damaged();
    }
  }
  if (needed > size) throw Truncated(file, size, needed);
  return tensors;
}

Encoding EncodingOf(const StoredTensor& tensor) {
  if (tensor.dtype != "F32" && tensor.dtype != "F16" && tensor.dtype != "BF16") {
    throw Error(Fault::kInvalid, tensor.file.string(), " stores '", tensor.name, "' as ",
                tensor.dtype, "; save the model as F32, F16 or BF16");
  }
  double bytes = tensor.dtype == "F32" ? 4 : 2;
  for (const int64_t dim : tensor.dims) bytes *= static_cast<double>(dim);
  if (bytes != static_cast<double>(tensor.bytes)) {
    throw Error(Fault::kInvalid, tensor.file.string(), " is damaged: the ", tensor.bytes,
                " bytes of '", tensor.name, "' do not fit its shape; download or copy it again");
  }
  return tensor.dtype == "F32"   ? Encoding::kF32
         : tensor.dtype == "F16" ? Encoding::kF16
                                 : Encoding::kBf16;
}

std::vector<std::byte> ReadNumbers(const StoredTensor& tensor, int64_t first, int64_t count) {
  const Encoding encoding = EncodingOf(tensor);
  std::vector<std::byte> bytes(EncodedBytes(encoding, count));
  ReadAt(tensor.file, tensor.offset + EncodedBytes(encoding, first), std::ssize(bytes),
         bytes.data());
  return bytes;
}

}  // namespace ridgeline
