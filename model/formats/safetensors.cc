#include "model/formats/safetensors.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "model/error.h"
#include "model/formats/json_file.h"

namespace ridgeline {
namespace {

constexpr int64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 16 << 20;

std::string ReadHeader(const std::filesystem::path& file, std::istream& stream, uint64_t size) {
  const auto read = [&](std::span<char> into) {
    if (stream.rdbuf()->sgetn(into.data(), std::ssize(into)) != std::ssize(into))
      throw Error(Fault::kInvalid, "cannot read ", file.string(),
                  "; check that it is readable and whole");
  };
  if (size <= kLengthBytes) throw Truncated(file, size, kLengthBytes + 2);
  std::string start(kLengthBytes + 1, '\0');
  read(start);
  CheckNotPointer(file, start);
  uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (length == 0 || length > kMaxHeaderBytes || start.back() != '{') {
    throw Error(Fault::kInvalid, file.string(),
                " is not a safetensors file; save the model again with safetensors");
  }
  if (kLengthBytes + length > size) throw Truncated(file, size, kLengthBytes + length);
  std::string header(length, '{');
  read(std::span(header).subspan(1));
  return header;
}

}  // namespace

std::map<std::string, StoredTensor> ListSafetensors(const std::filesystem::path& file,
                                                    const FileOpener& open) {
  const auto [stream, size] = open(file);
  const std::string text = ReadHeader(file, *stream, size);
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

}  // namespace ridgeline
