#include "measure/keys.h"

#include "common/rpc/case_fields.h"
#include "common/rpc/conversions.h"
#include "measure/columns.h"
#include "model/error.h"
#include "model/families/family.h"
#include "tests/support/architectures.h"
#include "tests/support/scheduling_fixture.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(KeysTest, AreTheColumnsThatStorageKeepsForACase) {
  Columns columns;
  for (const Key& key : Keys()) columns.emplace_back(key.column);
  EXPECT_THAT(ColumnNames(Of::kCase), ::testing::UnorderedElementsAreArray(columns));
}

TEST(KeysTest, CoverEveryFieldOfACaseOnTheWire) {
  for (const auto* message : {v1::Setup::descriptor(), v1::Work::descriptor()}) {
    for (int i = 0; i < message->field_count(); ++i) {
      const std::string_view name = message->field(i)->name();
      EXPECT_TRUE(FindKey(name) != nullptr || name == kMeasuresQuality || name == "draft_model" ||
                  name == "names_no_precision")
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
    cases.push_back(
        Concat(next.setup().precision(), " ", next.setup().kv_type(), " ", next.work().phase()));
  }
  EXPECT_THAT(cases, ElementsAre("fp32  forward", "fp32  decode", "fp32 q8_0 decode", "  forward",
                                 " fp32 decode", " q8_0 decode"));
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

TEST(KeysTest, PartsAddUpAndSettingsMultiply) {
  const auto plan = ParseSweep(
      kSweep +
          "engines: e\nparts:\n- {batch_sizes: 1, threads: physical}\n"
          "- {batch_sizes: 4, settings: {tile: [32, '032'], fused: on}}\n- {threads: physical}",
      "a");
  std::vector<std::string> cases;
  for (const v1::Case& next : plan->cases())
    cases.push_back(
        Concat(next.work().batch_size(), " ", next.setup().threads(), next.setup().settings()));
  EXPECT_THAT(cases, ElementsAre("1 -1", R"(4 0{"fused":"on","tile":32})",
                                 R"(4 0{"fused":"on","tile":"032"})", "2 -1"));
  EXPECT_THAT(ParseSweep(kSweep + "parts: [{name: b}]", "a").status().message(),
              HasSubstr("a:4: unknown key 'name'"));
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

TEST(KeysTest, ThatApplyToNoCaseAreWarnedOf) {
  const auto warnings = [](const std::string& keys) {
    return ParseSweep("models: gpt2\nsequence_lengths: 8\nbatch_sizes: 1\n" + keys, "a")
        ->warnings();
  };
  EXPECT_THAT(
      warnings("phases: decode\ncached_tokens: [0, 512]"),
      ElementsAre(
          "a:5: cached_tokens applies to no case, since it needs the phase prefill or serve"));
  for (const char* idle : {"new_tokens: 4", "request_rates: 2", "kv_types: q8_0", "draft_tokens: 2",
                           "quality: true\nweights: random"})
    EXPECT_THAT(warnings(idle), ElementsAre(HasSubstr("applies to no case"))) << idle;
  EXPECT_THAT(warnings("phases: [prefill, serve]\ncached_tokens: 8\nnew_tokens: 4\nquality: true"),
              ::testing::IsEmpty());
}

// All that a case can ask of an agent, a line each.
std::string WhatACaseCanAsk() {
  std::string lines;
  for (const auto* message :
       {v1::Setup::descriptor(), v1::Work::descriptor(), v1::Model::descriptor(),
        v1::Shape::descriptor(), v1::Method::descriptor(), v1::Side::descriptor()}) {
    for (int i = 0; i < message->field_count(); ++i)
      lines += Concat(message->name(), ".", message->field(i)->name(), "\n");
  }
  for (const Key& key : Keys()) {
    for (const std::string_view word : key.words) lines += Concat(key.column, " ", word, "\n");
  }
  for (const std::string_view family : FamilyNames()) lines += Concat("family ", family, "\n");
  return lines;
}

TEST(ProtocolVersionTest, RisesWhenACaseCanAskForSomethingNew) {
  const std::string file = Concat("tests/data/protocols/", kProtocolVersion, ".txt");
  EXPECT_EQ(WhatACaseCanAsk(), ReadBytes(RIDGELINE_SOURCE_DIR "/" + file))
      << "An older agent would drop what is new, and time another case. Leave " << file
      << " as it is, raise kProtocolVersion, and save this list under the new number.";
}

}  // namespace
}  // namespace ridgeline
