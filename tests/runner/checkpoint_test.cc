#include "model/checkpoint.h"

#include <gmock/gmock.h>

#include <limits>
#include <nlohmann/json.hpp>

#include "model/formats/safetensors.h"
#include "tests/support/architectures.h"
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
  EXPECT_EQ(Describe(OpenCheckpoint(folder_.path())->architecture()),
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
  EXPECT_THAT(Problem(), AllOf(HasSubstr("does not match"), HasSubstr("is [38,50], not [38,64]")));
  Configure("n_layer", 3);
  EXPECT_THAT(Problem(), HasSubstr("has no tensor 'h.2."));
  Configure("n_layer", 1);
  EXPECT_THAT(Problem(), HasSubstr("more than 1 layers"));
  Configure("tie_word_embeddings", false);
  EXPECT_THAT(Problem(), HasSubstr("has no tensor 'lm_head.weight'"));
}

TEST_F(CheckpointTest, RefusesOtherArithmetic) {
  Configure("model_type", "gemma");
  EXPECT_THAT(Problem(), HasSubstr("sets model_type to \"gemma\""));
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
  const auto read = [&] {
    return ReadFloats(*OpenCheckpoint(folder_.path()), {TensorId{Part::kFinalNorm}});
  };
  const std::vector<float> whole = read();
  std::filesystem::rename(folder_.path() / kWeightsFile, folder_.path() / "part-1.safetensors");
  folder_.Write(kShardIndexFile, R"({"weight_map": {"x": "part-1.safetensors"}})");
  EXPECT_EQ(read(), whole);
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
  const auto read = [&](const std::string& name) {
    const StoredTensor& tensor = tensors.at(name);
    std::vector<float> values(tensor.dims[0]);
    Decode(EncodingOf(tensor), ReadNumbers(tensor, 0, tensor.dims[0]), values);
    return values;
  };
  EXPECT_THAT(read("half"),
              ElementsAre(1.5F, -2.0F, 0x1p-24F, std::numeric_limits<float>::infinity()));
  EXPECT_THAT(read("brain"), ElementsAre(-2.5F));
  EXPECT_THAT(ErrorFrom([&] { read("short"); }), HasSubstr("do not fit"));
}

TEST(RandomWeightsTest, DependOnSeedAndTensorOnly) {
  for (const Architecture& shape : TinyOfEachKind()) {
    const auto read = [&](uint64_t seed, const TensorId& id) {
      return ReadFloats(*SeededTensors(shape, seed), {id});
    };
    const std::vector<float> first = read(0, {Part::kKey, 0});
    EXPECT_EQ(read(0, {Part::kKey, 0}), first);
    EXPECT_NE(read(0, {Part::kKey, 1}), first);
    EXPECT_NE(read(0, {Part::kValue, 0}), first);
    EXPECT_NE(read(1, {Part::kKey, 0}), first);
    EXPECT_EQ(ReadFloats(*SeededTensors(shape, 0), {Part::kKey, 0}, 3, 1)[5],
              first[3 * shape.width + 5]);
  }
}

TEST(ConfigTest, NamesEachKeyThatItCannotCompute) {
  const std::vector<std::pair<std::string, std::string>> refused = {
      {R"({"rope_scaling": {"rope_type": "yarn", "factor": 4}})", "rope_scaling.rope_type"},
      {R"({"rope_scaling": {"type": "dynamic", "factor": 4}})", "rope_scaling.type"},
      {R"({"rope_parameters": {"rope_type": "longrope"}})", "rope_parameters.rope_type"},
      {R"({"rope_scaling": {"rope_type": "llama3"}})", "rope_scaling.factor"},
      {R"({"rope_scaling": "linear"})", "rope_scaling"},
      {R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
      {R"({"hidden_act": "gelu"})", "hidden_act"},
      {R"({"quantization_config": {"bits": 4}})", "quantization_config"},
      {R"({"num_key_value_heads": 5})", "num_key_value_heads"},
      {R"({"rope_theta": "1e6"})", "rope_theta"}};
  const TempFolder folder;
  for (const Family& family : Families().subspan(1)) {
    for (const auto& [keys, named] : refused) {
      auto config = nlohmann::json::parse(keys);
      config["model_type"] = family.name;
      folder.Write(kConfigFile, config.dump());
      EXPECT_THAT(ErrorFrom([&] { ReadExactConfig(folder.path()); }),
                  AllOf(HasSubstr(kConfigFile), HasSubstr(" " + named + " ")))
          << config;
    }
  }
}

}  // namespace
}  // namespace ridgeline
