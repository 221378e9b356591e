#include "runner/torch/cpu/cpu_linears.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>

#include "model/error.h"
#include "runner/cpu/integer_packing.h"
#include "runner/torch/cpu/huge_pages.h"
#include "runner/torch/cpu/packing.h"

namespace ridgeline::cpu {
namespace {

Linear RunInPanels(const EncodedRows& rows, int64_t in, bool gated) {
  const int64_t outputs = std::ssize(rows.bytes) / EncodedBytes(rows.encoding, in);
  if (!FormatOf(rows.encoding).quantized()) {
    const at::Tensor values = at::empty({outputs, in});
    Decode(rows.encoding, rows.bytes, std::span(values.data_ptr<float>(), values.numel()));
    return InPanels((gated ? InStretches(values) : values).t(),
                    rows.encoding == Encoding::kF16    ? Packing::kFp16
                    : rows.encoding == Encoding::kBf16 ? Packing::kBf16Pairs
                                                       : Packing::kFp32);
  }
  const int64_t out = PackedOutputs(outputs, gated);
  const at::Tensor packed = AllocateResident(
      {(out + kPanelWidth - 1) / kPanelWidth, IntegerPanelBytes(rows.encoding, in)}, at::kByte);
  PackIntegers(rows, in, gated, static_cast<char*>(packed.data_ptr()));
  return {.weight = packed,
          .in = in,
          .out = out,
          .packing = Packing::kIntegers,
          .encoding = rows.encoding};
}

}  // namespace

at::Tensor InStretches(const at::Tensor& outputs) {
  const int64_t width = outputs.size(0) / 2;
  const int64_t stretches = (width + kGateWidth - 1) / kGateWidth;
  return at::constant_pad_nd(outputs.reshape({2, width, -1}),
                             {0, 0, 0, stretches * kGateWidth - width})
      .view({2, stretches, -1})
      .transpose(0, 1)
      .reshape({stretches * kPanelWidth, -1});
}

Linear InPanels(const at::Tensor& weight, Packing packing) {
  return {.weight = Pack(weight, packing),
          .in = weight.size(0),
          .out = weight.size(1),
          .packing = packing};
}

Linear InPanels(const HostLinear& host) {
  const bool gated = host.epilogue == Epilogue::kGatedSilu;
  if (host.encoded.size() == 1) return RunInPanels(host.encoded.front(), host.in, gated);
  if (gated) {
    throw Error(Fault::kUnsupported,
                "an MLP's gate and its values have different block types; name another precision "
                "than the file's, and it is quantized anew");
  }
  Linear linear{.in = host.in};
  for (const EncodedRows& run : host.encoded)
    linear.out += linear.parts.emplace_back(RunInPanels(run, host.in, gated)).out;
  return linear;
}

Product ProductOf(const at::Tensor& x, const Linear& linear, const at::Tensor& into,
                  const Linear& part, int64_t first) {
  return {.number = NumberOf(x.scalar_type()),
          .x = x.data_ptr(),
          .weights = {part.packing.value_or(Packing::kFp32),
                      static_cast<const char*>(part.weight.data_ptr()), part.weight.size(1),
                      part.in, part.out, part.encoding},
          .bias = linear.bias.defined() ? linear.bias.const_data_ptr<float>() + first : nullptr,
          .result = static_cast<char*>(into.data_ptr()) + first * into.element_size(),
          .result_stride = into.size(1),
          .rows = x.size(0),
          .gelu = linear.epilogue == Epilogue::kGelu,
          .gated_width = linear.epilogue == Epilogue::kGatedSilu ? into.size(1) : 0,
          .adds_to_result = linear.epilogue == Epilogue::kAddResidual,
          .added_scale = static_cast<float>(linear.residual_scale)};
}

Number NumberOf(at::ScalarType type) {
  return type == at::kHalf       ? Number::kFp16
         : type == at::kBFloat16 ? Number::kBf16
         : type == at::kByte     ? Number::kScaledBytes
                                 : Number::kFp32;
}

}  // namespace ridgeline::cpu
