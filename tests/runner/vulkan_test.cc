#include <gmock/gmock.h>

#include <cstdlib>
#include <iostream>

#include "model/text/prompts.h"
#include "runner/ggml/ggml_model.h"
#include "runner/ggml/program.h"
#include "runner/ggml/sequence_memory.h"
#include "runner/ggml/vulkan_multiplier.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/late_gate.h"
#include "runner/sdk/phases.h"
#include "runner/sdk/process_meter.h"
#include "runner/sdk/quantizer.h"
#include "runner/sdk/speculation.h"
#include "tests/support/architectures.h"
#include "tests/support/errors.h"

namespace ridgeline {
namespace {

const Architecture kShape{2, 40, 2, 12, 56, 701, 64};
const std::vector<Work> kCases = {{Phase::kForward, 20, 5},
                                  {Phase::kPrefill, 20, 5},
                                  {Phase::kDecode, 20, 5, 3},
                                  {Phase::kGenerate, 1, 1, 4}};

class VulkanTest : public ::testing::Test {
 protected:
  // ggml takes its settings once, so each test runs in a process of its own.
  void OnLavapipe(const VulkanDevice::Options& options, std::optional<int64_t> max_tensor_bytes,
                  const std::function<void(VulkanDevice&)>& test) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const auto run = [&] {
      VulkanPlace place = ListVulkan().places.at("software");
      place.max_tensor_bytes = max_tensor_bytes.value_or(place.max_tensor_bytes);
      VulkanDevice device(place, options);
      test(device);
      const ::testing::TestResult& result =
          *::testing::UnitTest::GetInstance()->current_test_info()->result();
      for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
      std::_Exit(HasFailure() ? 1 : 0);
    };
    EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
  }

  static std::vector<Token> Prompts(const Work& c) {
    return SyntheticPrompts(nullptr, kShape.vocab, c.batch_size, c.prompt_end());
  }

  double ErrorOf(Model& model, const Work& c) {
    return LogitError(model, reference_, c, Prompts(c));
  }

  std::unique_ptr<TensorSource> weights_ = SeededTensors(kShape, 0);
  RightLogits reference_{*weights_};
};

TEST_F(VulkanTest, GgmlsDefaultRoundingFailsTheFp32Gate) {
  OnLavapipe({.round_to_fp16 = true}, std::nullopt, [&](const VulkanDevice& device) {
    const auto model = NewGgmlModel(device, *weights_, Precision::kFp32, Kernels::kTuned);
    for (const Work& c : kCases) {
      const double error = ErrorOf(*model, c);
      EXPECT_LT(error, 1e-2) << "only rounding";
      EXPECT_THAT(ErrorFrom([&] { CheckLogitError(error, Precision::kFp32); }),
                  ::testing::HasSubstr("correctness gate failed"));
    }
  });
}

TEST_F(VulkanTest, SplitsWeightsAndBatchesThatPassTheDevicesLimit) {
  // So small that every matrix is cut, and a batch goes through in several groups.
  for (const int64_t limit : {6'000, 14'000}) {
    OnLavapipe({}, limit, [&](const VulkanDevice& device) {
      const auto model = NewGgmlModel(device, *weights_, Precision::kFp32, Kernels::kTuned);
      for (const Work& c : kCases) EXPECT_LT(ErrorOf(*model, c), 1e-5) << Name(c.phase);
    });
  }
}

TEST_F(VulkanTest, TracesEveryOperatorThatTheCostModelCounts) {
  OnLavapipe({.fuse = false}, std::nullopt, [&](const VulkanDevice& device) {
    const auto model = NewGgmlModel(device, *weights_, Precision::kFp32, Kernels::kPlain);
    const Work& c = kCases.back();
    EXPECT_LT(ErrorOf(*model, c), 1e-5);
    Trial trial(*model, c, Prompts(c));
    const std::vector<Token> untraced = trial.generated();
    std::vector<Span> spans;
    trial.TraceInto(&spans);
    const double start = ProcessMeter().Seconds();
    trial.Run();
    const double seconds = ProcessMeter().Seconds() - start;
    for (size_t i = 0; i + 1 < spans.size(); ++i) {
      EXPECT_GT(spans[i].seconds, 0);
      EXPECT_LE(spans[i].start_s + spans[i].seconds, spans[i + 1].start_s + 1e-6);
    }
    EXPECT_LT(spans.back().start_s - spans.front().start_s, seconds);
    EXPECT_EQ(trial.generated(), untraced);
    std::map<Operator, double> launches;
    for (const OperatorCost& op : CostOf(kShape, Precision::kFp32, c).operators) {
      launches[op.op] += op.launches;
    }
    for (const auto& [op, count] : launches)
      EXPECT_EQ(std::ranges::count(spans, op, &Span::op), count);
  });
}

TEST_F(VulkanTest, RunsInt8OnlyAtWidthsThatItsGroupsDivide) {
  OnLavapipe({.round_to_fp16 = true}, std::nullopt, [&](const VulkanDevice& device) {
    EXPECT_THAT(
        ErrorFrom([&] { NewGgmlModel(device, *weights_, Precision::kInt8, Kernels::kTuned); }),
        ::testing::HasSubstr("32"));
    weights_ = SeededTensors({2, 64, 2, 16, 96, 701, 64}, 0);
    RightLogits reference(*weights_);
    const auto model = NewGgmlModel(device, *weights_, Precision::kInt8, Kernels::kTuned);
    for (const Work& c : kCases)
      EXPECT_THAT(LogitError(*model, reference, c, Prompts(c)),
                  ::testing::AllOf(::testing::Gt(2e-3), ::testing::Lt(5e-2)));
  });
}

TEST(VulkanMultiplierTest, BothShadersFillTheirSliceWithAnyCountOfWarps) {
  const Operands operands = MatmulOperands();
  const auto multiplier = NewVulkanMultiplier(ListVulkan().places.at("software"), operands);
  for (const MatmulKernel kernel : {MatmulKernel::kNaive, MatmulKernel::kTiled}) {
    for (const int64_t warps : {1, 4, 32, 0}) {
      multiplier->Prepare({kernel, warps}, {64, 64});
      multiplier->Multiply();
      EXPECT_LT(ProductError(operands, {64, 64}, multiplier->Result()), 1e-5)
          << Name(kernel) << ", " << warps;
    }
  }
}

TEST_F(VulkanTest, RefusesAnOperatorThatTheDeviceCannotRun) {
  OnLavapipe({}, std::nullopt, [&](const VulkanDevice& device) {
    Program program(device, 4);
    const auto vector = [&] {
      return ggml_new_tensor_2d(program.context(), GGML_TYPE_F32, 1, 20'000);
    };
    EXPECT_THAT(ErrorFrom([&] {
                  program.Append(program.Product(vector(), vector()));
                  program.Finish();
                }),
                ::testing::HasSubstr("cannot run ggml's MUL_MAT"));
  });
}

TEST_F(VulkanTest, OutlivesALackOfScratchMemory) {
  setenv("GGML_VK_FORCE_MAX_BUFFER_SIZE", "1000000", 1);
  OnLavapipe({}, std::nullopt, [&](const VulkanDevice& device) {
    const auto model = NewGgmlModel(device, *weights_, Precision::kFp32, Kernels::kTuned);
    Program program(device, 4);
    // Sorting long rows takes scratch memory of twice their size.
    ggml_tensor* const rows = ggml_new_tensor_2d(program.context(), GGML_TYPE_F32, 2049, 55);
    program.Append(ggml_argsort(program.context(), rows, GGML_SORT_ORDER_ASC));
    program.Finish();
    EXPECT_THAT(ErrorFrom([&] { program.Run(); }), ::testing::HasSubstr("out of device memory"));
    EXPECT_LT(ErrorOf(*model, kCases[2]), 1e-5);
  });
  unsetenv("GGML_VK_FORCE_MAX_BUFFER_SIZE");
}

TEST(KeysToReadTest, AddsLessThan32OrAnEighth) {
  for (int64_t filled = 1; filled < 70'000; ++filled) {
    ASSERT_GE(KeysToRead(filled), std::max(filled, KeysToRead(filled - 1)));
    ASSERT_LT(KeysToRead(filled) - filled, std::max<int64_t>(32, filled / 8));
  }
}

TEST_F(VulkanTest, FlashAttentionIsRightInEachFamily) {
  OnLavapipe({}, std::nullopt, [&](const VulkanDevice& device) {
    const auto load = [&](const TensorSource& weights) {
      return NewGgmlModel(device, weights, Precision::kFp32, Kernels::kTuned);
    };
    for (Architecture shape : TinyOfEachKind()) {
      shape.head_width = 16;  // It takes multiples of 8.
      EXPECT_NO_THROW(
          CheckLatePositions(load, shape, {Phase::kDecode, 28, 2, 8}, Precision::kFp32));
    }
  });
}

TEST_F(VulkanTest, RotatesInOneKernelInEachFamily) {
  OnLavapipe({.round_to_fp16 = true}, std::nullopt, [&](const VulkanDevice& device) {
    for (const Architecture& shape : TinyOfEachKind()) {
      const auto weights = SeededTensors(shape, 0);
      RightLogits right(*weights);
      const auto model = NewGgmlModel(device, *weights, Precision::kFp16, Kernels::kTuned);
      EXPECT_LT(LogitError(*model, right, {Phase::kDecode, 12, 2, 4},
                           SyntheticPrompts(nullptr, shape.vocab, 2, 12), Precision::kFp16),
                0.01)
          << Describe(shape);
    }
  });
}

TEST_F(VulkanTest, ADraftChangesNoToken) {
  for (const int64_t limit : {6'000, 1 << 27}) {
    OnLavapipe({}, limit, [&](const VulkanDevice& device) {
      const auto target = NewGgmlModel(device, *weights_, Precision::kFp32, Kernels::kTuned);
      const auto draft =
          NewGgmlModel(device, *SeededTensors(kShape, 1), Precision::kFp32, Kernels::kTuned);
      const Work c{Phase::kGenerate, 25, 2, 12};
      Trial plain(*target, c, Prompts(c));
      for (Model* proposer : {draft.get(), target.get()})
        EXPECT_EQ(SpeculativeTrial(*target, *proposer, 3, c, Prompts(c)).generated(),
                  plain.generated());
    });
  }
}

TEST_F(VulkanTest, CutsAPassIntoSubmissionsThatTheDriverWillWaitFor) {
  EXPECT_THAT(SubmitFlopsFor(5e12, "amd"),
              ::testing::AllOf(::testing::Gt(1e10), ::testing::Le(2.4e10)))
      << "a 780M";
  EXPECT_GT(SubmitFlopsFor(50e12, "amd"), 5e11);
  EXPECT_GT(SubmitFlopsFor(150e12, "nvidia"), 4e12);
  OnLavapipe({}, std::nullopt, [&](VulkanDevice& device) {
    device.set_max_submit_flops(5e4);
    Program program(device, 20);
    const auto matrix = [&] {
      return ggml_new_tensor_2d(program.context(), GGML_TYPE_F32, 20, 20);
    };
    ggml_tensor* x = matrix();
    for (int i = 0; i < 7; ++i) x = program.Product(matrix(), x);
    program.Append(x);
    program.Finish();
    EXPECT_THAT(program.SubmittedFlops(), ::testing::ElementsAre(48'000, 48'000, 16'000));

    const auto model = NewGgmlModel(device, *weights_, Precision::kFp32, Kernels::kTuned);
    for (const Work& c : kCases) EXPECT_LT(ErrorOf(*model, c), 1e-5) << Name(c.phase);
  });
}

TEST_F(VulkanTest, IsRightAtLatePositions) {
  for (const Precision precision : {Precision::kFp32, Precision::kFp16, Precision::kInt8}) {
    OnLavapipe({.round_to_fp16 = precision != Precision::kFp32}, std::nullopt,
               [&](const VulkanDevice& device) {
                 const auto load = [&](const TensorSource& weights) {
                   return NewGgmlModel(device, weights, precision, Kernels::kTuned);
                 };
                 EXPECT_NO_THROW(CheckLatePositions(load, FindNamedModel("gpt2")->shape,
                                                    {Phase::kDecode, 300, 2, 4}, precision));
               });
  }
}

TEST_F(VulkanTest, RunsEachKindOfModelWholeAndInPieces) {
  const std::vector<Work> cases = {
      {Phase::kForward, 20, 2}, {Phase::kPrefill, 6, 2, 0, 5}, {Phase::kDecode, 20, 3, 3}};
  for (const auto& [limit, kernels] :
       {std::pair(1 << 27, Kernels::kTuned), {9'000, Kernels::kPlain}}) {
    OnLavapipe({.fuse = kernels == Kernels::kTuned}, limit, [&](const VulkanDevice& device) {
      for (Architecture shape : TinyOfEachKind()) {
        shape.context = 32;
        const auto weights = SeededTensors(shape, 0);
        RightLogits reference(*weights);
        const auto model = NewGgmlModel(device, *weights, Precision::kFp32, kernels);
        for (const Work& c : cases) {
          const auto prompts = SyntheticPrompts(nullptr, shape.vocab, c.batch_size, c.prompt_end());
          EXPECT_LT(LogitError(*model, reference, c, prompts), 1e-5)
              << Describe(shape) << " " << Name(c.phase);
        }
      }
    });
  }
}

TEST_F(VulkanTest, IsRightPastOneBlockOfQueries) {
  OnLavapipe({}, std::nullopt, [&](const VulkanDevice& device) {
    const auto load = [&](const TensorSource& weights) {
      return NewGgmlModel(device, weights, Precision::kFp32, Kernels::kTuned);
    };
    EXPECT_NO_THROW(CheckLatePositions(load, TinyOfEachKind().back(),
                                       {Phase::kPrefill, kMostQueriesAtOnce + 9, 1, 0, 30},
                                       Precision::kFp32));
  });
}

TEST_F(VulkanTest, RunsGgufsPrecisionsAndEachKvType) {
  OnLavapipe({.round_to_fp16 = true}, std::nullopt, [&](const VulkanDevice& device) {
    for (const auto& [family, formats] :
         {std::pair("gpt2", Formats(Precision::kQ8_0, KvType::kFp32)),
          {"qwen2", {Precision::kQ4_0, KvType::kQ8_0}},
          {"granitemoe", {Precision::kQ4KM}}}) {
      const auto weights =
          InPrecision(SeededTensors(InWholeBlocks(TinyOf(family)), 0), formats.precision);
      RightLogits right(*weights);
      const auto model = NewGgmlModel(device, *weights, formats, Kernels::kTuned);
      const Work work{Phase::kDecode, 12, 2, 4};
      EXPECT_LT(LogitError(*model, right, work, SyntheticPrompts(nullptr, 101, 2, 12), formats),
                0.03)
          << family;
    }
  });
}

}  // namespace
}  // namespace ridgeline
