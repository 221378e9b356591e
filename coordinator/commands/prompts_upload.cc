#include "coordinator/commands/prompts_upload.h"

#include "common/system/paths.h"
#include "common/system/status.h"
#include "common/text/line_error.h"
#include "common/text/prompts_file.h"
#include "common/text/small_file.h"
#include "common/text/text.h"

namespace ridgeline {

absl::StatusOr<std::string> PromptsUpload::Add(const std::string& path) {
  const std::filesystem::path file = folder_ / ExpandHome(path);
  ASSIGN_OR_RETURN(std::string text, ReadSmallFile(file, "a file of prompts", kMostPromptsBytes));
  try {
    text = PromptsText(ParsePrompts(text));
  } catch (const LineError& error) {
    return absl::InvalidArgumentError(file.string() + ":" + error.what());
  }
  std::string label = ValidUtf8(file.filename().string()) + PromptsDigest(text);
  int part = 0;
  for (std::string_view rest = text; !rest.empty();) {
    size_t end = std::min(rest.size(), kPromptsPartBytes);
    while (end < rest.size() && (rest[end] & 0xC0) == 0x80) --end;  // Within a character.
    if (part == kMostPromptsParts)
      return absl::InvalidArgumentError(file.string() + " has too many prompts; split it");
    v1::StorePromptsRequest& request = parts_.emplace_back();
    request.set_path(path);
    request.set_label(label);
    request.set_part(part++);
    request.set_text(rest.substr(0, end));
    rest.remove_prefix(end);
  }
  return label;
}

absl::Status PromptsUpload::Send(Connection& connection, const std::string& idempotency_key) {
  for (v1::StorePromptsRequest& part : std::exchange(parts_, {})) {
    part.set_idempotency_key(idempotency_key);
    RETURN_IF_ERROR(connection.StorePrompts(part));
  }
  return absl::OkStatus();
}

}  // namespace ridgeline
