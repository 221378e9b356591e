#include "model/checkpoint.h"

#include <gmock/gmock.h>

#include <limits>
#include <nlohmann/json.hpp>

#include "model/formats/safetensors.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace ridgeline {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Safetensors(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

class CheckpointTest : public ::testing::Test {
 protected:
  CheckpointTest() { std::filesystem::copy(SourcePath("tests/data/tiny-gpt2"), folder_.path()); }

  void Configure(const char* key, const nlohmann::json& value) {
    auto config = nlohmann::json::parse(ReadBytes(SourcePath("tests/data/tiny-gpt2/config.json")));
    config[key] = value;
    folder_.Write(kConfigFile, config.dump());
  }

  std::string Problem() const {
    return ErrorFrom([&] { OpenCheckpoint(folder_.path()); });
  }

  TempFolder folder_;
  std::string weights_ = ReadBytes(SourcePath("tests/data/tiny-gpt2/model.safetensors"));
};

TEST_F(CheckpointTest, ReadsTheShape) {
  EXPECT_EQ(Describe(OpenCheckpoint(folder_.path())->config().shape),
            "layers 2, width 38, heads 2, head_width 19, mlp_width 50, vocab 331, context 160");
}

TEST_F(CheckpointTest, NamesTruncationWhereverTheFileEnds) {
  for (const size_t kept : {size_t{0}, size_t{5}, size_t{100}, size_t{9000}, weights_.size() - 1}) {
    folder_.Write(kWeightsFile, weights_.substr(0, kept));
    EXPECT_THAT(Problem(), HasSubstr("model.safetensors is truncated")) << kept;
  }
}

TEST_F(CheckpointTest, NamesAMismatchWithTheConfig) {
  Configure("n_inner", 64);
  EXPECT_THAT(Problem(), AllOf(HasSubstr("does not match"), HasSubstr("is [50], not [64]")));
  Configure("n_layer", 3);
  EXPECT_THAT(Problem(), HasSubstr("has no tensor 'h.2."));
  Configure("n_layer", 1);
  EXPECT_THAT(Problem(), HasSubstr("more than n_layer (1) layers"));
  Configure("tie_word_embeddings", false);
  EXPECT_THAT(Problem(), HasSubstr("has no tensor 'lm_head.weight'"));
}

TEST_F(CheckpointTest, RefusesOtherArithmetic) {
  Configure("model_type", "llama");
  EXPECT_THAT(Problem(), HasSubstr("sets model_type to \"llama\""));
  Configure("activation_function", "relu");
  EXPECT_THAT(Problem(), HasSubstr("sets activation_function"));
  Configure("n_head", 0);
  EXPECT_THAT(Problem(), HasSubstr("sets n_head to 0"));
}

TEST_F(CheckpointTest, NamesFilesThatAreNotWeights) {
  folder_.Write(kWeightsFile, "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(Problem(), HasSubstr("git lfs pull"));
  folder_.Write(kWeightsFile, "<html>Sign in to continue</html>");
  EXPECT_THAT(Problem(), HasSubstr("is not a safetensors file"));
  std::filesystem::rename(folder_.path() / kWeightsFile, folder_.path() / "pytorch_model.bin");
  EXPECT_THAT(Problem(), HasSubstr("is a pickle, which is never loaded"));
}

TEST_F(CheckpointTest, ReadsShardsFromItsOwnFolderOnly) {
  const std::vector<float> whole = OpenCheckpoint(folder_.path())->Read("ln_f.bias");
  std::filesystem::rename(folder_.path() / kWeightsFile, folder_.path() / "part-1.safetensors");
  folder_.Write(kShardIndexFile, R"({"weight_map": {"x": "part-1.safetensors"}})");
  EXPECT_EQ(OpenCheckpoint(folder_.path())->Read("ln_f.bias"), whole);
  folder_.Write(kShardIndexFile, R"({"weight_map": {"x": "../part-1.safetensors"}})");
  EXPECT_THAT(Problem(), HasSubstr("not a safetensors file in the same folder"));
}

TEST(SafetensorsTest, WidensHalves) {
  const TempFolder folder;
  const std::string header = R"({"half": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]},
      "brain": {"dtype": "BF16", "shape": [1], "data_offsets": [8, 10]},
      "short": {"dtype": "F32", "shape": [3], "data_offsets": [0, 8]}})";
  const std::string data("\x00\x3E\x00\xC0\x01\x00\x00\x7C\x20\xC0", 10);
  const auto tensors = ListSafetensors(folder.Write("a", Safetensors(header, data)));
  EXPECT_THAT(ReadFloats(tensors.at("half")),
              ElementsAre(1.5F, -2.0F, 0x1p-24F, std::numeric_limits<float>::infinity()));
  EXPECT_THAT(ReadFloats(tensors.at("brain")), ElementsAre(-2.5F));
  EXPECT_THAT(ErrorFrom([&] { ReadFloats(tensors.at("short")); }), HasSubstr("do not fit"));
}

TEST(RandomWeightsTest, DependOnSeedAndTensorOnly) {
  const Architecture shape{2, 8, 2, 4, 32, 16, 16};
  const std::vector<float> first = RandomWeights(shape, 0)->Read("h.0.mlp.c_fc.weight");
  EXPECT_EQ(RandomWeights(shape, 0)->Read("h.0.mlp.c_fc.weight"), first);
  EXPECT_NE(RandomWeights(shape, 0)->Read("h.1.mlp.c_fc.weight"), first);
  EXPECT_NE(RandomWeights(shape, 1)->Read("h.0.mlp.c_fc.weight"), first);
}

}  // namespace
}  // namespace ridgeline
