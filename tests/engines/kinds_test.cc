#include <gmock/gmock.h>

#include "engines/kinds/engines_file.h"
#include "engines/kinds/kinds.h"
#include "engines/support/hosted_engine.h"
#include "tests/support/files.h"

namespace ridgeline {
namespace {

using ::testing::HasSubstr;

// Each kind as engine-host has it, over a script in place of the real program.
class KindsTest : public ::testing::Test {
 protected:
  std::unique_ptr<HostedEngine> Host(const std::string& entry) {
    folder_.Write("/engines.yaml", "mine: " + entry);
    declared_ = ReadEnginesFile(folder_.path() / "engines.yaml").value().at(0);
    hosted_ = DecodeInHost(EncodeForHost(declared_));
    const auto host = KindOf(hosted_).host;
    return host != nullptr ? host({hosted_, folder_.path(), [](const std::string&) {}}) : nullptr;
  }

  std::string Script(const std::string& text) {
    folder_.Write("/program", "#!/bin/sh\n" + text);
    std::filesystem::permissions(folder_.path() / "program", std::filesystem::perms::owner_all);
    return folder_.path() / "program";
  }

  // It answers each request with the next of these.
  std::string Answering(const std::vector<std::string>& answers) {
    std::string text;
    for (const std::string& answer : answers)
      text += "read -r line; echo '" + answer + "'; echo '{\"type\": \"done\"}'\n";
    return Script(text + "read -r line");
  }

  static std::string Refusal(const std::function<void()>& call) {
    try {
      call();
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }

  TempFolder folder_;
  EngineDeclaration declared_;
  EngineDeclaration hosted_;
};

TEST_F(KindsTest, RidgelineNeedsNoHost) {
  EXPECT_EQ(Host("{kind: ridgeline, path: other}"), nullptr);
  EXPECT_FALSE(declared_.traits.is_hosted);
  EXPECT_EQ(declared_.path, "other");
}

TEST_F(KindsTest, LlamaListsItsDevicesByBackEnd) {
  const std::string program = Script(
      "echo 'version: 7 (abc)'; echo '  CUDA0: Card A (8 MiB, 7 MiB free)'; echo '  CUDA1: Card B "
      "(8 MiB, 7 MiB free)'");
  const std::vector<Backend> backends =
      Host("{kind: llama.cpp, path: " + program + "}")->Describe();
  ASSERT_EQ(backends.size(), 2);
  EXPECT_EQ(backends[0].engine_version, "llama.cpp 7 (abc)");
  EXPECT_EQ(backends[1].name, "cuda");
  EXPECT_EQ(backends[1].devices.at(1).key, "CUDA1");
  EXPECT_EQ(backends[1].devices.at(1).name, "Card B");
  EXPECT_TRUE(hosted_.traits.takes_gguf);
}

TEST_F(KindsTest, LlamaRefusesWhatItsServerCannotTime) {
  const auto llama = Host("{kind: llama.cpp, args: [--cpu-moe]}");
  EXPECT_TRUE(declared_.traits.places_itself);
  llama->Load({.model = {.shape = {.layers = 1, .context = 32}}});
  EXPECT_EQ(Refusal([&] { llama->Admit({Phase::kPrefill, 30, 1}); }), "");
  EXPECT_THAT(Refusal([&] { llama->Admit({Phase::kPrefill, 31, 1}); }), HasSubstr("keeps 2 of"));
  EXPECT_THAT(Refusal([&] { llama->Admit({Phase::kForward, 4, 1}); }), HasSubstr("use prefill"));
}

TEST_F(KindsTest, ARunningServerGetsNoMoreRequestsThanItsOwnerAllows) {
  const std::string entry = "{kind: openai, url: 'http://127.0.0.1:9/v1', device_name: x, model: m";
  const Work pair{Phase::kGenerate, 4, 2, 4};
  EXPECT_THAT(Refusal([&] { Host(entry + "}")->Admit(pair); }), HasSubstr("max_requests (1)"));
  EXPECT_EQ(Refusal([&] { Host(entry + ", max_requests: 2}")->Admit(pair); }), "");
  EXPECT_THAT(DeclarationText(declared_), HasSubstr(R"("max_requests":2)"));
}

TEST_F(KindsTest, ADeclaredServerOffersOnlyItsOwnPrecisionAndDevices) {
  const std::vector<Backend> backends = Host(
                                            "{kind: openai, command: [x, '{model}', '{port}'], "
                                            "devices: [cuda], precision: bf16, format: checkpoint}")
                                            ->Describe();
  ASSERT_EQ(backends.size(), 1);
  EXPECT_EQ(backends[0].devices.at(0).precisions, std::vector{Precision::kBf16});
  EXPECT_FALSE(declared_.traits.takes_threads || declared_.traits.takes_gguf ||
               declared_.traits.chooses_precision);
  EXPECT_THAT(DeclarationText(declared_), ::testing::Not(HasSubstr("format")));
}

TEST_F(KindsTest, ARunnerMustHoldTheModelWhereTheCaseSays) {
  const std::string program =
      Answering({R"({"type": "loaded", "backend": "cpu", "precision": "fp32"})"});
  const auto load_on = [&](const char* backend) {
    return Refusal([&] {
      Host("{kind: runner, command: [" + program + "]}")->Load({.setup = {.backend = backend}});
    });
  };
  EXPECT_EQ(load_on("cpu"), "");
  EXPECT_THAT(load_on("cuda"), HasSubstr("holds the model on 'cpu'"));
}

TEST_F(KindsTest, ARunnerMustDoTheTokensOfTheCase) {
  const std::string program =
      Answering({R"({"type": "prepared"})", R"({"type": "ran", "seconds": 2, "prompt_tokens": 8})",
                 R"({"type": "ran", "seconds": 1, "prompt_tokens": 4})"});
  const auto runner = Host("{kind: runner, command: [" + program + "]}");
  const PromptWriter prompts(nullptr, {});
  const HostedEngine::Run run = runner->Start({Phase::kPrefill, 4, 2}, prompts);
  EXPECT_EQ(run().seconds, 2);
  EXPECT_THAT(Refusal(run), HasSubstr("4 prompt tokens where the case has 8"));
}

TEST_F(KindsTest, TransformersRunsInTheDeclaredPython) {
  const std::string python = Script(
      R"(read -r line; echo '{"type": "described", "version": 1, "backends": [{"name": "'"$*"'"}]}'; echo '{"type": "done"}'; read -r line)");
  EXPECT_EQ(
      Host("{kind: transformers, compile: true, python: " + python + "}")->Describe().at(0).name,
      "-m ridgeline_runner.transformers --compile");
  EXPECT_EQ(
      Host("{kind: transformers, compile: false, python: " + python + "}")->Describe().at(0).name,
      "-m ridgeline_runner.transformers");
}

}  // namespace

}  // namespace ridgeline
