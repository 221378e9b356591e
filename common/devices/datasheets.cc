#include "common/devices/datasheets.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fnmatch.h>

#include <algorithm>

#include "common/devices/chip_name.h"
#include "common/text/cells.h"

namespace ridgeline {
namespace {

// A chip's model without the words that only some of its names have.
std::string BareModelOf(const ChipName& chip) {
  std::vector<std::string> words = absl::StrSplit(chip.model, ' ');
  for (const char* word : {"apple", "generation", "instinct", "radeon", "tesla"})
    std::erase(words, word);
  return chip.is_generic() ? chip.target : absl::StrJoin(words, " ");
}

Datasheet DatasheetIn(const std::map<std::string, std::string>& row) {
  const auto figure = [&](const char* heading, double unit) {
    return row.at(heading).empty() ? std::nullopt
                                   : std::optional(std::stod(row.at(heading)) * unit);
  };
  Datasheet sheet{.name = row.at("name"),
                  .patterns = absl::StrSplit(row.at("also"), '|', absl::SkipEmpty()),
                  .vendor = row.at("vendor"),
                  .generation = row.at("generation"),
                  .is_discrete = row.at("memory") == "own",
                  .memory_bytes = figure("gib", 1 << 30),
                  .bytes_per_second = figure("gb_per_s", 1e9),
                  .fp32_flops = figure("fp32", 1e12),
                  .fp16_flops = figure("fp16", 1e12).value(),
                  .fp16_sums_flops = figure("fp16_sums", 1e12).value(),
                  .int8_ops = figure("int8", 1e12).value()};
  const std::string bare = BareModelOf(ChipNameOf(sheet.name));
  sheet.patterns.insert(sheet.patterns.end(), {bare, bare + " " + row.at("gib") + "gb"});
  return sheet;
}

}  // namespace

double Datasheet::PeakFor(std::string_view precision) const {
  if (precision == "bf16") return fp16_flops;
  return precision == "fp16" || precision.ends_with("32") ? fp16_sums_flops
                                                          : std::max(fp16_sums_flops, int8_ops);
}

std::span<const Datasheet> Datasheets() {
  static const std::vector<Datasheet> sheets = [] {
    std::vector<Datasheet> all;
    for (const auto& row : RowsOfOwnCsv(
#include "datasheets.inc"
             ))
      all.push_back(DatasheetIn(row));
    return all;
  }();
  return sheets;
}

const Datasheet* FindDatasheet(const std::string& device_name) {
  const std::string model = BareModelOf(ChipNameOf(device_name));
  if (model.find(',') != std::string::npos) return nullptr;  // It names several.
  for (const Datasheet& sheet : Datasheets()) {
    for (const std::string& pattern : sheet.patterns) {
      if (fnmatch(pattern.c_str(), model.c_str(), 0) == 0) return &sheet;
    }
  }
  return nullptr;
}

}  // namespace ridgeline
