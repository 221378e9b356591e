#include "runner/cpu/integer_products.h"

#include <omp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "runner/cpu/processor.h"
#include "runner/cpu/shared_runs.h"
#include "runner/cpu/team.h"

namespace ridgeline::cpu {

// Each is simd_integer.cc, compiled for that.
// clang-format off
namespace avx2 { extern const IntegerKernels kIntegerKernels; }
namespace avx512 { extern const IntegerKernels kIntegerKernels; }
namespace vnni { extern const IntegerKernels kIntegerKernels; }
namespace amx { extern const IntegerKernels kIntegerKernels; }
// clang-format on

namespace {

// Linux lets a process use the tile registers only once it has asked.
bool MayUseTiles() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

// Rows of one product that go through each of its panels together.
struct RowBlock {
  Product product;
  int64_t first_row;
  int64_t rows;
  int64_t group_bytes;  // Of one row, rounded.
  // Each counts all blocks before it.
  int64_t rows_before;
  int64_t bytes_before;
  int64_t tasks_before;
};

const RowBlock& BlockOf(std::span<const RowBlock> blocks, int64_t index,
                        int64_t RowBlock::* before) {
  return *std::prev(std::ranges::upper_bound(blocks, index, {}, before));
}

// Asks for what another core has just written all at once, and not line after line.
void FetchStartOf(std::span<const std::byte> bytes) {
  for (size_t at = 0; at < std::min<size_t>(bytes.size(), 4096); at += 64)
    __builtin_prefetch(&bytes[at]);
}

class RowBlocks {
 public:
  void Add(const Product& product, int64_t first_row, int64_t rows, int64_t group_bytes) {
    blocks_.push_back({product, first_row, rows, group_bytes, rows_, bytes_, tasks_});
    rows_ += rows;
    bytes_ += rows * product.weights.in / kGroupDepth * group_bytes;
    tasks_ += (product.weights.out + kPanelWidth - 1) / kPanelWidth;
  }

  int64_t rows() const { return rows_; }

  // Leaves it empty.
  void Multiply(const IntegerKernels& kernels) {
    if (blocks_.empty()) return;
    if (std::ssize(rounded_) < bytes_) rounded_.resize(bytes_);
    const Panels& first = blocks_.front().product.weights;
    // A few rows take less time than the barrier that would follow them.
    const int64_t shared_rows = rows_ > 1 && rows_ * first.in > 1 << 14 ? rows_ : 0;
    for (int64_t row = shared_rows; row < rows_; ++row) Round(row, kernels);
    NoteWeights(first);
    runs_.Deal(tasks_);
    OnEachThread(
        [this, &kernels, shared_rows, blocks = std::span(blocks_),
         rounded = std::span(rounded_).first(bytes_)] {
          if (shared_rows > 0) {
#pragma omp for schedule(static)
            for (int64_t row = 0; row < shared_rows; ++row) Round(row, kernels);
          }
          FetchStartOf(std::as_bytes(blocks));
          FetchStartOf(std::as_bytes(rounded));
          runs_.Work([&](int64_t task) {
            const RowBlock& block = BlockOf(blocks, task, &RowBlock::tasks_before);
            kernels.multiply_panel(block.product, &rounded[block.bytes_before],
                                   task - block.tasks_before, block.first_row, block.rows);
          });
        },
        rows_ * first.in * first.out >= 1 << 16);
    blocks_.clear();
    rows_ = bytes_ = tasks_ = 0;
  }

 private:
  void Round(int64_t index, const IntegerKernels& kernels) {
    const RowBlock& block = BlockOf(blocks_, index, &RowBlock::rows_before);
    const Panels& weights = block.product.weights;
    const int64_t row = index - block.rows_before;
    kernels.round_row(
        weights.encoding,
        static_cast<const float*>(block.product.x) + (block.first_row + row) * weights.in,
        weights.in, &rounded_[block.bytes_before + row * block.group_bytes],
        block.rows * block.group_bytes);
  }

  SharedRuns runs_;
  std::vector<RowBlock> blocks_;
  std::vector<char> rounded_;
  int64_t rows_ = 0;
  int64_t bytes_ = 0;
  int64_t tasks_ = 0;
};

}  // namespace

const IntegerKernels& FastestIntegerKernels() {
  using enum dnnl::cpu_isa;
  static const IntegerKernels& kernels = WidestVectors() != Vectors::kAvx512 ? avx2::kIntegerKernels
                                         : OneDnnHas(avx512_core_amx) && MayUseTiles()
                                             ? amx::kIntegerKernels
                                         : OneDnnHas(avx512_core_vnni) ? vnni::kIntegerKernels
                                                                       : avx512::kIntegerKernels;
  return kernels;
}

void MultiplyIntegers(std::span<const Product> products, const IntegerKernels& kernels) {
  constexpr int64_t kRowsAtOnce = 256;  // Rounded, they are still cached when they are used.
  static RowBlocks pending;
  for (const Product& product : products) {
    const int64_t blocks = (product.rows + kMaxIntegerRows - 1) / kMaxIntegerRows;
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t first = product.rows * block / blocks;
      pending.Add(product, first, product.rows * (block + 1) / blocks - first,
                  kernels.rounded_bytes(product.weights.encoding));
      if (pending.rows() >= kRowsAtOnce) pending.Multiply(kernels);
    }
  }
  pending.Multiply(kernels);
}

}  // namespace ridgeline::cpu
