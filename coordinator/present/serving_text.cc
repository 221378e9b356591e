#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/present/explanation_text.h"

namespace ridgeline {

// "20 users", or "3 requests a second on 8 slots".
static std::string LoadText(const ResultRow& row) {
  const int64_t count = row.Count(col::kBatchSize);
  if (!row.Number(col::kRequestRate)) return Counted(count, "user");
  return absl::StrCat(Shown(row, col::kRequestRate, ThreeDigits), " requests a second",
                      count > 0 ? " on " + Counted(count, "slot") : "");
}

static std::string PrefixCacheText(const ServingExplanation::PrefixCache& cache) {
  constexpr double kWorthAWord = 0.1;
  const auto times = [](double gain) { return ThreeDigits(gain) + "×"; };
  const bool is_used = cache.hit >= std::min(kWorthAWord, cache.repeated / 2);
  std::string text =
      absl::StrCat(Percent(cache.repeated),
                   " of its prompts' tokens had been sent before, and its prefix cache spared it ",
                   Percent(cache.hit), ".");
  if (is_used)
    absl::StrAppend(&text, " Without the cache, prompts would take about ",
                    times(cache.prompt_gain), " as long.");
  if (is_used && cache.repeated - cache.hit < kWorthAWord) return text;
  return absl::StrCat(
      text,
      is_used ? " With room for every user's cache"
              : " With the cache turned on, and room for every user in it",
      ", prompts would be read up to ", times(cache.further_prompt_gain), " as fast",
      cache.further_gain ? ", and throughput would be up to " + times(*cache.further_gain) : "",
      ".");
}

static std::string SharingText(const ResultRow& row) {
  std::string text;
  if (row.Count(col::kCachedTokens) > 0)
    absl::StrAppend(&text, ", after ", row.Count(col::kCachedTokens), " shared");
  if (row.Count(col::kTurns) > 1) absl::StrAppend(&text, ", in ", row.Count(col::kTurns), " turns");
  return text.empty() ? "" : text + ",";
}

std::string HeadingOf(const ServingExplanation& server) {
  const ResultRow& row = server.rows.front();
  return absl::StrCat(DeviceText(row), ": serving ", row.Count(col::kSequenceLength),
                      " tokens in and ", row.Count(col::kNewTokens), " out", SharingText(row),
                      " of ", SetupText(row));
}

static std::vector<std::string> MeasuredFindings(const ServingExplanation& server) {
  const ResultRow& best = server.busiest;
  std::vector<std::string> findings = {absl::StrCat(
      "It is busiest with ", LoadText(best), ", at ", Shown(best, col::kTokensPerSec, ThreeDigits),
      " tokens a second",
      server.prompt_share ? absl::StrCat(": ", Shown(best, col::kRoofFraction, Percent), " of the ",
                                         best.Text(col::kRoof), " roof.")
                          : ". There are no ceilings to judge that by.",
      best.Text(col::kBound) == "software"
          ? " The server's software, more than the hardware, is the limit."
          : "")};
  const auto add = [&](const auto&... parts) { findings.push_back(absl::StrCat(parts...)); };
  const auto overloaded = std::ranges::find_if(
      server.rows, [](const ResultRow& row) { return row.HasFlag(kOverloadedFlag); });
  if (overloaded != server.rows.end())
    add("Its queue grows without end from ", LoadText(*overloaded), ".");
  if (server.prefix_cache) add(PrefixCacheText(*server.prefix_cache));
  return findings;
}

std::string BriefFinding(const ServingExplanation& server) {
  return absl::StrJoin(MeasuredFindings(server), " ");
}

std::vector<std::string> Findings(const ServingExplanation& server) {
  const ResultRow& best = server.busiest;
  std::vector<std::string> findings = MeasuredFindings(server);
  const auto add = [&](const auto&... parts) { findings.push_back(absl::StrCat(parts...)); };
  if (!server.prompt_share) return findings;
  if (!server.compute_from_users) {
    add("Its steps never leave the memory roof: each further user brings a KV cache to read.");
  } else if (*server.compute_from_users == 1) {
    add("Its steps are under the compute roof from the first user, so each further one slows the "
        "others.");
  } else {
    add("Its steps leave the memory roof at ", Counted(*server.compute_from_users, "user"),
        ". Below that, users share each reading of the weights; beyond it, each slows the others.");
  }
  add("With ", Counted(best.Count(col::kBatchSize), "user"), ", prompts are ",
      Percent(*server.prompt_share), " of the least time that the work can take.");
  // No server has slots for more.
  if (constexpr int64_t kMostUsers = 4096;
      server.cache_fits_users && *server.cache_fits_users <= kMostUsers)
    add("Each user's KV cache takes ", HumanBytes(server.cache_bytes),
        ". Beside the weights, it stops fitting in the device's ", HumanBytes(server.memory_bytes),
        " after at most ", Counted(*server.cache_fits_users, "user"), ".");
  return findings;
}

}  // namespace ridgeline
