#include "model/model_label.h"

#include <algorithm>

#include "model/checkpoint.h"
#include "model/families/family.h"
#include "model/formats/gguf.h"
#include "model/formats/gguf_names.h"
#include "model/formats/json_file.h"

namespace ridgeline {
namespace {

// A value of general.file_type.
struct GgufFileType {
  int number;
  std::string_view precision;
  std::string_view quantization;
  std::string_view blocks;  // The type that its matrices mostly have.
};

// clang-format off
constexpr GgufFileType kGgufFileTypes[] = {
    {0, "fp32", "", "F32"}, {1, "fp16", "", "F16"}, {32, "bf16", "", "BF16"},
    {2, "q4_0", "Q4_0", "Q4_0"}, {3, "q4_1", "Q4_1", "Q4_1"}, {7, "q8_0", "Q8_0", "Q8_0"},
    {8, "q5_0", "Q5_0", "Q5_0"}, {9, "q5_1", "Q5_1", "Q5_1"}, {40, "q1_0", "Q1_0", "Q1_0"},
    {10, "q2_k", "Q2_K - Medium", "Q2_K"}, {21, "q2_k", "Q2_K - Small", "Q2_K"},
    {11, "q3_k", "Q3_K - Small", "Q3_K"}, {12, "q3_k", "Q3_K - Medium", "Q3_K"},
    {13, "q3_k", "Q3_K - Large", "Q3_K"},
    {14, "q4_k", "Q4_K - Small", "Q4_K"}, {15, "q4_k_m", "Q4_K - Medium", "Q4_K"},
    {16, "q5_k", "Q5_K - Small", "Q5_K"}, {17, "q5_k", "Q5_K - Medium", "Q5_K"},
    {18, "q6_k", "Q6_K", "Q6_K"},
    {24, "iq1_s", "IQ1_S - 1.5625 bpw", "IQ1_S"}, {31, "iq1_m", "IQ1_M - 1.75 bpw", "IQ1_M"},
    {19, "iq2_xxs", "IQ2_XXS - 2.0625 bpw", "IQ2_XXS"},
    {20, "iq2_xs", "IQ2_XS - 2.3125 bpw", "IQ2_XS"},
    {28, "iq2_s", "IQ2_S - 2.5 bpw", "IQ2_XS"}, {29, "iq2_m", "IQ2_M - 2.7 bpw", "IQ2_S"},
    {23, "iq3_xxs", "IQ3_XXS - 3.0625 bpw", "IQ3_XXS"}, {22, "iq3_xs", "IQ3_XS - 3.3 bpw", "IQ3_S"},
    {26, "iq3_s", "IQ3_S - 3.4375 bpw", "IQ3_S"}, {27, "iq3_s", "IQ3_S mix - 3.66 bpw", "IQ3_S"},
    {25, "iq4_nl", "IQ4_NL - 4.5 bpw", "IQ4_NL"}, {30, "iq4_xs", "IQ4_XS - 4.25 bpw", "IQ4_XS"},
    {36, "tq1_0", "TQ1_0 - 1.69 bpw ternary", "TQ1_0"},
    {37, "tq2_0", "TQ2_0 - 2.06 bpw ternary", "TQ2_0"},
    {38, "mxfp4", "MXFP4 MoE", "MXFP4"}, {39, "nvfp4", "NVFP4", "NVFP4"}};
// clang-format on

// A file may have been edited or converted since its type was written.
bool TensorsBearOut(const GgufFileType& type, const Gguf& gguf) {
  constexpr int64_t kLongestBlock = 256;  // A row that is no multiple of it gets a shorter kind.
  const bool has_long_blocks =
      type.blocks.ends_with("_K") || type.blocks.starts_with("IQ") || type.blocks.starts_with("TQ");
  double fitting = 0;
  double all = 0;
  for (const auto& [name, tensor] : gguf.tensors) {
    if (tensor.dims.size() < 2 || !name.starts_with("blk.")) continue;
    const bool fell_back = has_long_blocks && tensor.dims.back() % kLongestBlock != 0 &&
                           tensor.dtype.find('Q') != std::string::npos;
    all += static_cast<double>(tensor.bytes);
    // Ollama has no name for the newer types.
    if (tensor.dtype == type.blocks || fell_back || tensor.dtype == "unknown")
      fitting += static_cast<double>(tensor.bytes);
  }
  // Publishers' own recipes mix many kinds of block.
  return fitting > (type.quantization.empty() ? all / 2 : 0);
}

std::string WordAt(const nlohmann::json& object, const char* key) {
  return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
}

}  // namespace

std::string FamilyCalled(const std::string& name) {
  const auto known = std::ranges::find(Families(), name, &Family::gguf_name);
  if (known != Families().end()) return std::string(known->name);
  const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
  return name.size() <= 64 && std::ranges::all_of(name, is_visible) ? name : "";
}

ModelLabel ReadLabel(const std::filesystem::path& checkpoint) {
  if (IsGguf(checkpoint)) return LabelOf(ReadGgufWithoutTokens(checkpoint));
  return {FamilyCalled(WordAt(ReadJsonObject(checkpoint / kConfigFile), "model_type"))};
}

ModelLabel LabelOf(const Gguf& gguf) {
  ModelLabel label{FamilyCalled(WordAt(gguf.metadata, "general.architecture"))};
  for (const GgufFileType& type : kGgufFileTypes) {
    if (gguf.metadata.value("general.file_type", nlohmann::json()) != type.number ||
        !TensorsBearOut(type, gguf))
      continue;
    label.precision = type.precision;
    label.quantization = type.quantization;
  }
  return label;
}

}  // namespace ridgeline
