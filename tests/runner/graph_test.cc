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
#include "runner/sdk/pruning.h"
#include "runner/sdk/runner.h"
#include "runner/sdk/speculation.h"
#include "runner/torch/cpu/tuned_operators.h"
#include "runner/torch/sparse_matrices.h"
#include "runner/torch/torch_model.h"
#include "runner/torch/torch_trainer.h"
#include "tests/support/architectures.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/replaying_processor.h"
#include "tests/support/watched_operators.h"

namespace ridgeline {
namespace {

const Architecture kShape = TinyOf(kGpt2Family);

const std::vector<Work> kCases = {
    {Phase::kForward, 40, 3},      {Phase::kForward, 1, 1},         {Phase::kPrefill, 40, 3},
    {Phase::kPrefill, 5, 2},       {Phase::kDecode, 40, 3, 5},      {Phase::kDecode, 1, 1, 1},
    {Phase::kGenerate, 40, 3, 5},  {Phase::kGenerate, 16, 2, 1},    {Phase::kPrefill, 4, 2, 0, 9},
    {Phase::kPrefill, 1, 1, 0, 3}, {Phase::kPrefill, 35, 2, 0, 300}};

class GraphTest : public ::testing::TestWithParam<size_t> {
 protected:
  std::unique_ptr<Model> Load(std::unique_ptr<Operators> real,
                              std::function<void(const Launched&)> watch) {
    return NewTorchModel(*weights_,
                         std::make_unique<WatchedOperators>(std::move(real), std::move(watch)));
  }

  static std::vector<Token> Prompts(const Work& c) {
    return SyntheticPrompts(nullptr, kShape.vocab, c.batch_size, c.prompt_end());
  }

  std::string GateVerdict(Model& model, const Work& c, Precision precision = Precision::kFp32) {
    return ErrorFrom([&] {
      CheckLogitError(LogitError(model, reference_, c, Prompts(c), precision), precision);
    });
  }

  Architecture shape_ = TinyOfEachKind()[GetParam()];
  std::unique_ptr<TensorSource> weights_ = SeededTensors(shape_, 0);
  RightLogits reference_{*weights_};
};

INSTANTIATE_TEST_SUITE_P(EachKind, GraphTest, ::testing::Range<size_t>(0, TinyOfEachKind().size()));

const auto kFails = ::testing::HasSubstr("correctness gate failed");

TEST_P(GraphTest, DoesTheWorkThatTheCostModelCounts) {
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
      const RoutedExperts routed =
          shape_.experts > 0 ? CountExperts(*model, shape_, c, Prompts(c)) : RoutedExperts();
      Trial trial(*model, c, Prompts(c));
      counted.clear();
      std::vector<Span> spans;
      trial.TraceInto(&spans);
      trial.Run();
      Totals modelled;
      for (const OperatorCost& op : CostOf(shape_, precision, c, routed).operators) {
        const double launches = op.launches * StepsPerRun(c);
        add(modelled, op.op, launches, launches * op.flops, launches * op.bytes);
      }
      EXPECT_EQ(counted.size(), modelled.size());
      for (const auto& [op, totals] : modelled) {
        EXPECT_THAT(counted[op], ::testing::Pointwise(::testing::DoubleNear(1e-6), totals))
            << Name(op) << " in " << Name(c.phase) << " " << c.sequence_length;
        EXPECT_EQ(std::ranges::count(spans, op, &Span::op), totals[0]);
      }
    }
  }
}

TEST_P(GraphTest, PrefillsALongDecodeInTheSamePartsThatItsMemoryIsCountedIn) {
  const Work decode{Phase::kDecode, 2 * kMostQueriesAtOnce + 1, 1, 2};
  int64_t most_rows = 0;
  const auto model = Load(TunedCpuOperators(Precision::kFp32), [&](const Launched& call) {
    if (call.op == Operator::kQkv) most_rows = std::max(most_rows, call.result.size(0));
  });
  const std::vector<float> in_parts = AllLogits(*model, decode, Prompts(decode));
  EXPECT_EQ(most_rows, PromptPositionsAtOnce(decode));

  const Work generate{Phase::kGenerate, decode.sequence_length, 1, 3};
  LogitDistance distance;
  distance.Add(in_parts, AllLogits(*model, generate, Prompts(decode)));
  EXPECT_EQ(most_rows, generate.sequence_length) << "a prefill that is timed stays whole";
  EXPECT_LT(distance.relative(), 1e-5);
}

TEST_P(GraphTest, BothKernelsPassTheGate) {
  for (const auto& model : {NewTorchModel(*weights_, TunedCpuOperators(Precision::kFp32)),
                            NewTorchModel(*weights_, PlainOperators(at::kFloat))}) {
    for (const Work& c : kCases) EXPECT_LT(LogitError(*model, reference_, c, Prompts(c)), 1e-5);
  }
}

TEST_P(GraphTest, EachNarrowPrecisionPassesItsOwnGateAndNotFp32s) {
  for (const Precision precision : cpu::Precisions()) {
    if (precision == Precision::kFp32 || RecipeOf(precision)) continue;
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

TEST_P(GraphTest, ATimedRunOfTunedKernelsAllocatesNoTensor) {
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
    for (const Precision precision : cpu::Precisions()) {
      EXPECT_EQ(bytes_in_run(TunedCpuOperators(precision), c), 0)
          << Name(precision) << " " << Name(c.phase);
    }
  }
}

TEST_P(GraphTest, TheGpusKernelsPassTheGateAndRecordOnlyBeforeTheFirstRun) {
  ReplayingProcessor processor;
  const auto eager = NewTorchModel(*weights_, PlainOperators(at::kFloat));
  const auto model = NewTorchModel(*weights_, FusedOperators(at::kFloat), {&processor, true});
  for (const Work& c : kCases) {
    EXPECT_LT(LogitError(*model, reference_, c, Prompts(c)), 1e-5);
    ReplayingProcessor::recordings = 0;
    Trial trial(*model, c, Prompts(c));
    const bool waits_for_router = shape_.experts > 0 && c.batch_size * c.sequence_length > 3;
    EXPECT_TRUE(std::exchange(ReplayingProcessor::recordings, 0) > 0 || waits_for_router);
    trial.Run();
    EXPECT_EQ(ReplayingProcessor::recordings, 0);
    Trial expected(*eager, c, Prompts(c));
    expected.Run();
    EXPECT_EQ(trial.generated(), expected.generated());
  }
  const auto half = NewTorchModel(*weights_, FusedOperators(at::kHalf));
  EXPECT_THAT(GateVerdict(*half, kCases[4], Precision::kFp16), ::testing::Not(kFails));
}

TEST_P(GraphTest, ADraftChangesNoToken) {
  ReplayingProcessor processor;
  const auto pruned = Pruned(SeededTensors(shape_, 0), "20%");
  const auto draft = NewTorchModel(*pruned, FusedOperators(at::kFloat), {&processor, true});
  for (const auto& target :
       {NewTorchModel(*weights_, TunedCpuOperators(Precision::kFp32)),
        NewTorchModel(*weights_, FusedOperators(at::kFloat), {&processor, true})}) {
    for (const Work& c : {Work{Phase::kGenerate, 5, 1, 30},
                          {Phase::kGenerate, 3, 2, 9},
                          {Phase::kGenerate, 1, 1, 1}}) {
      Trial plain(*target, c, Prompts(c));
      plain.Run();
      for (Model* proposer : {draft.get(), target.get()}) {
        SpeculativeTrial trial(*target, *proposer, 3, c, Prompts(c));
        trial.Run();
        EXPECT_EQ(trial.generated(), plain.generated());
        Evidence evidence;
        trial.AddConditions(evidence);
        if (proposer == target.get() && c.new_tokens > 2) {
          EXPECT_EQ(evidence.conditions.at(kAcceptance), 1);
        }
      }
      std::vector<Token> wrong = plain.generated();
      EXPECT_NO_THROW(CheckAgainstPlainSteps(*target, c, Prompts(c), wrong, 1e-4));
      wrong.back() = (wrong.back() + 1) % kShape.vocab;
      EXPECT_THAT(ErrorFrom([&] { CheckAgainstPlainSteps(*target, c, Prompts(c), wrong, 1e-4); }),
                  kFails);
    }
  }
}

TEST_P(GraphTest, SparseProductsPassTheGateOfThePrunedWeightsAlone) {
  for (const auto& [sparsity, density] : {std::pair("75%", 0.25), {"2:4", 0.5}}) {
    const auto pruned = Pruned(SeededTensors(shape_, 0), sparsity);
    RightLogits right(*pruned);
    const auto model = NewTorchModel(*pruned, TunedCpuOperators(Precision::kFp32),
                                     {.packer = SparsePacker(sparsity, at::kFloat)});
    for (const Work& c : {kCases[0], kCases[4], kCases[5]})
      EXPECT_LT(LogitError(*model, right, c, Prompts(c)), 1e-5);
    EXPECT_THAT(GateVerdict(*model, kCases[0]), kFails);
    EXPECT_NEAR(model->Conditions().at("bytes_per_weight_qkv"), 8 * density + 4.0 / shape_.width,
                0.001);
  }
}

TEST_P(GraphTest, MixedPrecisionTrainsAsFp32Does) {
  const auto three_steps = [&](Precision precision) {
    const auto trainer =
        NewTorchTrainer(*weights_, {.precision = precision}, at::kCPU, HostProcessor());
    trainer->SetTokens(reference_.tokens(), 2);
    std::vector<protocol::Trained> steps;
    for (int tries = 0; tries < 20 && steps.size() < 3; ++tries) {
      trainer->Step();
      if (!trainer->LatestStep().skipped) steps.push_back(trainer->LatestStep());
    }
    return steps;
  };
  const std::vector<protocol::Trained> exact = three_steps(Precision::kFp32);
  EXPECT_LT(exact.at(2).loss, exact.at(0).loss);
  for (const Precision precision : {Precision::kBf16, Precision::kFp16}) {
    const protocol::Trained last = three_steps(precision).at(2);
    EXPECT_NE(last.loss, exact[2].loss);
    EXPECT_NEAR(last.loss / exact[2].loss, 1, 0.02);
    EXPECT_NEAR(last.gradient_norm / exact[2].gradient_norm, 1, 0.1) << "without the loss's scale";
  }
}

TEST_P(GraphTest, AnyKernelThatIsOnePercentWrongFailsTheGate) {
  for (const OperatorCost& wrong : CostOf(shape_, Precision::kFp32, kCases[0]).operators) {
    const auto model = Load(TunedCpuOperators(Precision::kFp32), [&](const Launched& call) {
      if (call.op == wrong.op) call.result.mul_(1.01);
    });
    for (const Work& c : {kCases[0], kCases[2], kCases[4], kCases[8]})
      EXPECT_THAT(GateVerdict(*model, c), kFails) << Name(wrong.op);
  }
}

TEST_P(GraphTest, AKernelThatIsWrongOnlyInTheCasesOwnShapeFailsTheGate) {
  const auto model = Load(TunedCpuOperators(Precision::kFp32), [](const Launched& call) {
    if (call.op == Operator::kQkv && call.result.size(0) == 120)
      call.result.narrow(0, 80, 40).zero_();
  });
  for (const Work& c : kCases) {
    EXPECT_EQ(::testing::Value(GateVerdict(*model, c), kFails), c.sequence_length == 40);
  }
}

TEST_P(GraphTest, NanOrALowerPrecisionFailsTheGate) {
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

std::string LateVerdict(const Architecture& shape, const Work& c, Precision precision,
                        const AfterAttention& spoil) {
  const auto load = [&](const TensorSource& weights) {
    return NewTorchModel(weights, std::make_unique<FaultyOperators>(precision, spoil));
  };
  return ErrorFrom([&] { CheckLatePositions(load, shape, c, precision); });
}

TEST_P(GraphTest, AKernelThatIsWrongAtOneLatePositionFailsTheGate) {
  for (const Precision precision : cpu::Precisions()) {
    // The other models differ only in their attention, which every precision shares.
    if (precision != Precision::kFp32 && shape_.family != "llama") continue;
    for (const auto& [c, at] : {std::pair(Work{Phase::kForward, 100, 3}, 17),
                                {{Phase::kForward, 700, 1}, 699},
                                {{Phase::kPrefill, 100, 3}, 64},
                                {{Phase::kPrefill, 20, 1, 0, 90}, 109},
                                {{Phase::kDecode, 100, 2, 20}, 119},
                                {{Phase::kGenerate, 8, 1, 30}, 32}}) {
      EXPECT_THAT(LateVerdict(shape_, c, precision, {}), ::testing::Not(kFails)) << Name(precision);
      EXPECT_THAT(LateVerdict(shape_, c, precision, LosesPosition(at)),
                  ::testing::AllOf(kFails, ::testing::HasSubstr(Concat("position ", at, " "))))
          << Name(precision);
    }
  }
}

TEST_P(GraphTest, AWrongArgmaxFailsTheGate) {
  const auto model =
      NewTorchModel(*weights_, std::make_unique<FaultyOperators>(Precision::kFp32, nullptr, true));
  for (const Work& c : kCases) {
    EXPECT_EQ(::testing::Value(GateVerdict(*model, c), ::testing::HasSubstr("its largest logit")),
              TraitsOf(c.phase).makes_tokens);
  }
}

TEST_P(GraphTest, EveryKernelIsRightPastOneBlockOfQueries) {
  const std::vector<std::function<std::unique_ptr<Operators>()>> kinds = {
      [] { return TunedCpuOperators(Precision::kFp32); },
      [] { return TunedCpuOperators(Precision::kFp32, CpuProducts::kOneDnn); },
      [] { return PlainOperators(at::kFloat); }, [] { return FusedOperators(at::kFloat); }};
  for (const auto& kind : kinds) {
    const auto load = [&](const TensorSource& weights) { return NewTorchModel(weights, kind()); };
    EXPECT_NO_THROW(CheckLatePositions(
        load, shape_, {Phase::kPrefill, kMostQueriesAtOnce + 9, 1, 0, 30}, Precision::kFp32));
    EXPECT_LT(LogitError(*load(*weights_), reference_, kCases[4], Prompts(kCases[4])), 1e-5);
  }
}

class FaultyEngine : public Engine {
 public:
  explicit FaultyEngine(AfterAttention spoil) : spoil_(std::move(spoil)) {}

  std::vector<Backend> Backends() override { return {}; }
  std::unique_ptr<Model> Load(const TensorSource& weights, const ridgeline::Setup& setup) override {
    return NewTorchModel(weights, std::make_unique<FaultyOperators>(setup.precision, spoil_));
  }

 private:
  AfterAttention spoil_;
};

// Measures a short case and a long one in a whole runner, whose events go to stderr.
[[noreturn]] void ServeTwoCases(const AfterAttention& spoil) {
  std::istringstream requests(protocol::Encode(protocol::Load{.model = {.shape = kShape}}) +
                              protocol::Encode(protocol::Prepare{
                                  .cases = {{Phase::kForward, 16, 1}, {Phase::kForward, 40, 1}},
                                  .sampling = {.warmup = 0}}) +
                              protocol::Encode(protocol::Turn{.index = 0, .runs = 1}) +
                              protocol::Encode(protocol::Turn{.index = 1, .runs = 1}));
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
