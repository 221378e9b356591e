#include "coordinator/sweep/sweep_file.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <gmock/gmock.h>

#include "model/split_mix.h"
#include "tests/support/files.h"

namespace ridgeline {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

const std::string kClean = "models: [gpt2-small]\nsequence_lengths: [16, 32]\nbatch_sizes: [1]\n";

v1::Plan Parsed(const std::string& text) {
  const absl::StatusOr<v1::Plan> plan =
      ParseSweep(text, "dir/a.yaml", [](const std::string& path) { return path; });
  EXPECT_TRUE(plan.ok()) << plan.status();
  return plan.value_or(v1::Plan());
}

std::string Problem(const std::string& text) {
  const absl::Status status = ParseSweep(text, "a.yaml").status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
  return std::string(status.message());
}

std::string With(const std::string& from, const std::string& to) {
  return absl::StrReplaceAll(kClean, {{from, to}});
}

std::string Utf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST(SweepFileTest, HasTheDocumentedDefaults) {
  const v1::Plan plan = Parsed(kClean);
  EXPECT_EQ(plan.name(), "a");
  ASSERT_EQ(plan.cases_size(), 2);
  const v1::Case& last = plan.cases(1);
  EXPECT_EQ(last.setup().model().location(), "openai-community/gpt2");
  EXPECT_EQ(last.setup().model().weights(), "pretrained");
  EXPECT_EQ(last.setup().precision(), "fp32");
  EXPECT_EQ(last.setup().kernels(), "tuned");
  EXPECT_EQ(last.work().phase(), "forward");
  EXPECT_EQ(last.work().sequence_length(), 32);
  EXPECT_EQ(plan.method().target_error(), 0.02);
  EXPECT_EQ(plan.method().max_seconds(), 5);
  EXPECT_EQ(plan.method().min_runs(), 6);
  EXPECT_EQ(plan.method().timeout_seconds(), 600);
}

TEST(SweepFileTest, ReadsAFileAsPeopleSaveIt) {
  const std::u16string wide(kClean.begin(), kClean.end());
  for (const std::string& text : {
           "\xEF\xBB\xBF" + kClean,
           With("\n", "\r\n"),
           With("\n", "\r"),
           With(": ", ":\u00A0"),
           Utf16(u"\uFEFF" + wide, false),
           Utf16(u"\uFEFF" + wide, true),
           Utf16(wide, false),
           "---\n" + kClean + "...\n",
           With("[16, 32]", "['16', \"32\", 16, 32.0]"),
           With("[16, 32]", "\n  - 16  # short\n  - 32"),
           With("[1]", "1"),
           With("[gpt2-small]", "[GPT2, openai-community/gpt2, gpt2-small]"),
           kClean + "precisions: [FP32, float32]\nphases: Forward\nthreads: ALL\n",
           kClean + "measure:\n  # runs: 3\n",
           kClean + "measure: {target_error: 2 %, max_seconds: '5'}\n",
       }) {
    EXPECT_EQ(Parsed(text).SerializeAsString(), Parsed(kClean).SerializeAsString()) << text;
  }
  EXPECT_EQ(Parsed(Utf16(u"\uFEFFname: é山🏔\n" + wide, false)).name(), "é山🏔");
}

TEST(SweepFileTest, MultipliesOnlyByKeysThatApply) {
  const v1::Plan idle = Parsed(kClean + "new_tokens: [1, 2]");
  EXPECT_EQ(idle.cases_size(), 2);
  EXPECT_THAT(idle.warnings(), ::testing::ElementsAre(::testing::HasSubstr("applies to no case")));
  EXPECT_EQ(Parsed(kClean + "phases: [prefill, decode]\nnew_tokens: [1, 2, 3]").cases_size(),
            2 + 6);
  const v1::Plan plan =
      Parsed(With("gpt2-small", "gpt2, {name: t, layers: 1, width: 8, heads: 2}") +
             "weights: [pretrained, random]");
  ASSERT_EQ(plan.cases_size(), 4 + 2);
  EXPECT_EQ(plan.cases(5).setup().model().weights(), "random");
  EXPECT_EQ(plan.cases(5).setup().model().shape().mlp_width(), 32);
}

TEST(SweepFileTest, NamesTheLineTheCauseAndTheRemedy) {
  const std::vector<std::array<std::string, 3>> faults = {
      {With("batch_sizes", "batchsize"), "3", "did you mean 'batch_sizes'?"},
      {kClean + "measure:\n  warmups: 3", "5", "did you mean 'warmup'?"},
      {kClean + "models: [gpt2]", "4", "repeated from line 1"},
      {kClean + "max_seconds: 1", "4", "'max_seconds' belongs under `measure:`"},
      {kClean + "measure: {profile: true}", "4", "belongs at the top level"},
      {kClean + "devices: {kind: gpu}", "4", "did you mean 'integrated-gpu' or 'discrete-gpu'?"},
      {kClean + "phases: [decoder]", "4", "did you mean 'decode'?"},
      {kClean + "precisions: fp23", "4", "did you mean 'fp32'?"},
      {kClean + "kernels:", "4", "the value is empty"},
      {kClean + "threads: most", "4", "give a count, 'physical' or 'all'"},
      {kClean + "measure: {target_error: 2}", "4", "as in 2% or 0.02"},
      {kClean + "timeout_seconds: 10s", "4", "with no unit"},
      {kClean + "measure:\n\truns: 3", "5", "tab"},
      {kClean + "---\n" + kClean, "5", "second YAML document"},
      {kClean + "name: caf\xE9", "4", "save the file as UTF-8"},
      {With("gpt2-small", "gpt2-smal"), "1", "did you mean 'gpt2-small'?"},
      {With("gpt2-small", "{name: t, layers: 1, width: 10, heads: 3}"), "1", "give head_width"},
      {With("gpt2-small", "{name: gpt2, layers: 1, width: 8, heads: 1}"), "1", "another name"},
      {With("[1]", "[0]"), "3", "from 1 to 65536"},
      {With("[1]", "[1.5]"), "3", "whole number"},
      {With("[1]", "[]"), "3", "the list is empty"},
      {With("[1]", "1, 2"), "3", "write a list as [1, 2]"},
      {With("32", "1,024"), "2", "without leading zeros or separators"},
      {With("[16, 32]", "\n - 16\n - 1025"), "4", "exceeds the 1024-token context; lower it by 1"},
      {With("32", "1000") + "phases: generate", "2", "lower either by 8"},
      {With("batch_sizes: [1]\n", ""), "1", "'batch_sizes' is missing"},
      {With("[16, 32]", "[16, 32"), "3", "not valid YAML"},
      {"```yaml\n" + kClean + "```", "1", "Markdown code fence"},
      {kClean + "warps: 4", "4", "only `workload: matmul` has it"},
      {kClean + "workload: matmul", "1", "has no model; remove this key"},
      {"workload: matmul\nwarps: [1, 3]", "2", "3 is no power of two"},
      {"workload: matmul\nwarps: 64", "2", "from 1 to 32"},
      {"workload: matmul\nprecisions: fp16", "2", "has only fp32"},
      {"workload: matmul\nkernels: tuned", "2", "tiled"},
      {"workload: matmull", "1", "did you mean 'matmul'?"},
      {"", "1", "is missing"},
      {"- a\n- b", "1", "expected lines of `key: value`"},
  };
  for (const auto& [text, line, words] : faults) {
    EXPECT_THAT(Problem(text), AllOf(StartsWith("a.yaml:" + line + ": "), HasSubstr(words)))
        << text;
  }
}

TEST(SweepFileTest, EnforcesItsLimits) {
  EXPECT_THAT(Problem(kClean + std::string(1 << 20, '#')), HasSubstr("1 MiB"));
  EXPECT_THAT(Problem("name: " + std::string(40, '[') + std::string(40, ']')),
              HasSubstr("16 deep"));
  EXPECT_THAT(Problem("name: &a [*a]"), HasSubstr("contains itself"));
  std::string laughs = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  std::string counts = "1";
  for (int i = 1; i < 10; ++i) {
    absl::StrAppend(&laughs, "a", i, ": &a", i, " [");
    for (int copy = 0; copy < 8; ++copy) absl::StrAppend(&laughs, "*a", i - 1, ",");
    laughs += "]\n";
  }
  EXPECT_THAT(Problem(laughs), HasSubstr("aliases"));
  for (int i = 2; i <= 100; ++i) absl::StrAppend(&counts, ", ", i);
  const std::string largest =
      "models: gpt2\nsequence_lengths: &n [" + counts + "]\nbatch_sizes: *n\n";
  EXPECT_EQ(Parsed(largest).cases_size(), 10'000);
  EXPECT_THAT(Problem(largest + "kernels: [tuned, plain]"), HasSubstr("limit of 10000 cases"));
  for (int i = 101; i <= 1000; ++i) absl::StrAppend(&counts, ", ", i);
  EXPECT_THAT(Problem("workload: matmul\nthreads: [" + counts + "]\nwarps: [1, 2, 4, 8, 16, 32]"),
              HasSubstr("limit of 10000 cases"));
}

TEST(SweepFileTest, AnswersAnyDamageWithAPlanOrAnError) {
  const std::string whole = kClean + "devices: {labels: {a: b}, name: &n x}\nname: *n\n";
  constexpr std::string_view kSymbols = "[]{}:,-&*!|>?'\"#\n 0\\%";
  SplitMix random(1);
  for (int i = 0; i < 2000; ++i) {
    std::string text = whole;
    for (int edit = 0; edit < 3; ++edit) {
      text[random.Next() % text.size()] = kSymbols[random.Next() % kSymbols.size()];
    }
    const absl::Status status = ParseSweep(text, "a.yaml").status();
    EXPECT_TRUE(status.ok() || status.message().starts_with("a.yaml:")) << text << status;
  }
}

TEST(SweepFileTest, ReadsTheExamples) {
  EXPECT_EQ(Parsed(ReadBytes(SourcePath("examples/study.yaml"))).cases_size(), 80);
  for (const auto& file : std::filesystem::recursive_directory_iterator(SourcePath("examples"))) {
    if (file.path().extension() != ".yaml" || file.path().stem() == "engines") continue;
    EXPECT_GT(Parsed(ReadBytes(file)).cases_size(), 0) << file;
  }
}

TEST(SweepFileTest, ReadsEverySweepInTheManual) {
  std::string manual = ReadBytes(SourcePath("README.md"));
  for (const auto& page : std::filesystem::directory_iterator(SourcePath("docs"))) {
    if (page.path().extension() == ".md") manual += ReadBytes(page);
  }
  const std::vector<std::string> parts = absl::StrSplit(manual, "```yaml\n");
  ASSERT_GT(parts.size(), 2);
  for (const std::string& part : std::span(parts).subspan(1)) {
    const std::string sweep = part.substr(0, part.find("```"));
    if (absl::StrContains(sweep, ": {kind: ") && !absl::StrContains(sweep, "devices: {kind: "))
      continue;  // An engines file.
    const bool whole = absl::StrContains(sweep, "models:") || absl::StrContains(sweep, "workload:");
    EXPECT_GT(Parsed(whole ? sweep : kClean + sweep).cases_size(), 0) << sweep;
  }
}

}  // namespace
}  // namespace ridgeline
