
#include "agent/cli/commands.h"
#include "common/cli/command_line.h"
#include "common/rpc/channel.h"
#include "measure/work.h"
#include "platform/machine/host.h"
#include "platform/process/signals.h"

namespace ridgeline {
namespace {

CLI::Option* AddEnginesOption(CLI::App& command, std::string& file) {
  return command.add_option("--engines", file, "Declares the other engines that sweeps may name")
      ->type_name("FILE");
}

CLI::App* AddRun(CLI::App& app, RunOptions& options) {
  CLI::App* run = app.add_subcommand("run", "Connect to a coordinator and run its cases");
  run->add_option("--server", options.server, "The coordinator")
      ->type_name("HOST:PORT")
      ->envname("RIDGELINE_SERVER");
  AddTokenOption(*run, options.token_file);
  run->add_option("--name", options.name, "Identifies this machine (default: the host name)");
  AddKeyValueOption(*run, "--label", options.labels,
                    "A label for sweeps to select by; may be repeated");
  run->add_option("--state-dir", options.state_dir,
                  "Default: $XDG_STATE_HOME/ridgeline/agents/NAME")
      ->type_name("DIR");
  run->add_option("--model-dir", options.model_dirs,
                  "A folder under which sweeps may name checkpoints; may be repeated")
      ->type_name("DIR")
      ->check(CLI::ExistingDirectory.description(""))
      ->allow_extra_args(false);
  AddEnginesOption(*run, options.engines);
  run->add_option("--found-engines", options.found_engines)->group("");
  run->add_flag("--parallel-gpus", options.parallel_gpus,
                "Let discrete GPUs run at the same time, and flag their rows");
  run->add_flag("--allow-power-limits", options.allow_power_limits,
                "Let sweeps lower a device's power limit for their cases");
  run->add_flag("--exit-when-idle", options.exit_when_idle,
                "Exit when no sweep is running or waiting for this agent");
  run->add_option("--idle-seconds", options.idle_seconds, "For how long (default: 60)")
      ->type_name("SECONDS")
      ->check(RealRange(0, 1e9));
  AddLogFormatOption(*run);
  run->add_flag("--embedded", options.embedded)->group("");
  run->add_option("--parent", options.parent_pid)->group("");
  return run;
}

CLI::App* AddGenerate(CLI::App& app, GenerateOptions& options) {
  CLI::App* generate =
      app.add_subcommand("generate", "Continue a text greedily, with the code that is benchmarked");
  generate->add_option("--model", options.model, "A name such as gpt2-small, a Hub id or a folder")
      ->required();
  generate->add_option("--prompt", options.prompt, "The text to continue")->required();
  generate->add_option("--new-tokens", options.new_tokens, "How many to add (default: 32)")
      ->check(CLI::Range(1, 1 << 20).description(""));
  generate->add_option("--device", options.device, "A device id or a back end (default: the CPU)");
  generate->add_option("--precision", options.precision,
                       "Default: fp32, or what a GGUF file holds");
  generate->add_option("--kernels", options.kernels, "tuned (the default) or plain");
  CLI::Option* draft =
      generate->add_option("--draft", options.draft, "A smaller model that proposes tokens");
  generate->add_option("--draft-tokens", options.draft_tokens, "How many at a time (default: 4)")
      ->check(CLI::Range(int64_t{1}, kMostDraftTokens).description(""))
      ->needs(draft);
  return generate;
}

CLI::App* AddSelfTest(CLI::App& app, SelfTestOptions& options) {
  CLI::App* test =
      app.add_subcommand("selftest", "Test every GPU, and print a summary for a bug report");
  test->add_option("--device", options.device, "Only this device id or back end, GPU or not");
  test->add_option("--model", options.model,
                   "A checkpoint (default: gpt2-small with random weights)");
  CLI::Option* engines = AddEnginesOption(*test, options.engines);
  test->add_option("--engine", options.engine,
                   "Test this one of them, on each device that it reaches")
      ->type_name("NAME")
      ->needs(engines);
  return test;
}

int Main(int argc, char** argv) {
  CLI::App app("Runs Ridgeline's benchmark cases on this machine.", "agent");
  RunOptions run_options{.name = HostName()};
  GenerateOptions generate_options;
  SelfTestOptions test_options;
  Format format = Format::kTable;

  const CLI::App* run = AddRun(app, run_options);
  CLI::App* devices = app.add_subcommand("devices", "Show what this machine offers");
  devices->add_option("--name", run_options.name, "The agent's name, which device ids start with");
  AddEnginesOption(*devices, run_options.engines);
  AddFormatOption(*devices, format);
  AddFormatOption(*AddGenerate(app, generate_options), format);
  const CLI::App* test = AddSelfTest(app, test_options);
  IgnoreBrokenPipes();  // A runner may die while it is being written to.
  if (const std::optional<int> exit = ParseCommandLine(app, argc, argv, EngineLines)) return *exit;

  SilenceGrpc();
  if (run->parsed()) return Finish(Run(run_options));
  if (devices->parsed()) return Finish(ShowDevices(run_options.name, run_options.engines, format));
  if (test->parsed()) return Finish(SelfTest(test_options));
  return Finish(Generate(generate_options, format));
}

}  // namespace
}  // namespace ridgeline

int main(int argc, char** argv) { return ridgeline::Main(argc, argv); }
