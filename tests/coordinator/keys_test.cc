#include "measure/keys.h"

#include "common/rpc/case_fields.h"
#include "common/rpc/conversions.h"
#include "model/error.h"
#include "storage/columns.h"
#include "tests/support/architectures.h"
#include "tests/support/scheduling_fixture.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(KeysTest, AreTheColumnsThatStorageKeepsForACase) {
  Columns columns;
  for (const Key& key : Keys()) columns.emplace_back(key.column);
  EXPECT_THAT(storage::ColumnNames(storage::Column::Of::kCase),
              ::testing::UnorderedElementsAreArray(columns));
}

TEST(KeysTest, CoverEveryFieldOfACaseOnTheWire) {
  for (const auto* message : {v1::Setup::descriptor(), v1::Work::descriptor()}) {
    for (int i = 0; i < message->field_count(); ++i) {
      const std::string_view name = message->field(i)->name();
      EXPECT_TRUE(FindKey(name) != nullptr || name == kMeasuresQuality || name == "draft_model")
          << name;
    }
  }
}

TEST(KeysTest, AnArchitectureCrossesTheWireWhole) {
  for (const Architecture& model : TinyOfEachKind()) EXPECT_EQ(FromProto(ToProto(model)), model);
  v1::Shape later = ToProto(TinyOf("llama"));
  later.set_traits(R"({"softcap": 30})");
  EXPECT_THROW(FromProto(later), Error);
}

TEST(KeysTest, CachedTokensMultiplyOnlyPrefill) {
  const auto plan = ParseSweep(kSweep + "phases: [forward, prefill]\ncached_tokens: [0, 64]", "a");
  std::vector<int64_t> cached;
  for (const v1::Case& next : plan->cases()) cached.push_back(next.work().cached_tokens());
  EXPECT_THAT(cached, ElementsAre(0, 0, 0, 0, 64, 64));
  EXPECT_THAT(ParseSweep(kSweep + "phases: prefill\ncached_tokens: 1010", "a").status().message(),
              HasSubstr("cached_tokens (1010) exceeds the 1024-token context"));
}

TEST(KeysTest, AKvTypeCountsOnlyWhereItChangesSomething) {
  const auto plan = ParseSweep(
      "{models: [gpt2, m.gguf], sequence_lengths: 8, batch_sizes: 1, phases: [forward, decode],"
      " kv_types: [F32, q8_0], quality: true}",
      "a");
  std::vector<std::string> cases;
  for (const v1::Case& next : plan->cases()) {
    cases.push_back(Concat(next.setup().precision(), " ", next.setup().kv_type(), " ",
                           next.work().phase(), " ",
                           NotUnderstood({}, next.setup(), next.work()).size()));
  }
  EXPECT_THAT(cases, ElementsAre("fp32  forward 1", "fp32  decode 1", "fp32 q8_0 decode 2",
                                 "  forward 2", " fp32 decode 3", " q8_0 decode 3"));
}

TEST(KeysTest, ADraftMultipliesOnlyGenerateAndMustShareTheVocabulary) {
  const std::string sweep = "models: gpt2\nsequence_lengths: 8\nbatch_sizes: 1\nweights: random\n";
  const auto plan = ParseSweep(
      sweep + "phases: [decode, generate]\ndrafts: [none, distilgpt2]\ndraft_tokens: [2, 4]", "a");
  std::vector<std::string> cases;
  for (const v1::Case& next : plan->cases())
    cases.push_back(Concat(next.work().phase(), next.setup().draft_tokens(),
                           next.setup().draft_model().weights()));
  EXPECT_THAT(cases, ElementsAre("decode0", "generate0", "generate2random", "generate4random"));
  EXPECT_THAT(ParseSweep(sweep + "phases: generate\ndrafts: smollm2-135m", "a").status().message(),
              HasSubstr("a:6: drafts: smollm2-135m has a vocabulary of 49152"));
  EXPECT_THAT(ParseSweep(sweep + "drafts: distilgpt2", "a").status().message(),
              HasSubstr("phases: [generate]"));
}

TEST(KeysTest, ASparsityHasOneSpelling) {
  const std::string sweep = "models: gpt2\nsequence_lengths: 8\nbatch_sizes: 1\nsparsities: ";
  const auto plan = ParseSweep(sweep + "[None, 0.8, 80%, 2:4, 97.5%]", "a");
  std::vector<std::string> sparsities;
  for (const v1::Case& next : plan->cases()) sparsities.push_back(next.setup().sparsity());
  EXPECT_THAT(sparsities, ElementsAre("", "80%", "2:4", "97.5%"));
  for (const char* wrong : {"4:8", "100%", "80", "half"})
    EXPECT_FALSE(ParseSweep(sweep + wrong, "a").ok()) << wrong;
}

class OlderAgentTest : public SchedulingFixture {
 protected:
  OlderAgentTest() {
    Connect("old");
    v1::RegisterRequest newer = Registration("new");
    for (const std::string& name : Understood()) newer.mutable_devices(0)->add_understands(name);
    EXPECT_TRUE(coordinator_->Register(newer).ok());
    EXPECT_TRUE(coordinator_->Tick().ok());
  }

  // Gives the model and cached tokens of each case.
  std::vector<std::string> RunAll(const std::string& agent) {
    std::vector<std::string> leased;
    for (v1::Lease lease; (lease = Acquire(agent)).attempts_size() > 0;) {
      for (int i = 0; i < lease.attempts_size(); ++i) {
        leased.push_back(
            Concat(lease.setup().model().name(), " ", lease.attempts(i).work().cached_tokens()));
        EXPECT_TRUE(Report(lease, i).ok());
      }
    }
    return leased;
  }

  const std::string sweep_ =
      "models: [gpt2-small, smollm2-135m]\nweights: random\nphases: prefill\n"
      "cached_tokens: [0, 64]\nsequence_lengths: 16\nbatch_sizes: 1\n";
};

TEST_F(OlderAgentTest, GetsOnlyWhatItUnderstands) {
  ASSERT_TRUE(Submit(sweep_).ok());
  EXPECT_THAT(RunAll("old"), ElementsAre("gpt2-small 0"));
  EXPECT_EQ(RunAll("new").size(), 4);
  EXPECT_EQ(Status().state(), "finished");
  const auto skipped = [](const char* need) { return HasSubstr(Concat("not know ", need, ";")); };
  EXPECT_THAT(Results("coalesce(error, '')"),
              ::testing::IsSupersetOf(
                  {skipped("cached_tokens"), skipped("llama"), skipped("llama or cached_tokens")}));
}

TEST_F(OlderAgentTest, SkipsNothingForItsWholeClass) {
  ASSERT_TRUE(Submit(sweep_ + "devices: {each: class}").ok());
  EXPECT_EQ(RunAll("old").size(), 1);
  EXPECT_EQ(RunAll("new").size(), 4);
}

}  // namespace
}  // namespace ridgeline
