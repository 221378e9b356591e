#include "platform/machine/system_files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <sstream>

#include "common/system/descriptor.h"
#include "common/text/text.h"

namespace ridgeline {

std::optional<int64_t> LeadingInteger(const std::optional<std::string>& text) {
  int64_t number = 0;
  if (!text ||
      std::from_chars(text->data(), text->data() + text->size(), number).ec != std::errc()) {
    return std::nullopt;
  }
  return number;
}

std::string SystemFiles::Bytes(const std::string& path) const {
  std::ostringstream content;
  content << std::ifstream(root_ + path).rdbuf();
  return std::move(content).str();
}

std::optional<std::string> SystemFiles::Text(const std::string& path) const {
  const std::string content = Bytes(path);
  const std::string_view text = absl::StripAsciiWhitespace(content);
  if (text.empty()) return std::nullopt;
  return ValidUtf8(text);
}

std::optional<int64_t> SystemFiles::Integer(const std::string& path) const {
  return LeadingInteger(Text(path));
}

std::optional<std::string> SystemFiles::Field(const std::string& path, std::string_view key) const {
  for (std::string_view line : absl::StrSplit(Text(path).value_or(""), '\n')) {
    if (!absl::ConsumePrefix(&line, key)) continue;
    const size_t value = line.find_first_not_of(" \t:=\"");
    if (value == 0 || value == std::string_view::npos) continue;
    return std::string(absl::StripSuffix(absl::StripAsciiWhitespace(line.substr(value)), "\""));
  }
  return std::nullopt;
}

std::optional<int64_t> SystemFiles::IntegerField(const std::string& path,
                                                 std::string_view key) const {
  return LeadingInteger(Field(path, key));
}

std::vector<std::string> SystemFiles::List(const std::string& folder,
                                           std::string_view prefix) const {
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(root_ + folder, error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with(prefix)) paths.push_back(std::filesystem::path(folder) / name);
  }
  std::ranges::sort(paths);
  return paths;
}

std::optional<int64_t> SystemFiles::Hexadecimal(const std::string& path) const {
  int64_t number = 0;
  return absl::SimpleHexAtoi(Text(path).value_or(""), &number) ? std::optional(number)
                                                               : std::nullopt;
}

int SystemFiles::Write(const std::string& path, std::string_view text) const {
  const Descriptor file(open((root_ + path).c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
  return file.get() >= 0 && write(file.get(), text.data(), text.size()) >= 0 ? 0 : errno;
}

bool SystemFiles::Exists(const std::string& path) const {
  return access((root_ + path).c_str(), F_OK) == 0;
}

std::string SystemFiles::LinkName(const std::string& path) const {
  std::error_code ignored;
  return std::filesystem::read_symlink(root_ + path, ignored).filename();
}

int SystemFiles::OpenError(const std::string& path) const {
  const Descriptor device(open((root_ + path).c_str(), O_RDWR | O_CLOEXEC));
  return device.valid() ? 0 : errno;
}

std::string SystemFiles::Stamp(const std::string& path) const {
  struct stat status = {};
  if (stat((root_ + path).c_str(), &status) != 0) return "";
  return absl::StrCat(" ", status.st_ino, " ", status.st_mode, " ", status.st_gid, " ",
                      status.st_size, " ", S_ISREG(status.st_mode) ? status.st_mtime : 0);
}

}  // namespace ridgeline
