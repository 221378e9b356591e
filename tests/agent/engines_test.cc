#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "agent/engines/engine_discovery.h"
#include "common/system/random_id.h"
#include "engines/kinds/engines_file.h"
#include "platform/machine/gpu_sensor.h"

namespace ridgeline {
namespace {

std::string ProblemOfEngines(const std::string& text) {
  const std::filesystem::path file = std::filesystem::temp_directory_path() / RandomId();
  std::ofstream(file) << text;
  const std::string message(ReadEnginesFile(file).status().message());
  std::filesystem::remove(file);
  return message.empty() ? "" : message.substr(file.string().size());
}

TEST(EnginesFileTest, NamesTheLineAndTheRemedyOfEachMistake) {
  for (const auto& [text, start] : std::vector<std::pair<std::string, std::string>>{
           {"- llama", ":1: give each engine a name"},
           {"\nridgeline: {kind: ridgeline}", ":2: 'ridgeline' cannot name an engine"},
           {"a:\n  path: x", ":1: a: it has no kind"},
           {"a:\n  kind: llama", ":2: kind: 'llama' is unknown"},
           {"a: {kind: llama.cpp, args: [-t, 4]}", ":1: args: Ridgeline sets -t for each case"},
           {"a: {kind: runner, command: python x.py}", ":1: command: no shell splits this"},
           {"a: {kind: openai, command: [x, {model}]}",
            ":1: command: this must be one word; put quotes"},
           {"a: {kind: openai, command: [x, '{model}']}", ":1: command: it lacks \"{port}\""},
           {"a: {kind: openai, command: [x, '{modle}']}", ":1: command: {modle} is unknown"},
           {"a: {kind: openai, url: 'http://me:pw@x/v1'}", ":1: url: results store it"},
           {"a: {kind: ridgeline, env: {A=b: c}}", ":1: env: a name has other than"},
           {"a: {kind: ridgeline, record: [A]}", ":1: record: A is not under env"}}) {
    EXPECT_THAT(ProblemOfEngines(text), ::testing::StartsWith(start));
  }
  EXPECT_EQ(ProblemOfEngines("# None yet.\n"), "");
}

TEST(EnginesFileTest, ReadsTheExample) {
  const auto engines = ReadEnginesFile(RIDGELINE_SOURCE_DIR "/examples/engines/engines.yaml");
  ASSERT_TRUE(engines.ok()) << engines.status();
  EXPECT_EQ(DeclarationText(engines->back()),
            R"({"env":{"OMP_WAIT_POLICY":"passive"},"kind":"ridgeline"})");
}

class SteadySensor : public GpuSensor {
 public:
  explicit SteadySensor(GpuReading reading) : reading_(std::move(reading)) {}
  GpuReading Read(const Runners&) override { return reading_; }

 private:
  GpuReading reading_;
};

TEST(SumOfSensorsTest, AddsPowerAndLeavesAPartialSumUnknown) {
  std::vector<std::unique_ptr<GpuSensor>> sensors;
  sensors.push_back(std::make_unique<SteadySensor>(GpuReading{.power_w = 100, .energy_j = 5}));
  sensors.push_back(std::make_unique<SteadySensor>(GpuReading{.power_w = 250}));
  const GpuReading total = SumOfSensors(std::move(sensors))->Read({});
  EXPECT_EQ(total.power_w, 350);
  EXPECT_EQ(total.energy_j, std::nullopt);
}

}  // namespace
}  // namespace ridgeline
