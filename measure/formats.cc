#include "measure/formats.h"

#include <set>

#include "measure/quantization.h"
#include "model/names.h"

namespace ridgeline {
namespace {

double BytesInCache(KvType type) {
  switch (type) {
    case KvType::kFp32:
      return 4;
    case KvType::kQ8_0:
      return static_cast<double>(FormatOf(Encoding::kQ8_0).bytes) / kGroupNumbers;
    case KvType::kFp16:
    case KvType::kBf16:
      break;
  }
  return 2;
}

}  // namespace

std::string_view Name(KvType type) { return kKvTypeNames.at(static_cast<size_t>(type)); }

KvType ParseKvType(std::string_view name) {
  return ParseName<KvType>(kKvTypeNames, name, "KV type");
}

KvType OwnKvType(Precision precision) {
  switch (precision) {
    case Precision::kFp32:
    case Precision::kTf32:
    case Precision::kInt8:
      return KvType::kFp32;
    case Precision::kBf16:
      return KvType::kBf16;
    case Precision::kFp16:
    case Precision::kQ8_0:
    case Precision::kQ4_0:
    case Precision::kQ4KM:
      break;
  }
  return KvType::kFp16;
}

std::string_view OwnKvType(std::string_view precision) {
  if (!IsOwnPrecision(precision)) return "";
  return Name(OwnKvType(ParsePrecision(precision)));
}

std::optional<Recipe> RecipeOf(Precision precision) {
  switch (precision) {
    case Precision::kQ8_0:
      return Recipe::kQ8_0;
    case Precision::kQ4_0:
      return Recipe::kQ4_0;
    case Precision::kQ4KM:
      return Recipe::kQ4KM;
    case Precision::kFp32:
    case Precision::kTf32:
    case Precision::kFp16:
    case Precision::kBf16:
    case Precision::kInt8:
      break;
  }
  return std::nullopt;
}

Formats ParseFormats(std::string_view precision, std::string_view kv_type) {
  return {ParsePrecision(precision),
          kv_type.empty() ? std::nullopt : std::optional(ParseKvType(kv_type))};
}

std::string BytesPerWeightCondition(Operator op) { return Concat("bytes_per_weight_", Name(op)); }

NumberSizes NumberSizesOf(const Formats& formats) {
  const bool in_halves =
      formats.precision == Precision::kFp16 || formats.precision == Precision::kBf16;
  const double usual = in_halves ? 2 : 4;
  return {formats.activation_bytes > 0 ? formats.activation_bytes : usual,
          BytesInCache(formats.kv_type)};
}

static BytesPerNumber UsualSizesOf(const Architecture& model, const Formats& formats) {
  const double cache = BytesInCache(formats.kv_type);
  switch (formats.precision) {
    case Precision::kFp32:
    case Precision::kTf32:
      return {4, 4, cache};
    case Precision::kFp16:
    case Precision::kBf16:
      return {2, 2, cache};
    case Precision::kInt8:
      return {kInt8BytesPerWeight, 4, cache, {{Operator::kEmbed, 4}}};
    case Precision::kQ8_0:
    case Precision::kQ4_0:
    case Precision::kQ4KM:
      break;
  }
  const auto in_recipe = [&](const TensorId& id) {
    return EncodingIn(RecipeOf(formats.precision).value(), model, id);
  };
  return {4, 4, cache,
          formats.stored.empty() ? MeanBytesPerWeight(model, in_recipe) : WeightSizes()};
}

BytesPerNumber SizesOf(const Architecture& model, const Formats& formats) {
  BytesPerNumber sizes = UsualSizesOf(model, formats);
  if (!formats.stored.empty()) sizes.by_operator = formats.stored;
  sizes.activation = NumberSizesOf(formats).activation;
  sizes.density = formats.density;
  return sizes;
}

std::string BlocksText(const Architecture& model,
                       const std::function<Encoding(const TensorId&)>& encoding_of) {
  std::set<std::string_view> names;
  ForEachTensor(model, [&](const TensorId& id) {
    if (const Encoding encoding = encoding_of(id); encoding != Encoding::kF32)
      names.insert(FormatOf(encoding).name);
  });
  std::string text;
  for (const std::string_view name : names) text += Concat(text.empty() ? "blocks=" : ",", name);
  return text;
}

}  // namespace ridgeline
