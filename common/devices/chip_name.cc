#include "common/devices/chip_name.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <regex>
#include <vector>

namespace ridgeline {

ChipName ChipNameOf(const std::string& device_name) {
  constexpr size_t kLongest = 400;
  if (device_name.size() > kLongest) return {device_name};
  std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(device_name),
                                         {{"(tm)", " "}, {"(r)", " "}, {"™", " "}, {"®", " "}});
  ChipName chip;
  static const std::regex target(R"(\((?:radv (\w+)|(gfx[0-9a-f]+))\))");
  if (std::smatch parts; std::regex_search(name, parts, target)) {
    // RADV's names for the chips that ROCm leaves unnamed.
    chip.target = absl::StrReplaceAll(parts[1].str() + parts[2].str(), {{"strix_halo", "gfx1151"},
                                                                        {"strix1", "gfx1150"},
                                                                        {"rembrandt", "gfx1035"},
                                                                        {"phoenix2", "gfx1103"},
                                                                        {"phoenix", "gfx1103"}});
  }
  // Mesa's drivers add their own name or the chip's.
  static const std::regex of_driver(R"(\((?:radv |nvk |llvm |gfx|dg2|bmg )[^()]*\))");
  std::vector<std::string> words =
      absl::StrSplit(absl::StrReplaceAll(std::regex_replace(name, of_driver, ""), {{",", " , "}}),
                     ' ', absl::SkipEmpty());
  std::erase_if(words, [](const std::string& word) {
    return word == "amd" || word == "nvidia" || word == "intel" || word == "geforce" ||
           word == "graphics";
  });
  chip.model = words.empty() ? name : absl::StrJoin(words, " ");
  return chip;
}

}  // namespace ridgeline
