#include "model/formats/safetensors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <limits>

#include "model/error.h"
#include "model/formats/json_file.h"

namespace ridgeline {
namespace {

static_assert(std::endian::native == std::endian::little);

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

float FromBf16(uint16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

float FromFp16(uint16_t bits) {
  const int exponent = (bits >> 10) & 0x1F;
  const int fraction = bits & 0x3FF;
  float value = std::ldexp(static_cast<float>(exponent == 0 ? fraction : fraction + 1024),
                           std::max(exponent, 1) - 25);
  if (exponent == 0x1F) {
    value = fraction == 0 ? std::numeric_limits<float>::infinity()
                          : std::numeric_limits<float>::quiet_NaN();
  }
  return (bits & 0x8000) != 0 ? -value : value;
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

void CheckReadable(const StoredTensor& tensor) {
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
}

std::vector<float> ReadFloats(const StoredTensor& tensor) {
  CheckReadable(tensor);
  if (tensor.dtype == "F32") {
    std::vector<float> values(tensor.bytes / 4);
    ReadAt(tensor.file, tensor.offset, tensor.bytes, values.data());
    return values;
  }
  std::vector<uint16_t> halves(tensor.bytes / 2);
  ReadAt(tensor.file, tensor.offset, tensor.bytes, halves.data());
  std::vector<float> values(halves.size());
  std::ranges::transform(halves, values.begin(), tensor.dtype == "F16" ? FromFp16 : FromBf16);
  return values;
}

}  // namespace ridgeline
