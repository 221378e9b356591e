#include "engines/support/cpu_odds.h"

#include <cmath>

#include "common/system/durable_file.h"
#include "common/system/status.h"
#include "model/formats/json_file.h"

namespace ridgeline {
namespace {

constexpr size_t kOddsPositions = 8;
constexpr size_t kOddsTextLength = 16;
constexpr int64_t kOddsAsked = 500;

nlohmann::json OddsAfter(std::span<const Token> text, const CpuOdds::Ask& ask) {
  nlohmann::json all = nlohmann::json::array();
  for (size_t position = 1; position <= kOddsPositions; ++position) {
    nlohmann::json& listed = all.emplace_back(nlohmann::json::array());
    for (const nlohmann::json& token :
         ask(text.first(text.size() - kOddsPositions + position), kOddsAsked)) {
      // One that is not finite comes as null.
      if (token.at("logprob").is_number() && token["logprob"] > -1e30)
        listed.push_back({{"id", token.at("id")}, {"logprob", token["logprob"]}});
    }
  }
  return all;
}

std::vector<std::vector<TopToken>> ListsIn(const nlohmann::json& all) {
  std::vector<std::vector<TopToken>> lists;
  for (const nlohmann::json& listed : all) lists.push_back(ReadTopTokens(listed));
  return lists;
}

}  // namespace

CpuOdds::CpuOdds(std::filesystem::path file) : file_(std::move(file)) {
  // A file that is absent or damaged costs only time.
  Capture([&] {
    const nlohmann::json kept = ReadJsonObject(file_);
    text_ = kept.at("text").get<std::vector<Token>>();
    if (text_.size() == kOddsTextLength && kept.at("odds").size() == kOddsPositions)
      odds_ = ListsIn(kept["odds"]);
    return absl::OkStatus();
  }).IgnoreError();
}

void CpuOdds::Take(const std::vector<Token>& text, const Ask& on_cpu) {
  if (text.size() < kOddsTextLength) return;
  text_.assign(text.begin(), text.begin() + kOddsTextLength);
  const nlohmann::json odds = OddsAfter(text_, on_cpu);
  if (std::any_of(odds.begin(), odds.end(),
                  [](const nlohmann::json& listed) { return listed.size() < 2; }))
    return;
  odds_ = ListsIn(odds);
  std::error_code ignored;
  std::filesystem::create_directories(file_.parent_path(), ignored);
  WriteDurably(file_, nlohmann::json{{"text", text_}, {"odds", odds}}.dump()).IgnoreError();
}

double CpuOdds::ErrorOf(const Ask& on_gpu) const {
  return ErrorBetween(odds_, ListsIn(OddsAfter(text_, on_gpu)));
}

}  // namespace ridgeline
