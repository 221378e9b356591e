#include "common/rpc/model_names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <vector>

#include "common/rpc/conversions.h"
#include "common/text/spelling.h"
#include "model/families/family.h"
#include "model/formats/gguf_names.h"

namespace ridgeline {

absl::StatusOr<v1::Model> ModelNamed(const std::string& text) {
  v1::Model model;
  model.set_weights(kPretrained);
  if (const NamedModel* named = FindNamedModel(text)) {
    model.set_name(named->name);
    model.set_location(named->hub_id);
    *model.mutable_shape() = ToProto(named->shape);
    return model;
  }
  if (text.find_first_of("/:") == std::string::npos && !IsGgufName(text)) {
    std::vector<std::string_view> names = {"gpt2"};
    for (const NamedModel& named : NamedModels()) names.push_back(named.name);
    const bool mistyped =
        std::ranges::any_of(names, [&](std::string_view name) { return IsSlipFor(text, name); });
    if (mistyped || text.find(',') != std::string::npos) {
      return absl::InvalidArgumentError(
          absl::StrCat("'", text, "' is unknown; ", SuggestSpelling(text, names),
                       ". Write several as [a, b], a Hub id as OWNER/NAME and a folder as ./NAME"));
    }
  }
  model.set_name(text.substr(0, std::max<size_t>(1, text.find_last_not_of('/') + 1)));
  // A last slash matters only where it marks a folder that could pass for a Hub id.
  model.set_location(IsHubId(model.name()) ? text : model.name());
  return model;
}

bool IsHubId(std::string_view location) {
  const std::vector<std::string_view> parts = absl::StrSplit(location, '/');
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  return parts.size() <= 2 && std::ranges::all_of(parts, [&](std::string_view part) {
           return !part.empty() && part.front() != '.' && std::ranges::all_of(part, allowed);
         });
}

std::optional<HubFile> AsHubFile(std::string_view location) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(location, absl::MaxSplits(':', 1));
  const std::vector<std::string_view> steps = absl::StrSplit(parts.second, '/');
  if (!IsHubId(parts.first) || !IsGgufName(parts.second) || !std::ranges::all_of(steps, IsHubId))
    return std::nullopt;
  return HubFile{parts.first, parts.second};
}

}  // namespace ridgeline
