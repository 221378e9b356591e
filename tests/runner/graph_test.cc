#include <c10/core/CPUAllocator.h>
#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "measure/protocol.h"
#include "measure/work_cost.h"
#include "model/text/prompts.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/late_gate.h"
#include "runner/sdk/phases.h"
#include "runner/sdk/runner.h"
#include "runner/torch/cpu/tuned_operators.h"
#include "runner/torch/torch_model.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace ridgeline {
namespace {

// Heads were pruned, so that no two sizes are alike.
constexpr Architecture kShape{3, 40, 2, 12, 56, 101, 128};

const std::vector<Work> kCases = {{Phase::kForward, 40, 3},     {Phase::kForward, 1, 1},
                                  {Phase::kPrefill, 40, 3},     {Phase::kPrefill, 5, 2},
                                  {Phase::kDecode, 40, 3, 5},   {Phase::kDecode, 1, 1, 1},
                                  {Phase::kGenerate, 40, 3, 5}, {Phase::kGenerate, 16, 2, 1}};

// One call of a real kernel, with the work that its tensors show.
struct Launched {
  Operator op;
  at::Tensor result;
  double flops = 0;
  double numbers = 0;
};

// The real kernels, with a look at each call afterwards, which may change its result.
class WatchedOperators : public Operators {
 public:
  WatchedOperators(std::unique_ptr<Operators> real, std::function<void(const Launched&)> watch)
      : real_(std::move(real)), watch_(std::move(watch)) {}

  bool UsesWorkspace() const override { return real_->UsesWorkspace(); }
  at::Tensor Allocate(at::IntArrayRef sizes) override { return real_->Allocate(sizes); }
  Linear PrepareLinear(const at::Tensor& weight, const at::Tensor& bias) override {
    return real_->PrepareLinear(weight, bias);
  }
  Norm PrepareNorm(const at::Tensor& weight, const at::Tensor& bias, double epsilon) override {
    return real_->PrepareNorm(weight, bias, epsilon);
  }

  at::Tensor Embed(const at::Tensor& tokens, const at::Tensor& table, const at::Tensor& positions,
                   at::Tensor into) override {
    return Seen(Operator::kEmbed, real_->Embed(tokens, table, positions, into), 0,
                tokens.numel() * table.size(1) + positions.numel());
  }

  at::Tensor Normalize(const at::Tensor& x, const Norm& norm, at::Tensor into) override {
    return Seen(Operator::kNorm, real_->Normalize(x, norm, into), 0,
                x.numel() + norm.weight.numel() + norm.bias.numel());
  }

  at::Tensor Multiply(const at::Tensor& x, const Linear& linear, Epilogue epilogue,
                      at::Tensor into) override {
    const bool adds = epilogue == Epilogue::kAddResidual;
    const Operator op = !linear.bias.defined()          ? Operator::kHead
                        : epilogue == Epilogue::kGelu   ? Operator::kMlpUp
                        : !adds                         ? Operator::kQkv
                        : x.size(1) == kShape.mlp_width ? Operator::kMlpDown
                                                        : Operator::kAttentionOutput;
    const at::Tensor result = real_->Multiply(x, linear, epilogue, into);
    return Seen(op, result, 2 * x.size(1) * result.numel(),
                x.numel() + x.size(1) * result.size(1) + (adds ? into.numel() : 0) +
                    (linear.bias.defined() ? linear.bias.numel() : 0));
  }

  at::Tensor Attend(const at::Tensor& qkv, const Architecture& shape, const Positions& positions,
                    const LayerCache& cache, at::Tensor into) override {
    int64_t flops = 0;
    for (int64_t at = positions.start; at < positions.start + positions.count; ++at) {
      flops += positions.batch * (at + 1) * 4 * (qkv.size(1) / 3);
    }
    const int64_t touched = cache.keys.defined()
                                ? cache.keys.narrow(2, 0, positions.start + positions.count).numel()
                                : 0;
    return Seen(Operator::kAttention, real_->Attend(qkv, shape, positions, cache, into), flops,
                qkv.numel() + 2 * touched);
  }

  at::Tensor Argmax(const at::Tensor& logits, at::Tensor tokens) override {
    watch_({Operator::kArgmax, logits, 0, static_cast<double>(logits.numel())});
    return real_->Argmax(logits, tokens);
  }

 private:
  at::Tensor Seen(Operator op, const at::Tensor& result, int64_t flops, int64_t read) {
    watch_({op, result, static_cast<double>(flops), static_cast<double>(read + result.numel())});
    return result;
  }

  std::unique_ptr<Operators> real_;
  std::function<void(const Launched&)> watch_;
};

class GraphTest : public ::testing::Test {
 protected:
  std::unique_ptr<Model> Load(std::unique_ptr<Operators> real,
                              std::function<void(const Launched&)> watch) {
    return NewTorchModel(*weights_,
                         std::make_unique<WatchedOperators>(std::move(real), std::move(watch)));
  }

  static std::vector<Token> Prompts(const Work& c) {
    return SyntheticPrompts(nullptr, kShape.vocab, c.batch_size, c.sequence_length);
  }

  std::string GateVerdict(Model& model, const Work& c, Precision precision = Precision::kFp32) {
    return ErrorFrom(
        [&] { CheckLogitError(LogitError(model, reference_, c, Prompts(c)), precision); });
  }

  std::unique_ptr<Weights> weights_ = RandomWeights(kShape, 0);
  Reference reference_ = ObtainReference(*weights_, nullptr, "", "");
};

const auto kFails = ::testing::HasSubstr("correctness gate failed");

TEST_F(GraphTest, DoesTheWorkThatTheCostModelCounts) {
  using Totals = std::map<Operator, std::array<double, 3>>;
  const auto add = [](Totals& totals, Operator op, double launches, double flops, double bytes) {
    totals[op] = {totals[op][0] + launches, totals[op][1] + flops, totals[op][2] + bytes};
  };
  for (const Precision precision : {Precision::kFp32, Precision::kBf16}) {
    Totals counted;
    const auto model =
        Load(PlainOperators(precision == Precision::kFp32 ? at::kFloat : at::kBFloat16),
             [&](const Launched& call) {
               add(counted, call.op, 1, call.flops, call.numbers * call.result.element_size());
             });
    for (const Work& c : kCases) {
      Trial trial(*model, c, Prompts(c));
      counted.clear();
      std::vector<Span> spans;
      trial.TraceInto(&spans);
      trial.Run();
      Totals modelled;
      for (const OperatorCost& op : CostOf(kShape, precision, c).operators) {
        const double launches = op.launches * StepsPerRun(c);
        add(modelled, op.op, launches, launches * op.flops, launches * op.bytes);
      }
      EXPECT_EQ(counted, modelled) << Name(c.phase) << " " << c.sequence_length;
      for (const auto& [op, totals] : modelled)
        EXPECT_EQ(std::ranges::count(spans, op, &Span::op), totals[0]);
    }
  }
}

TEST_F(GraphTest, BothKernelsPassTheGate) {
  for (const auto& model : {NewTorchModel(*weights_, TunedCpuOperators(Precision::kFp32)),
                            NewTorchModel(*weights_, PlainOperators(at::kFloat))}) {
    for (const Work& c : kCases) EXPECT_LT(LogitError(*model, reference_, c, Prompts(c)), 1e-5);
  }
}

TEST_F(GraphTest, EachNarrowPrecisionPassesItsOwnGateAndNotFp32s) {
  for (const Precision precision : TunedCpuPrecisions()) {
    if (precision == Precision::kFp32) continue;
    const auto model = NewTorchModel(*weights_, TunedCpuOperators(precision));
    for (const Work& c : kCases) {
      EXPECT_THAT(GateVerdict(*model, c, precision), ::testing::Not(kFails)) << Name(precision);
      EXPECT_THAT(GateVerdict(*model, c), kFails) << Name(precision);
    }
  }
}

// Takes the place of libtorch's allocator.
class CountingAllocator : public c10::Allocator {
 public:
  CountingAllocator() { c10::SetCPUAllocator(this); }

  c10::DataPtr allocate(size_t bytes) override {
    total_bytes += bytes;
    return real_->allocate(bytes);
  }
  c10::DeleterFnPtr raw_deleter() const override { return real_->raw_deleter(); }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    real_->copy_data(to, from, bytes);
  }

  size_t total_bytes = 0;

 private:
  c10::Allocator* real_ = c10::GetCPUAllocator();
};

TEST_F(GraphTest, ATimedRunOfTunedKernelsAllocatesNoTensor) {
  static auto* const allocator = new CountingAllocator;  // Tensors keep a pointer to it.
  const auto bytes_in_run = [&](std::unique_ptr<Operators> operators, const Work& c) {
    const auto model = NewTorchModel(*weights_, std::move(operators));
    Trial trial(*model, c, Prompts(c));
    allocator->total_bytes = 0;
    trial.Run();
    return allocator->total_bytes;
  };
  for (const Work& c : kCases) {
    EXPECT_GT(bytes_in_run(PlainOperators(at::kFloat), c), 0);
    for (const Precision precision : TunedCpuPrecisions()) {
      EXPECT_EQ(bytes_in_run(TunedCpuOperators(precision), c), 0)
          << Name(precision) << " " << Name(c.phase);
    }
  }
}

// Stands in for a GPU's graphs, and like them never looks at the batch again.
class ReplayingProcessor : public Processor, public Recorder {
 public:
  std::unique_ptr<Tracer> NewTracer(std::vector<Span>& spans) override {
    return HostProcessor().NewTracer(spans);
  }
  std::unique_ptr<Recorder> NewRecorder() override {
    return std::make_unique<ReplayingProcessor>();
  }
  std::function<void()> Record(const std::function<void()>& work) override {
    ++recordings;
    return work;
  }

  static inline int recordings = 0;
};

TEST_F(GraphTest, TheGpusKernelsPassTheGateAndRecordOnlyBeforeTheFirstRun) {
  ReplayingProcessor processor;
  const auto eager = NewTorchModel(*weights_, PlainOperators(at::kFloat));
  const auto model = NewTorchModel(*weights_, FusedOperators(at::kFloat, /*fuse_gelu=*/false),
                                   processor, Launching::kReplayed);
  for (const Work& c : kCases) {
    EXPECT_LT(LogitError(*model, reference_, c, Prompts(c)), 1e-5);
    ReplayingProcessor::recordings = 0;
    Trial trial(*model, c, Prompts(c));
    EXPECT_GT(std::exchange(ReplayingProcessor::recordings, 0), 0);
    trial.Run();
    EXPECT_EQ(ReplayingProcessor::recordings, 0);
    Trial expected(*eager, c, Prompts(c));
    expected.Run();
    EXPECT_EQ(trial.generated(), expected.generated());
  }
  const auto half = NewTorchModel(*weights_, FusedOperators(at::kHalf, /*fuse_gelu=*/false));
  EXPECT_THAT(GateVerdict(*half, kCases[4], Precision::kFp16), ::testing::Not(kFails));
}

TEST_F(GraphTest, AnyKernelThatIsOnePercentWrongFailsTheGate) {
  for (int index = 0; index < static_cast<int>(Operator::kArgmax); ++index) {
    const auto model = Load(TunedCpuOperators(Precision::kFp32), [index](const Launched& call) {
      if (call.op == static_cast<Operator>(index)) call.result.mul_(1.01);
    });
    for (const Work& c : kCases)
      EXPECT_THAT(GateVerdict(*model, c), kFails) << kOperatorNames[index];
  }
}

TEST_F(GraphTest, AKernelThatIsWrongOnlyInTheCasesOwnShapeFailsTheGate) {
  const auto model = Load(TunedCpuOperators(Precision::kFp32), [](const Launched& call) {
    if (call.op == Operator::kMlpUp && call.result.size(0) == 120)
      call.result.narrow(0, 80, 40).zero_();
  });
  for (const Work& c : kCases) {
    EXPECT_EQ(::testing::Value(GateVerdict(*model, c), kFails), c.sequence_length == 40);
  }
}

TEST_F(GraphTest, NanOrALowerPrecisionFailsTheGate) {
  const auto broken = Load(PlainOperators(at::kFloat), [](const Launched& call) {
    if (call.op == Operator::kHead) call.result[0][7] = std::nan("");
  });
  EXPECT_THAT(GateVerdict(*broken, kCases[0]), ::testing::HasSubstr("not finite"));
  const auto rounded = NewTorchModel(*weights_, PlainOperators(at::kBFloat16));
  EXPECT_THAT(GateVerdict(*rounded, kCases[0]), kFails);
  EXPECT_THAT(GateVerdict(*rounded, kCases[0], Precision::kBf16), ::testing::Not(kFails));
}

using AfterAttention = std::function<void(const Positions&, const at::Tensor& result)>;

// The tuned kernels with a planted fault.
class FaultyOperators : public WatchedOperators {
 public:
  FaultyOperators(Precision precision, AfterAttention spoil, bool wrong_argmax = false)
      : WatchedOperators(TunedCpuOperators(precision), [](const Launched&) {}),
        spoil_(std::move(spoil)),
        wrong_argmax_(wrong_argmax) {}

  at::Tensor Attend(const at::Tensor& qkv, const Architecture& shape, const Positions& positions,
                    const LayerCache& cache, at::Tensor into) override {
    at::Tensor result = WatchedOperators::Attend(qkv, shape, positions, cache, into);
    if (spoil_) spoil_(positions, result);
    return result;
  }
  at::Tensor Argmax(const at::Tensor& logits, at::Tensor tokens) override {
    at::Tensor chosen = WatchedOperators::Argmax(logits, tokens);
    if (wrong_argmax_) chosen[-1].add_(1).remainder_(logits.size(1));
    return chosen;
  }

 private:
  AfterAttention spoil_;
  bool wrong_argmax_;
};

// Attention gives nothing at one position of the last row.
AfterAttention LosesPosition(int64_t at) {
  return [at](const Positions& positions, const at::Tensor& result) {
    if (at >= positions.start && at < positions.start + positions.count)
      result[(positions.batch - 1) * positions.count + at - positions.start].zero_();
  };
}

std::string LateVerdict(const Work& c, Precision precision, const AfterAttention& spoil) {
  const auto load = [&](const Weights& weights) {
    return NewTorchModel(weights, std::make_unique<FaultyOperators>(precision, spoil));
  };
  return ErrorFrom([&] { CheckLatePositions(load, kShape, c, precision); });
}

TEST_F(GraphTest, AKernelThatIsWrongAtOneLatePositionFailsTheGate) {
  for (const Precision precision : TunedCpuPrecisions()) {
    for (const auto& [c, at] : {std::pair(Work{Phase::kForward, 100, 3}, 17),
                                {{Phase::kForward, 700, 1}, 699},
                                {{Phase::kPrefill, 100, 3}, 64},
                                {{Phase::kDecode, 100, 2, 20}, 119},
                                {{Phase::kGenerate, 8, 1, 30}, 32}}) {
      EXPECT_THAT(LateVerdict(c, precision, {}), ::testing::Not(kFails)) << Name(precision);
      EXPECT_THAT(LateVerdict(c, precision, LosesPosition(at)),
                  ::testing::AllOf(kFails, ::testing::HasSubstr(Concat("position ", at, " "))))
          << Name(precision);
    }
  }
}

TEST_F(GraphTest, AWrongArgmaxFailsTheGate) {
  const auto model =
      NewTorchModel(*weights_, std::make_unique<FaultyOperators>(Precision::kFp32, nullptr, true));
  for (const Work& c : kCases) {
    EXPECT_EQ(::testing::Value(GateVerdict(*model, c), ::testing::HasSubstr("its largest logit")),
              ProducesTokens(c.phase));
  }
}

class FaultyEngine : public Engine {
 public:
  explicit FaultyEngine(AfterAttention spoil) : spoil_(std::move(spoil)) {}

  std::vector<Backend> Backends() override { return {}; }
  std::unique_ptr<Model> Load(const Weights& weights, const ridgeline::Setup& setup) override {
    return NewTorchModel(weights, std::make_unique<FaultyOperators>(setup.precision, spoil_));
  }
  std::vector<Probe> Probes(const ridgeline::Setup&, std::span<const MemoryLevel>) override {
    return {};
  }

 private:
  AfterAttention spoil_;
};

// Measures a short case and a long one in a whole runner, whose events go to stderr.
[[noreturn]] void ServeTwoCases(const AfterAttention& spoil) {
  std::istringstream requests(
      protocol::Encode(protocol::Load{.model = {.shape = kShape}}) +
      protocol::Encode(protocol::Measure{{{Phase::kForward, 16, 1}, {Phase::kForward, 40, 1}},
                                         {.warmup = 0, .runs = 1}}));
  std::cin.rdbuf(requests.rdbuf());
  dup2(STDERR_FILENO, STDOUT_FILENO);
  FaultyEngine engine(spoil);
  std::_Exit(RunnerMain(engine));
}

TEST(WholeRunnerTest, TimesNoCaseThatIsWrongAtALatePosition) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(ServeTwoCases(LosesPosition(30)), ::testing::ExitedWithCode(0),
              ::testing::AllOf(::testing::HasSubstr("error at position 30"),
                               ::testing::HasSubstr("latency_s")));
}

TEST(WholeRunnerTest, ExitsOnceItsEngineIsLost) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto lose_device = [](const Positions& positions, const at::Tensor&) {
    TORCH_CHECK(positions.count < 40, "CUDA error: an illegal memory access was encountered");
  };
  EXPECT_EXIT(ServeTwoCases(lose_device), ::testing::ExitedWithCode(1), "engine_lost");
}

}  // namespace
}  // namespace ridgeline
