#pragma once

#include <absl/strings/str_cat.h>
#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/cli/completion.h"
#include "common/system/log.h"
#include "common/system/status.h"
#include "common/system/version.h"
#include "common/text/row_writer.h"
#include "common/text/spelling.h"
#include "common/text/text.h"

// What the two programs' command lines share. CLI11 is slow to compile, so only the files that
// declare flags include this.
namespace ridgeline {

inline void AddFormatOption(CLI::App& command, Format& format) {
  const auto choose = [&format](const std::string& name) {
    const auto found = std::ranges::find(kFormatNames, name);
    if (found == kFormatNames.end()) {
      throw CLI::ValidationError("--format", SuggestSpelling(name, kFormatNames));
    }
    format = static_cast<Format>(found - kFormatNames.begin());
  };
  command
      .add_option_function<std::string>("--format", choose, "table, json, csv, markdown or latex")
      ->type_name("FORMAT");
}

// As CLI::Range, which lets NaN through.
inline CLI::Validator RealRange(double least, double most) {
  const auto refuse_nan = [](const std::string& text) {
    return std::isnan(std::strtod(text.c_str(), nullptr)) ? text + " is not a number" : "";
  };
  return (CLI::Validator(refuse_nan, "") & CLI::Range(least, most)).description("");
}

inline void AddLogFormatOption(CLI::App& command) {
  const auto choose = [](const std::string& name) {
    if (name != "text" && name != "json")
      throw CLI::ValidationError("--log-format " + name, "give text or json");
    SetLogFormat(name == "json" ? LogFormat::kJson : LogFormat::kText);
  };
  command
      .add_option_function<std::string>("--log-format", choose,
                                        "text (the default), or json for an object a line")
      ->type_name("FORMAT");
}

inline CLI::Option* AddTokenOption(CLI::App& command, std::string& file) {
  return command
      .add_option("--token-file", file, "Holds the coordinator's token (default: $RIDGELINE_TOKEN)")
      ->type_name("FILE");
}

inline void AddKeyValueOption(CLI::App& command, const std::string& flag,
                              std::map<std::string, std::string>& values, const std::string& help) {
  const auto add = [&values, flag](const std::vector<std::string>& pairs) {
    for (const std::string& pair : pairs) {
      const size_t equals = pair.find('=');
      if (equals == 0 || equals == std::string::npos || ValidUtf8(pair) != pair ||
          !values.emplace(pair.substr(0, equals), pair.substr(equals + 1)).second) {
        throw CLI::ValidationError(absl::StrCat(flag, " ", pair),
                                   "write KEY=VALUE, with each key once");
      }
    }
  };
  command.add_option_function<std::vector<std::string>>(flag, add, help)
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

inline CommandWords WordsOf(const CLI::App& app) {
  CommandWords words;
  for (std::vector<std::pair<std::string, const CLI::App*>> left = {{"", &app}}; !left.empty();) {
    const auto [before, command] = left.back();
    left.pop_back();
    for (const CLI::App* inner : command->get_subcommands({})) {
      words[before].push_back(inner->get_name());
      left.emplace_back(before + " " + inner->get_name(), inner);
    }
    for (const CLI::Option* option : command->get_options()) {
      if (option->get_group().empty()) continue;  // It is hidden.
      for (const std::string& name : option->get_lnames()) words[before].push_back("--" + name);
    }
  }
  return words;
}

// Returns the exit status if the program should end now: after help, the version, a completion
// script, or bad usage. `parts` gives the lines that follow the version.
inline std::optional<int> ParseCommandLine(CLI::App& app, int argc, char** argv,
                                           const std::function<std::string()>& parts) {
  app.set_version_flag(
      "--version",
      [&] { return app.get_name() + " " + Version() + " (commit " + Commit() + ")" + parts(); },
      "Print the version, the commit and the engines");
  CLI::App* completion = app.add_subcommand("completion", "Print a script for the shell to source");
  const CLI::Option* shell =
      completion->add_option("shell")->required()->check(CLI::IsMember({"bash", "zsh"}));
  app.require_subcommand(1);
  if (argc < 2) {
    std::cerr << app.help();
    return kExitBadInput;
  }
  try {
    app.parse(argc, argv);
    if (!completion->parsed()) return std::nullopt;
    std::cout << CompletionScript(shell->as<std::string>(), app.get_name(), WordsOf(app));
    return 0;
  } catch (const CLI::Success& success) {
    return app.exit(success);
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) {
      return ExitWith(absl::InvalidArgumentError(
          std::string(error.what()) + "\nSee `" + app.get_name() + " " +
          app.get_subcommands()[0]->get_name() + " --help`. Flags come after the command."));
    }
    std::vector<std::string_view> commands;
    for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
    return ExitWith(absl::InvalidArgumentError(std::string("unknown command '") + argv[1] + "'; " +
                                               SuggestSpelling(argv[1], commands)));
  }
}

// ExitWith, counting output that could not be written, as on a full disk, as a failure.
inline int Finish(const absl::Status& status) {
  if (std::cout.flush() || !status.ok()) return ExitWith(status);
  return ExitWith(absl::DataLossError("cannot write all of the output; is the disk full?"));
}

}  // namespace ridgeline
