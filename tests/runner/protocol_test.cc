#include "measure/protocol.h"

#include <gmock/gmock.h>

#include "tests/support/errors.h"

namespace ridgeline::protocol {
namespace {

using ::testing::HasSubstr;

TEST(ProtocolTest, KeepsEveryDigitOfASample) {
  const Sampled sent{.index = 3, .samples = {{2, 1'800'000'000'123'456'789, 0.1 + 0.2}}};
  const auto received = std::get<Sampled>(DecodeEvent(Encode(sent)));
  EXPECT_EQ(received.index, 3);
  EXPECT_EQ(received.samples.at(0).unix_ns, 1'800'000'000'123'456'789);
  EXPECT_EQ(received.samples.at(0).latency_s, 0.1 + 0.2);
  EXPECT_EQ(received.peak_memory_bytes, std::nullopt);
}

TEST(ProtocolTest, CarriesALoadWhole) {
  const Load sent{{"/models/a b\n", {1, 2, 3, 4, 5, 6, 7}, 9, "digest"},
                  {"cpu", Precision::kBf16, Kernels::kPlain, 3}};
  const std::string line = Encode(sent);
  EXPECT_EQ(line.find('\n'), line.size() - 1);
  EXPECT_EQ(std::get<Load>(DecodeRequest(line)), sent);
}

TEST(ProtocolTest, RefusesWhatItDoesNotKnow) {
  const auto problem = [](const std::string& line) {
    return ErrorFrom([&] { DecodeRequest(line); });
  };
  EXPECT_THAT(problem(R"({"type": "dance"})"), HasSubstr("unknown type 'dance'"));
  EXPECT_THAT(problem(R"({"type": "load", "setup": {"precision": "fp8"}})"), HasSubstr("'fp8'"));
  EXPECT_THAT(problem(R"({"type": "prepare", "cases": 3})"), HasSubstr("malformed"));
  for (const std::string count : {"8e110", "1.5", "18446744073709551615", "true"}) {
    EXPECT_THAT(problem(R"({"type": "calibrate", "passes": )" + count + "}"), HasSubstr("count"));
  }
  EXPECT_THAT(problem("Segmentation fault"), HasSubstr("not JSON"));
  EXPECT_THAT(problem(std::string(100'000, '[')), HasSubstr("nested"));
}

}  // namespace
}  // namespace ridgeline::protocol
