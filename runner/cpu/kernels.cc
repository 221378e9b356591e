#include "runner/cpu/kernels.h"

#include <omp.h>

#include <vector>

#include "runner/cpu/integer_products.h"
#include "runner/cpu/processor.h"
#include "runner/cpu/shared_runs.h"
#include "runner/cpu/simd_kernels.h"
#include "runner/cpu/team.h"

namespace ridgeline::cpu {
namespace {

const SimdKernels& Simd() {
  static const SimdKernels& kernels = WidestVectors() == Vectors::kAvx512 ? avx512::kKernels
                                      : WidestVectors() == Vectors::kAvx2 ? avx2::kKernels
                                                                          : baseline::kKernels;
  return kernels;
}

int64_t Padded(int64_t size) { return (size / kMaxQueryBlock + 2) * kMaxQueryBlock; }

// Whether under a tenth of the threads' time is idle.
bool SharesOutEvenly(int64_t tasks) {
  const int64_t threads = omp_get_max_threads();
  return 10 * tasks >= 9 * threads * ((tasks + threads - 1) / threads);
}

// Below this many multiply-adds, waking the other threads costs more than they save.
constexpr int64_t kLeastSharedWork = 1 << 16;

// As few as fit, unless more would keep a tenth of the threads from standing idle. Each block reads
// the weights again, so none is made small.
int64_t RowBlocks(int64_t rows, int64_t panels) {
  constexpr int64_t kLeastRows = 12;

  int64_t blocks = (rows + kMaxRowBlock - 1) / kMaxRowBlock;
  while (!SharesOutEvenly(blocks * panels) && rows / (blocks + 1) >= kLeastRows) ++blocks;
  return blocks;
}

int64_t PanelsOf(const Product& product) {
  return (product.weights.out + kPanelWidth - 1) / kPanelWidth;
}

void MultiplyPart(const Product& product, int64_t blocks, int64_t task) {
  const int64_t block = task / PanelsOf(product);
  const int64_t first = product.rows * block / blocks;
  Simd().multiply_panel(product, task % PanelsOf(product), first,
                        product.rows * (block + 1) / blocks - first);
}

// As many as end soonest. Heads that share keys read them once, which costs about two heads' work.
int64_t HeadsInATask(const Attention& attention) {
  const int64_t sharing = attention.heads / attention.kv_heads;
  const int64_t threads = omp_get_max_threads();
  const auto cost_of = [&](int64_t heads) {
    return (attention.batch * attention.heads / heads + threads - 1) / threads * (heads + 2);
  };
  int64_t best = 1;
  for (int64_t heads = 2; attention.count == 1 && heads <= std::min(sharing, kMaxHeadBlock);
       ++heads) {
    if (sharing % heads == 0 && cost_of(heads) <= cost_of(best)) best = heads;
  }
  return best;
}

template <typename Arguments>
void ForEachRow(const Arguments& arguments, int64_t width,
                void (*kernel)(const Arguments&, int64_t)) {
  if (8 * arguments.rows * width < kLeastSharedWork) {
    for (int64_t row = 0; row < arguments.rows; ++row) kernel(arguments, row);
    return;
  }
  OnEachThread([&] {
#pragma omp for schedule(static) nowait
    for (int64_t row = 0; row < arguments.rows; ++row) kernel(arguments, row);
  });
}

// Grows when a larger case comes along, which is before that case's timed runs.
float* Scratch(size_t floats) {
  constexpr size_t kCacheLine = 64;
  static std::vector<float> storage;
  if (storage.size() < floats + kCacheLine) storage.assign(floats + kCacheLine, 0);
  void* start = storage.data();
  size_t bytes = storage.size() * sizeof(float);
  return static_cast<float*>(std::align(kCacheLine, floats * sizeof(float), start, bytes));
}

}  // namespace

bool HasAvx2() { return &Simd() != &baseline::kKernels; }

void Attend(const Attention& attention) {
  const SimdKernels& simd = Simd();
  const int64_t positions = Padded(std::max(attention.count, attention.capacity));
  const int64_t width = Padded(attention.head_width);
  const int64_t per_thread =
      (attention.count > 1 ? 2 * positions * width : 0) + kMaxQueryBlock * (positions + 2 * width);
  float* const scratch = Scratch(per_thread * omp_get_max_threads());
  const int64_t together = HeadsInATask(attention);
  // A task that alone reads its keys needs no barrier after it has appended to them.
  const bool owns_keys = together == attention.heads / attention.kv_heads;
  OnEachThread([=, &simd] {
    if (attention.keys != nullptr && !owns_keys) {
#pragma omp for schedule(static)
      for (int64_t head = 0; head < attention.batch * attention.kv_heads; ++head)
        simd.append_to_cache(attention, head);
    }
#pragma omp for schedule(static) nowait
    for (int64_t head = 0; head < attention.batch * attention.heads; head += together) {
      if (attention.keys != nullptr && owns_keys) simd.append_to_cache(attention, head / together);
      simd.attend_head(attention, head / attention.heads, head % attention.heads, together,
                       scratch + per_thread * omp_get_thread_num());
    }
  });
}

void Rotate(const Rotation& rotation) {
  ForEachRow(rotation, rotation.heads * rotation.head_width, Simd().rotate_row);
}
void Gate(const Gating& gating) { ForEachRow(gating, gating.width, Simd().gate_row); }
void Mix(const Mixing& mixing) { ForEachRow(mixing, mixing.width, Simd().mix_row); }

void Multiply(const Product& product) {
  const Panels& weights = product.weights;
  if (weights.packing == Packing::kIntegers) return MultiplyIntegers({&product, 1});
  const int64_t blocks = RowBlocks(product.rows, PanelsOf(product));
  static SharedRuns runs;
  runs.Deal(blocks * PanelsOf(product));
  NoteWeights(weights);
  OnEachThread([&] { runs.Work([&](int64_t task) { MultiplyPart(product, blocks, task); }); },
               product.rows * weights.in * weights.out >= kLeastSharedWork);
}

void MultiplyAll(std::span<const Product> products) {
  if (!products.empty() && products.front().weights.packing == Packing::kIntegers)
    return MultiplyIntegers(products);
  const auto blocks_of = [](const Product& product) {
    return (product.rows + kMaxRowBlock - 1) / kMaxRowBlock;
  };
  static std::vector<int64_t> starts;
  starts.assign(1, 0);
  for (const Product& product : products)
    starts.push_back(starts.back() + blocks_of(product) * PanelsOf(product));
  static SharedRuns runs;
  runs.Deal(starts.back());
  OnEachThread([&] {
    runs.Work([&](int64_t task) {
      const int64_t index = std::ranges::upper_bound(starts, task) - starts.begin() - 1;
      MultiplyPart(products[index], blocks_of(products[index]), task - starts[index]);
    });
  });
}

void Normalize(const Normalization& normalization) {
  ForEachRow(normalization, normalization.width, Simd().normalize_row);
}

void Read(const Reading& reading) {
  const SimdKernels& simd = Simd();
#pragma omp parallel
  {
    Reading share = reading;
    share.bytes /= omp_get_num_threads();
    share.buffer = static_cast<const char*>(reading.buffer) + share.bytes * omp_get_thread_num();
    simd.read(share);
  }
}

void Argmax(const Choice& choice) {
  const SimdKernels& simd = Simd();
#pragma omp parallel for schedule(static) if (choice.rows > 1)
  for (int64_t row = 0; row < choice.rows; ++row) choice.tokens[row] = simd.argmax_row(choice, row);
}

}  // namespace ridgeline::cpu
