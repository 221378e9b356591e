// The commands that write their own sweeps.
#include <absl/strings/str_replace.h>

#include "coordinator/cli/command_set.h"
#include "coordinator/tasks/bench.h"
#include "coordinator/tasks/health.h"
#include "coordinator/tasks/tune.h"

namespace ridgeline {
namespace {

CLI::Option* AddCommaList(CLI::App& command, const char* flag, auto& list, const char* type,
                          const char* help) {
  return command.add_option(flag, list, help)
      ->type_name(type)
      ->delimiter(',')
      ->allow_extra_args(false);
}

void AddCounts(CLI::App& command, const char* flag, std::vector<int64_t>& list, int least,
               const char* help) {
  AddCommaList(command, flag, list, "N,…", help)->check(CLI::Range(least, 1 << 20).description(""));
}

CLI::Option* AddCount(CLI::App& command, const char* flag, auto& count, const char* help) {
  return command.add_option(flag, count, help)
      ->type_name("N")
      ->check(CLI::Range(1, 1 << 20).description(""));
}

CLI::Option* AddEnginesFile(CLI::App& command, std::string& file) {
  return command.add_option("--engines", file, "Declares other engines, if there is no --server")
      ->type_name("FILE");
}

// Returns the option for the models.
CLI::Option* AddTargetOptions(CLI::App& command, TargetOptions& target) {
  CLI::Option* engine = AddCommaList(command, "--engine", target.engines, "NAME,…",
                                     "ridgeline, llama.cpp, or one of --engines");
  command.add_option("--url", target.url, "A running server with OpenAI's API")
      ->type_name("URL")
      ->excludes(engine, AddEnginesFile(command, target.engines_file));
  AddCommaList(command, "--device", target.devices, "DEVICE,…",
               "Kinds, back ends or ids (default: all that it runs on)");
  AddCommaList(command, "--precision", target.precisions, "NAME,…",
               "Convert the model, as to q8_0 (default: its own)");
  command.add_option("--weights", target.weights, "pretrained, or random for no download")
      ->type_name("KIND");
  return command
      .add_option("MODEL", target.models,
                  "A GGUF file, a folder, a name, an id on the Hub, or ollama:NAME")
      ->type_name("");
}

class TaskFlags {
 public:
  explicit TaskFlags(CommandSet& set) : set_(set) {
    AddBench();
    AddTune();
    AddHealth();
  }

 private:
  void AddBench() {
    CLI::App& command = set_.AddClient("bench", "Time models, with no sweep file", [this] {
      return Bench(set_.endpoint, bench_, set_.format);
    });
    AddCounts(command, "-p,--n-prompt", bench_.prompts, 0,
              "Tokens of a prefill (default: 512; 0 for none)");
    AddCounts(command, "-n,--n-gen", bench_.new_tokens, 0,
              "Tokens to decode (default: 128; 0 for none)");
    AddCounts(command, "-d,--n-depth", bench_.depths, 0,
              "Tokens in the context before either (default: 0)");
    AddCounts(command, "-t,--threads", bench_.threads, 1, "Default: one for each physical core");
    AddCount(command, "-r,--repetitions", bench_.runs, "Timed runs (default: 5)");
    AddCounts(command, "--users", bench_.users, 1, "Serve so many users at once instead");
    AddTargetOptions(command, bench_.target);
    AddKeyValueOption(command, "--tag", bench_.tags, "A tag for its results; may be repeated");
    command.add_flag("--print-sweep", bench_.prints_sweep, "Print its sweep file, and run nothing");
  }

  void AddTune() {
    CLI::App& command =
        set_.AddClient("tune", "Find an engine's fastest settings, or its most users",
                       [this] { return Tune(set_.endpoint, tune_, set_.format); });
    AddTargetOptions(command, tune_.target)->expected(0, 1);
    CLI::Option* budget =
        command
            .add_option("--budget", tune_.budget,
                        "Find the most users within limits, as ttft_p99=500ms,tpot=50ms")
            ->type_name("LIMITS");
    command.add_option("--phase", tune_.phase, "Default: decode")
        ->type_name("PHASE")
        ->excludes(budget);
    AddCount(command, "--sequence-length", tune_.sequence_length,
             "Default: 128, and 512 for a prefill");
    AddCount(command, "--new-tokens", tune_.new_tokens, "Default: 16, and 32 with --budget");
    AddCount(command, "--batch-size", tune_.batch_size, "Default: 1")->excludes(budget);
    AddCount(command, "--context", tune_.context,
             "The tokens that must fit (default: those of the trials)");
    command
        .add_option("--gpu-memory-gb", tune_.gpu_memory_gbytes,
                    "Tune on GPUs, within so much of their memory")
        ->type_name("N")
        ->check(RealRange(1e-9, 1e6));
    AddCommaList(command, "--kv-types", tune_.kv_types, "TYPE,…",
                 "Try these too, which changes the answers")
        ->check(CLI::IsMember({"fp32", "fp16", "q8_0"}).description(""))
        ->excludes(budget);
    command.add_option("--seconds", tune_.seconds, "The time for all of it (default: 300)")
        ->type_name("N")
        ->check(RealRange(1, 86'400));
    command.callback([this] {
      if (tune_.target.precisions.size() > 1) throw CLI::ValidationError("--precision", "give one");
    });
  }

  void AddHealth() {
    CLI::App& command =
        set_.AddClient("health", "Say which machines give less than they should, and why",
                       [this] { return CheckHealth(set_.endpoint, health_, set_.format); });
    command.add_flag("--fail", health_.fails_on_warning, "Exit with 1 if any check warns");
    command.add_flag("--soak", health_.soaks, "Also keep each device busy for a while");
    AddCount(command, "--soak-seconds", health_.soak_seconds, "For how long (default: 60)")
        ->needs("--soak");
    AddEnginesFile(command, health_.engines_file);
    AddSpanOption(command, "--deadline", "How long to wait for busy devices (default: 10m)",
                  [this](absl::Duration span) { health_.deadline = span; });
    AddKeyValueOption(command, "--label", health_.devices.labels, "Agents with this label");
    for (const std::string& name :
         Columns{col::kAgent, col::kHardwareId, col::kDeviceId, col::kDeviceName, col::kDeviceKind,
                 col::kVendor, col::kBackend, col::kDriver}) {
      command
          .add_option("--" + absl::StrReplaceAll(name, {{"_", "-"}}), health_.devices.columns[name])
          ->allow_extra_args(false)
          ->group("");
    }
    command.footer(
        "A device's columns are filters, as in --agent 'rack-a-*' --device-kind discrete-gpu.");
  }

  CommandSet& set_;
  BenchOptions bench_;
  TuneOptions tune_;
  HealthOptions health_;
};

}  // namespace

std::shared_ptr<void> DeclareTaskCommands(CommandSet& set) {
  return std::make_shared<TaskFlags>(set);
}

}  // namespace ridgeline
