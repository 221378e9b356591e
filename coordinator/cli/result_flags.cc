// The commands that read results, or carry them in and out.
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include "coordinator/analysis/history.h"
#include "coordinator/cli/command_set.h"
#include "measure/columns.h"

namespace ridgeline {
namespace {

constexpr const char* kColumnsHelp =
    "Print only these columns; `main` stands for the chief ones, and `all` for all";

constexpr const char* kModelHelp =
    "A name such as gpt-oss-20b, a GGUF file, a folder, an id on the Hub or {layers: …}";

// Takes one word, with commas between its values.
CLI::Option* AddListOption(CLI::App& command, const char* flag, std::vector<std::string>& list,
                           const char* help) {
  return command.add_option(flag, list, help)
      ->type_name("NAME,…")
      ->delimiter(',')
      ->allow_extra_args(false);
}

// Takes "5" or "5%", and gives `store` 0.05.
void AddPercentOption(CLI::App& command, const std::string& flag, const std::string& help,
                      const std::function<void(double)>& store) {
  const auto parse = [flag, store](const std::string& text) {
    double percent = 0;
    if (!absl::SimpleAtod(absl::StripSuffix(text, "%"), &percent) ||
        !(percent >= 0 && percent < 1e6)) {
      throw CLI::ValidationError(flag + " " + text, "give a percentage, such as 5 or 5%");
    }
    store(percent / 100);
  };
  command.add_option_function<std::string>(flag, parse, help)->type_name("PERCENT");
}

void AddRatioOptions(CLI::App& command, RatioOptions& options, const std::string& failure_help) {
  AddPercentOption(
      command, "--margin",
      absl::StrCat("The difference that counts as none (default: ", 100 * options.margin, "%)"),
      [&options](double fraction) { options.margin = fraction; });
  AddPercentOption(command, "--fail-if-slower", failure_help,
                   [&options](double fraction) { options.fail_if_slower = fraction; });
  command
      .add_option("--relative-to", options.relative_to,
                  "Divide each result by this set-up's, which took turns with it")
      ->type_name("COLUMN=VALUE")
      ->take_last();
  AddListOption(command, "--columns", options.columns, kColumnsHelp);
}

class ResultFlags {
 public:
  explicit ResultFlags(CommandSet& set) : set_(set) {
    AddQuery();
    AddExplain();
    AddCompare();
    AddHistory();
    AddInspect();
    AddPredict();
    AddImport();
    AddWriters();
  }

 private:
  // Of the columns, only those that pass `wanted`.
  void AddFilters(
      CLI::App& command,
      const std::function<bool(const Column&)>& wanted = [](const Column&) { return true; }) {
    command.add_option("--sweep", filters_.sweeps, "Sweeps, by id or name")
        ->type_name("SWEEP,…")
        ->allow_extra_args(false);
    AddKeyValueOption(command, "--label", filters_.labels, "Agents with this label");
    AddKeyValueOption(command, "--tag", filters_.tags, "Sweeps with this tag");
    command
        .add_option("--since", filters_.since,
                    "Measured from: 2026-01-31, 2026-01-31T09:00, 2h, 7d")
        ->type_name("TIME");
    command.add_option("--until", filters_.until, "Measured up to")->type_name("TIME");
    for (const Column* column : ResultColumns()) {
      if (!wanted(*column)) continue;
      const std::string& name = column->name;
      command.add_option("--" + absl::StrReplaceAll(name, {{"_", "-"}}), filters_.columns[name])
          ->allow_extra_args(false)
          ->group("");
    }
    command.footer(
        "Every column of the results is a filter too, as in --model gpt2-small --batch-size 4,8 "
        "--device-name '*EPYC*'.");
  }

  static void AddPrices(CLI::App& command, std::string& file) {
    command
        .add_option("--prices", file,
                    "A table of devices' prices, which gives the cost of a million tokens")
        ->type_name("FILE");
  }

  void AddQuery() {
    CLI::App& command = set_.AddClient("query", "Print results", [this] {
      return Query(set_.endpoint, filters_, query_, set_.format);
    });
    const std::array shaping = {
        AddListOption(command, "--columns", query_.columns, kColumnsHelp),
        AddListOption(command, "--sort", query_.sort,
                      "Sort by these columns; NAME:desc is from the largest"),
        command.add_option("--limit", query_.limit, "Print at most this many rows")
            ->type_name("N")
            ->check(CLI::Range(0.0, 1e15).description("")),
        command.add_flag("--latest", query_.latest,
                         "Only the newest result of each case on each device")};
    CLI::Option* sql =
        command.add_option("--sql", query_.sql, "Run one SELECT, as on the view `results`");
    CLI::Option* rank =
        command.add_flag("--rank", query_.rank, "Rank the devices on the cases that they share");
    CLI::Option* pivot =
        command.add_flag("--pivot", query_.pivot, "A column for each device, with its speed-up");
    CLI::Option* best = command.add_flag(
        "--best", query_.best, "Rank each piece of hardware at its best back end and precision");
    const std::array modes = {
        sql,
        rank,
        pivot,
        AddListOption(command, "--group-by", query_.group_by,
                      "Aggregate by these columns, over the cases that the groups share"),
        command
            .add_option(
                "--budget", query_.budget,
                "Find the largest load within limits: 100ms, or ttft_p99=500ms,tpot_p99=50ms")
            ->type_name("[STATISTIC=]TIME,…"),
        command.add_flag("--raw-samples", query_.raw_samples, "Print a row for each timed run")};
    AddPrices(command, query_.prices);
    command.add_option("--baseline", query_.baseline, "For --pivot: part of a device's name or id")
        ->needs(pivot);
    AddSpanOption(command, "--timeout", "For --sql (default: 10s)",
                  [this](absl::Duration span) { query_.sql_timeout = span; });
    // Unlike `excludes`, this keeps --help short.
    command.callback([=] {
      std::vector<std::string> chosen;
      for (const CLI::Option* mode : modes) {
        if (mode->count() > 0 || (mode == rank && best->count() > 0))
          chosen.push_back(mode->get_name());
      }
      for (const CLI::Option* option : shaping) {
        if (option->count() > 0 && sql->count() > 0) chosen.push_back(option->get_name());
      }
      if (chosen.size() > 1)
        throw CLI::ValidationError(chosen[0], "it cannot go with " + chosen[1]);
    });
    AddFilters(command);
  }

  void AddInspect() {
    CLI::App& command =
        set_.AddClient("inspect", "Print a model's sizes and costs, from its header alone",
                       [this] { return Inspect(set_.endpoint, inspect_, set_.format); });
    command.add_option("MODEL", inspect_.model, kModelHelp)->type_name("")->required();
    command
        .add_option("--context", inspect_.context,
                    "Positions of each sequence (default: the model's own)")
        ->type_name("N")
        ->check(CLI::Range(1, 1 << 24).description(""));
    command.add_option("--batch-size", inspect_.batch_size, "Sequences (default: 1)")
        ->type_name("B")
        ->check(CLI::Range(1, 1 << 16).description(""));
    command.add_option("--kv-type", inspect_.kv_type, "fp32, fp16, bf16 or q8_0 (default: fp16)");
    command.add_option("--precision", inspect_.precision, "Estimate it in another, such as q4_k_m");
  }

  void AddPredict() {
    CLI::App& command =
        set_.AddClient("predict", "Predict a case that was never run, on each device",
                       [this] { return Predict(set_.endpoint, filters_, predict_, set_.format); });

    const auto figure = RealRange(1e-6, 1e12);
    command.add_option("--model", predict_.model, kModelHelp)->required();
    for (const Key* key : CountKeys()) {
      if (key->fallback == kNone) continue;  // Shapes a load, which is not predicted.
      int64_t& count = predict_.counts.*key->count;
      if (!key->fallback.empty()) count = std::stoll(std::string(key->fallback));
      command
          .add_option("--" + absl::StrReplaceAll(key->column, {{"_", "-"}}), count,
                      absl::StrCat("As `", key->sweep_key, "` in a sweep",
                                   count > 0 ? absl::StrCat(" (default: ", count, ")") : ""))
          ->required(count < key->least)
          ->check(CLI::Range(key->least, kLargestShape.context).description(""));
    }
    command.add_option("--phase", predict_.phase, "Default: forward");
    command.add_option("--precision", predict_.precision,
                       "Any of GGUF's types too (default: its file's or maker's, or fp32)");
    command.add_option("--kv-type", predict_.kv_type, "Default: the precision's own");
    AddPrices(command, predict_.prices);
    command.add_option("--kernels", predict_.kernels, "Default: tuned");
    command.add_option("--from-model", predict_.from_models, "Use only these models' results")
        ->type_name("MODEL,…")
        ->allow_extra_args(false);
    CLI::Option* gflops = command
                              .add_option("--gflops", predict_.gflops_per_sec,
                                          "Estimate for hardware with this peak, in GFLOP/s…")
                              ->check(figure);
    AddListOption(command, "--device", predict_.devices,
                  "Estimate for these datasheets: names, patterns or `all`")
        ->excludes(gflops);
    gflops->needs(
        command
            .add_option("--bandwidth", predict_.gbytes_per_sec, "…this memory bandwidth, in GB/s…")
            ->check(figure)
            ->needs(gflops));
    command
        .add_option("--launch-us", predict_.launch_microseconds,
                    "…this cost of a launch, in µs (default: as fitted)…")
        ->check(figure)
        ->needs(gflops);
    command
        .add_option("--weight-bits", predict_.weight_bits,
                    "…weights of this size, for a precision that Ridgeline lacks…")
        ->check(RealRange(1, 32))
        ->needs(gflops);
    command
        .add_option("--memory-gb", predict_.memory_gbytes,
                    "…and this much memory, which also replaces a datasheet's")
        ->check(figure);
    AddFilters(command, [](const Column& column) {
      return column.of == Of::kPlace || column.name == col::kThreads ||
             column.name == col::kResultId;
    });
    command.footer(
        "A device's columns are filters, as in --device-kind cpu --device-name '*EPYC*' --threads "
        "8.");
  }

  void AddImport() {
    CLI::App& command = set_.AddClient("import", "Add exports, or other tools' results", [this] {
      return Import(set_.endpoint, files_, hints_, set_.format);
    });
    command.add_option("FILE", files_, "Each goes in whole or not at all")
        ->type_name("")
        ->required();
    command.add_option("--model", hints_.model, "For rows that name none");
    command
        .add_option("--model-file", hints_.model_file,
                    "The GGUF file that the rows ran, for its exact costs")
        ->type_name("FILE");
    command.add_option("--device-name", hints_.device_name, "For rows that name none");
  }

  void AddExplain() {
    CLI::App& explain =
        set_.AddClient("explain", "Say what limits each device, and what would help",
                       [this] { return Explain(set_.endpoint, filters_, explain_, set_.format); });
    explain.add_flag("--full", explain_.full, "Every finding, with its tables");
    explain.add_flag("--experiments", explain_.experiments,
                     "Only what sweeps showed by varying one thing, such as the precision");
    AddFilters(explain);
  }

  void AddCompare() {
    CLI::App& command =
        set_.AddClient("compare", "Set two sweeps or selections side by side, case by case",
                       [this] { return Compare(set_.endpoint, filters_, compare_, set_.format); });
    command.add_option("A", compare_.a, "The baseline: a sweep, or column=value[,column=value…]")
        ->type_name("")
        ->required();
    command.add_option("B", compare_.b, "The same. A ratio is B's latency over A's")
        ->type_name("")
        ->required();
    AddListOption(command, "--group-by", compare_.group_by,
                  "Print geometric means by these columns");
    AddRatioOptions(command, compare_.ratios,
                    "Exit with 1 if a case is this much slower, broken or missing; 3 if unsure");
    AddFilters(command);
  }

  void AddHistory() {
    CLI::App& command = set_.AddClient(
        "history", "Find the lasting changes in each case's speed, and when they came",
        [this] { return ShowHistory(set_.endpoint, filters_, history_, set_.format); });
    AddRatioOptions(command, history_,
                    "Exit with 1 if a case is now this much slower, or broken; 3 if unsure");
    AddFilters(command);
  }

  // The commands that write the results that pass filters to a file.
  void AddWriters() {
    const auto add = [this](const char* name, const char* help, auto write) -> CLI::App& {
      CLI::App& command = set_.AddConnected(
          name, help, [this, write] { return write(set_.endpoint, filters_, output_); });
      command.add_option("-o,--output", output_, "The file to write; - is standard output")
          ->type_name("FILE")
          ->required();
      AddFilters(command);
      return command;
    };
    add("export", "Write results with all behind them, for another database to import", Export);
    AddPrices(add("report", "Write one HTML page of findings and charts",
                  [this](const auto& endpoint, const auto& filters, const auto& file) {
                    return WriteReport(endpoint, filters, query_.prices, file);
                  }),
              query_.prices);
    add("trace", "Write profiled runs as a trace that Perfetto opens", WriteTrace);
    AddPlotOptions(add("plot", "Draw a figure for a paper, as SVG or PDF",
                       [this](const auto& endpoint, const auto& filters, const auto& file) {
                         return WritePlot(endpoint, filters, plot_, file);
                       }));
  }

  void AddPlotOptions(CLI::App& command) {
    CLI::Option* roofline =
        command.add_flag("--roofline", plot_.roofline, "Draw the cases under their ceilings");
    command.add_option("--x", plot_.x, "Any column, or `tokens` for those in a pass")
        ->type_name("COLUMN")
        ->excludes(roofline);
    command.add_option("--y", plot_.y, "A column of numbers")
        ->type_name("COLUMN")
        ->excludes(roofline);
    AddListOption(command, "--series", plot_.series,
                  "A line for each value of these, or of `device`")
        ->type_name("COLUMN,…");
    AddListOption(command, "--log", plot_.logarithmic, "Make these axes logarithmic")
        ->type_name("x,y")
        ->check(CLI::IsMember({"x", "y"}).description(""));
  }

  CommandSet& set_;
  FilterFlags filters_;
  QueryOptions query_;
  ExplainOptions explain_;
  CompareOptions compare_;
  RatioOptions history_{.margin = kHistoryMargin};
  InspectOptions inspect_;
  PredictOptions predict_;
  PlotOptions plot_;
  std::vector<std::string> files_;
  ImportHints hints_;
  std::string output_;
};

}  // namespace

std::shared_ptr<void> DeclareResultCommands(CommandSet& set) {
  return std::make_shared<ResultFlags>(set);
}

}  // namespace ridgeline
