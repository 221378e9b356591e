#include "common/cli/completion.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/substitute.h>

#include "common/text/row_writer.h"

namespace ridgeline {
namespace {

// Where nothing is offered, the shell completes file names.
constexpr std::string_view kScript = R"sh(_ridgeline_$0_words() {
  case $$1 in
$1  esac
}
_ridgeline_$0() {
  local command='' word offered='' current=$${COMP_WORDS[COMP_CWORD]}
  for word in "$${COMP_WORDS[@]:1:$$((COMP_CWORD - 1))}"; do
    [[ -z $$(_ridgeline_$0_words "$$command $$word") ]] || command+=" $$word"
  done
  for word in $$(_ridgeline_$0_words "$$command"); do
    [[ $$word == -* && $$current != -* ]] || offered+=" $$word"
  done
  [[ $${COMP_WORDS[COMP_CWORD - 1]} != --format ]] || offered='$2'
  COMPREPLY=($$(compgen -W "$$offered" -- "$$current"))
}
complete -o default -F _ridgeline_$0 $0
)sh";

}  // namespace

std::string CompletionScript(std::string_view shell, std::string_view program,
                             const CommandWords& words) {
  std::string cases;
  for (const auto& [command, offered] : words)
    absl::StrAppend(&cases, "    '", command, "') echo ", absl::StrJoin(offered, " "), " ;;\n");
  return absl::StrCat(shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "",
                      absl::Substitute(kScript, program, cases, absl::StrJoin(kFormatNames, " ")));
}

}  // namespace ridgeline
