#include "runner/probe/products.h"

#include <cstring>

#include "measure/formats.h"
#include "model/split_mix.h"
#include "runner/cpu/integer_packing.h"
#include "runner/cpu/kernels.h"
#include "runner/cpu/processor.h"
#include "runner/sdk/quantizer.h"

namespace ridgeline {
namespace {

// Not zeros, on which a CPU draws less power and may clock higher. Read as fp32, fp16 or bf16, each
// number is normal and under 2.
std::shared_ptr<char> RandomNumbers(size_t bytes) {
  std::shared_ptr<char> numbers = cpu::AllocatePages(bytes);
  SplitMix random(bytes);
  for (size_t at = 0; at + 2 <= bytes; at += 2) {
    const auto half = static_cast<uint16_t>((random.Next() & 0x81FF) | 0x3E00);
    std::memcpy(numbers.get() + at, &half, 2);
  }
  return numbers;
}

// Sets all of `panels` but its sizes, and gives its memory.
std::shared_ptr<char> FillPanels(Precision precision, cpu::Panels& panels) {
  const int64_t count = (panels.out + cpu::kPanelWidth - 1) / cpu::kPanelWidth;
  if (RecipeOf(precision)) {
    const auto weights =
        InPrecision(SeededTensors({1, panels.in, 1, 1, panels.out, 1, 1}, 0), precision);
    const EncodedRows rows = weights->Read({Part::kUp}, 0, panels.out);
    panels.packing = cpu::Packing::kIntegers;
    panels.encoding = rows.encoding;
    panels.panel_bytes = cpu::IntegerPanelBytes(rows.encoding, panels.in);
    std::shared_ptr<char> packed = cpu::AllocatePages(count * panels.panel_bytes);
    cpu::PackIntegers(rows, panels.in, /*gated=*/false, packed.get());
    return packed;
  }
  panels.packing = precision == Precision::kFp16   ? cpu::Packing::kFp16
                   : precision == Precision::kBf16 ? cpu::Packing::kBf16Pairs
                   : precision == Precision::kInt8 ? cpu::Packing::kInt8
                                                   : cpu::Packing::kFp32;
  panels.panel_bytes = (panels.in + cpu::kGroupDepth - 1) / cpu::kGroupDepth *
                       cpu::kGroupBytes[static_cast<int>(panels.packing)];
  return RandomNumbers(count * panels.panel_bytes);
}

}  // namespace

RepeatedProduct PanelProduct(Precision precision, const ProductSize& size) {
  const std::shared_ptr<char> x = RandomNumbers(sizeof(float) * size.rows * size.in);
  const std::shared_ptr<char> result = cpu::AllocatePages(sizeof(float) * size.rows * size.out);
  cpu::Product product{.number = precision == Precision::kFp16   ? cpu::Number::kFp16
                                 : precision == Precision::kBf16 ? cpu::Number::kBf16
                                                                 : cpu::Number::kFp32,
                       .x = x.get(),
                       .weights = {.in = size.in, .out = size.out},
                       .result = result.get(),
                       .result_stride = size.out,
                       .rows = size.rows};
  const std::shared_ptr<char> weights = FillPanels(precision, product.weights);
  product.weights.data = weights.get();
  return [product, operands = std::array{x, weights, result}] { cpu::Multiply(product); };
}

RepeatedProduct OneDnnProduct(Precision precision, const ProductSize& size) {
  using Tag = dnnl::memory::format_tag;
  using enum dnnl::memory::data_type;
  const auto type = [&](auto of_bytes) {
    return precision == Precision::kInt8 ? of_bytes : cpu::OneDnnTypeOf(precision);
  };
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::primitive_attr exact;  // Whatever ONEDNN_DEFAULT_FPMATH_MODE says.
  exact.set_fpmath_mode(dnnl::fpmath_mode::strict);
  const dnnl::matmul::primitive_desc plan(engine, {{size.rows, size.in}, type(u8), Tag::ab},
                                          {{size.in, size.out}, type(s8), Tag::any},
                                          {{size.rows, size.out}, type(s32), Tag::ab}, exact);
  std::unordered_map<int, dnnl::memory> arguments;
  std::vector<std::shared_ptr<char>> operands;
  for (const auto& [argument, layout] : {std::pair(DNNL_ARG_SRC, plan.src_desc()),
                                         {DNNL_ARG_WEIGHTS, plan.weights_desc()},
                                         {DNNL_ARG_DST, plan.dst_desc()}}) {
    arguments[argument] = {layout, engine,
                           operands.emplace_back(RandomNumbers(layout.get_size())).get()};
  }
  return
      [product = dnnl::matmul(plan), stream = dnnl::stream(engine), arguments, operands]() mutable {
        product.execute(stream, arguments);
        stream.wait();
      };
}

}  // namespace ridgeline
