#include "model/formats/gguf.h"

#include <bit>

#include "model/formats/gguf_names.h"

namespace ridgeline {
namespace {

constexpr uint64_t kMostHeaderBytes = 64 << 20;
constexpr uint64_t kMostValues = 4 << 20;

struct TensorType {
  std::string name;
  int64_t block_numbers = 1;
  int64_t block_bytes = 0;  // 0 for a type that is newer than this list.
};

TensorType TensorTypeOf(uint32_t type) {
  static const std::map<uint32_t, TensorType> others = {
      {10, {"Q2_K", 256, 84}},    {11, {"Q3_K", 256, 110}},   {16, {"IQ2_XXS", 256, 66}},
      {17, {"IQ2_XS", 256, 74}},  {18, {"IQ3_XXS", 256, 98}}, {19, {"IQ1_S", 256, 50}},
      {20, {"IQ4_NL", 32, 18}},   {21, {"IQ3_S", 256, 110}},  {22, {"IQ2_S", 256, 82}},
      {23, {"IQ4_XS", 256, 136}}, {26, {"I32", 1, 4}},        {29, {"IQ1_M", 256, 56}},
      {34, {"TQ1_0", 256, 54}},   {35, {"TQ2_0", 256, 66}},   {39, {"MXFP4", 32, 17}},
      {24, {"I8", 1, 1}},         {25, {"I16", 1, 2}},        {27, {"I64", 1, 8}},
      {28, {"F64", 1, 8}},        {40, {"NVFP4", 64, 36}},    {41, {"Q1_0", 128, 18}}};
  for (const BlockFormat& format : kBlockFormats) {
    if (static_cast<uint32_t>(format.encoding) == type)
      return {std::string(format.name), format.numbers, format.bytes};
  }
  return others.contains(type) ? others.at(type) : TensorType{Concat("type ", type)};
}

class GgufHeader {
 public:
  GgufHeader(std::filesystem::path file, OpenedFile opened, bool keeps_tokens)
      : file_(std::move(file)),
        stream_(std::move(opened.stream)),
        size_(opened.size),
        keeps_tokens_(keeps_tokens) {}

  Gguf Read() {
    const std::string start = Bytes(8);
    CheckNotPointer(file_, start);
    if (!start.starts_with("GGUF"))
      throw Error(Fault::kInvalid, file_.string(), " is not a GGUF file; download it again");
    if ((start[4] != 2 && start[4] != 3) || start.substr(5) != std::string(3, '\0')) {
      throw Error(Fault::kInvalid, file_.string(),
                  " is not little-endian GGUF of version 2 or 3; convert the model again");
    }
    const uint64_t tensors = Count();
    Gguf gguf;
    for (uint64_t keys = Count(); keys > 0; --keys) {
      const std::string key = Text();
      if (gguf.metadata.contains(key)) Damaged("it has the key '", key.substr(0, 80), "' twice");
      gguf.metadata[key] = Value(Take<uint32_t>(), keeps_tokens_ || !key.starts_with("tokenizer."));
    }
    for (uint64_t i = 0; i < tensors; ++i) {
      const StoredTensor tensor = Tensor();
      if (!gguf.tensors.emplace(tensor.name, tensor).second)
        Damaged("it has the tensor '", tensor.name, "' twice");
    }
    PlaceTensors(gguf);
    return gguf;
  }

 private:
  template <typename... Parts>
  [[noreturn]] void Damaged(const Parts&... parts) const {
    throw Error(Fault::kInvalid, file_.string(), " is damaged before byte ", position_, ": ",
                parts..., "; download or copy it again");
  }

  void Need(uint64_t count) const {
    if (count > kMostHeaderBytes - position_) Damaged("its header passes the limit of 64 MiB");
    if (position_ + count > size_) throw Truncated(file_, size_, position_ + count);
  }

  void ReadInto(char* into, uint64_t count) {
    if (stream_->rdbuf()->sgetn(into, count) != static_cast<int64_t>(count))
      Damaged("it cannot be read there");
    position_ += count;
  }

  std::string Bytes(uint64_t count) {
    Need(count);
    std::string bytes(count, '\0');
    ReadInto(bytes.data(), count);
    return bytes;
  }

  template <typename Number>
  Number Take() {
    std::array<char, sizeof(Number)> bytes{};
    Need(bytes.size());
    ReadInto(bytes.data(), bytes.size());
    return std::bit_cast<Number>(bytes);
  }

  uint64_t Count() {
    const auto count = Take<uint64_t>();
    if (count > kMostValues - values_) Damaged("it lists more than ", kMostValues, " values");
    values_ += count;
    return count;
  }

  std::string Text() { return Bytes(Take<uint64_t>()); }

  nlohmann::json Value(uint32_t type, bool keeps_list) {
    constexpr uint32_t kText = 8;
    constexpr uint32_t kArray = 9;
    if (type != kArray) return Scalar(type);
    const auto inner = Take<uint32_t>();
    nlohmann::json array = nlohmann::json::array();
    for (uint64_t left = Count(); left > 0; --left) {
      if (keeps_list) {
        array.push_back(Scalar(inner));
      } else {
        inner == kText ? void(Text()) : void(Scalar(inner));
      }
    }
    return array;
  }

  nlohmann::json Scalar(uint32_t type) {
    // clang-format off
    switch (type) {
      case 0: return Take<uint8_t>();
      case 1: return Take<int8_t>();
      case 2: return Take<uint16_t>();
      case 3: return Take<int16_t>();
      case 4: return Take<uint32_t>();
      case 5: return Take<int32_t>();
      case 6: return Take<float>();
      case 7: return Take<uint8_t>() != 0;
      case 8: return Text();
      case 10: return Take<uint64_t>();
      case 11: return Take<int64_t>();
      case 12: return Take<double>();
      default: Damaged("a value has the type ", type);
    }
    // clang-format on
  }

  StoredTensor Tensor() {
    constexpr double kMostNumbers = 0x1p48;
    StoredTensor tensor{.file = file_, .name = Text()};
    const auto rank = Take<uint32_t>();
    if (tensor.name.size() > 256 || rank < 1 || rank > 4) Damaged("a tensor's entry is not valid");
    double numbers = 1;
    for (uint32_t i = 0; i < rank; ++i) {
      const int64_t dim = *tensor.dims.insert(tensor.dims.begin(), Take<int64_t>());
      numbers *= static_cast<double>(dim);
      if (dim < 1 || numbers > kMostNumbers) Damaged("'", tensor.name, "' has the size ", dim);
    }
    const TensorType type = TensorTypeOf(Take<uint32_t>());
    tensor.dtype = type.name;
    tensor.bytes = static_cast<int64_t>(numbers) / type.block_numbers * type.block_bytes;
    tensor.offset = Take<int64_t>();
    if (tensor.offset < 0 || tensor.offset > int64_t{1} << 60)
      Damaged("'", tensor.name, "' lies outside it");
    return tensor;
  }

  void PlaceTensors(Gguf& gguf) const {
    const nlohmann::json given = gguf.metadata.value("general.alignment", nlohmann::json(32U));
    const uint64_t alignment = given.is_number_unsigned() ? given.get<uint64_t>() : 0;
    if (!std::has_single_bit(alignment) || alignment > kMostHeaderBytes)
      Damaged("general.alignment is no power of two");
    std::multimap<int64_t, StoredTensor*> in_order;
    for (auto& [name, tensor] : gguf.tensors) {
      tensor.offset += static_cast<int64_t>((position_ + alignment - 1) / alignment * alignment);
      in_order.emplace(tensor.offset, &tensor);
    }
    int64_t end = 0;
    for (const auto& [offset, tensor] : in_order) {
      if (offset < end || offset % alignment != 0)
        Damaged("'", tensor->name, "' overlaps another tensor, or is not aligned");
      // A type that is newer than our list reaches to the next tensor.
      const auto next = in_order.upper_bound(offset);
      if (tensor->dtype.starts_with("type "))
        tensor->bytes = std::max<int64_t>(
            (next != in_order.end() ? next->first : static_cast<int64_t>(size_)) - offset, 1);
      end = offset + tensor->bytes;
    }
    if (static_cast<uint64_t>(end) > size_) throw Truncated(file_, size_, end);
  }

  std::filesystem::path file_;
  std::unique_ptr<std::istream> stream_;
  uint64_t size_;
  bool keeps_tokens_;
  uint64_t position_ = 0;
  uint64_t values_ = 0;
};

Gguf ReadParts(const std::filesystem::path& file, const FileOpener& open, bool keeps_tokens) {
  const std::vector<std::filesystem::path> parts = GgufParts(file);
  Gguf whole;
  size_t tensors = 0;
  for (size_t index = 0; index < parts.size(); ++index) {
    Gguf part = GgufHeader(parts[index], open(parts[index]), keeps_tokens).Read();
    const auto says = [&](const char* key, size_t usual) {
      return part.metadata.value(key, nlohmann::json(usual));
    };
    // A merged file says 0.
    const bool alone = parts.size() == 1 && says("split.count", 0) == 0;
    if (!alone && (says("split.count", 1) != parts.size() || says("split.no", 0) != index)) {
      throw Error(Fault::kInvalid, parts[index].string(), " is not part ", index + 1, " of ",
                  parts.size(), "; give every part of a split file its original name");
    }
    tensors += part.tensors.size();
    whole.tensors.merge(part.tensors);
    if (index == 0) whole.metadata = std::move(part.metadata);
  }
  if (whole.tensors.size() != tensors ||
      whole.metadata.value("split.tensors.count", nlohmann::json(tensors)) != tensors) {
    throw Error(Fault::kInvalid, "the parts of ", file.string(),
                " do not hold each tensor once; download them again, all from one place");
  }
  return whole;
}

}  // namespace

Gguf ReadGguf(const std::filesystem::path& file) { return ReadParts(file, OpenOnDisk, true); }

Gguf ReadGgufWithoutTokens(const std::filesystem::path& file, const FileOpener& open) {
  return ReadParts(file, open, false);
}

double BytesPerNumberIn(std::string_view type) {
  constexpr uint32_t kMostTypes = 64;
  for (uint32_t id = 0; id < kMostTypes; ++id) {
    if (const TensorType known = TensorTypeOf(id); known.name == type)
      return 1.0 * known.block_bytes / known.block_numbers;
  }
  return 0;
}

}  // namespace ridgeline
