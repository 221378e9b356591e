#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ridgeline {

// By the words that come before them, as in " token create": a command's own commands and flags.
using CommandWords = std::map<std::string, std::vector<std::string>>;

// `shell` is bash or zsh. The words must need no quoting.
std::string CompletionScript(std::string_view shell, std::string_view program,
                             const CommandWords& words);

}  // namespace ridgeline
