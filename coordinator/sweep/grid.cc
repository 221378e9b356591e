#include "coordinator/sweep/grid.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <bit>
#include <map>
#include <set>

#include "common/rpc/case_fields.h"
#include "common/rpc/conversions.h"
#include "common/text/key_values.h"
#include "common/text/spelling.h"
#include "coordinator/sweep/models.h"
#include "coordinator/sweep/sweep_file.h"
#include "measure/columns.h"
#include "measure/formats.h"
#include "measure/matmul.h"
#include "measure/sparsity.h"
#include "model/formats/gguf_names.h"

namespace ridgeline {
namespace {

bool IsNone(const Value& item) {
  return item.node().kind == YamlNode::Kind::kScalar && absl::EqualsIgnoreCase(item.Text(), kNone);
}

std::string ReadSparsity(const Value& item) {
  if (item.Text() == kTwoOfFour) return item.Text();
  if (absl::StrContains(item.Text(), ':'))
    item.Refuse("the only pattern is 2:4; give that, or a share such as 80%");
  const std::string percent = absl::StrCat(100 * item.Fraction());
  if (percent == "100") item.Refuse("that leaves no weights; give a share such as 80%");
  return percent + "%";
}

Cell ReadItem(const Key& key, const Value& item) {
  if (key.fallback == kNone && IsNone(item)) return key.most > 0 ? Cell(int64_t{0}) : Cell("");
  if (key.column == col::kDraft) return ReadModel(item).name();
  if (key.column == col::kPrompts) return item.Text();
  if (key.column == col::kSparsity) return ReadSparsity(item);
  if (!key.words.empty()) {
    const bool is_type = key.column == col::kPrecision || key.column == col::kKvType;
    const std::string word = is_type ? CanonicalPrecision(item.Text()) : item.Text();
    return std::ranges::count(key.words, word) > 0 ? word : item.Choice(key.words);
  }
  if (key.rate != nullptr) return item.Real(0.001, static_cast<double>(key.most));
  if (key.takes_names) {
    if (!IsPlainName(item.Text()))
      item.Refuse("'", item.Text(), "' is no name; give one that `coordinator agents` lists");
    return item.Text() == key.fallback ? "" : item.Text();
  }
  if (key.takes_all && absl::ascii_isalpha(item.Text().front())) {
    if (absl::AsciiStrToLower(item.Text()) == "all") return int64_t{0};
    const bool is_threads = key.column == col::kThreads;
    if (is_threads && absl::EqualsIgnoreCase(item.Text(), "physical")) return kPhysicalCores;
    item.Refuse("'", item.Text(), "' is unknown; give a count, ", is_threads ? "'physical' " : "",
                "or 'all'");
  }
  const int64_t count = item.Integer(key.least, key.most);
  if (key.column == col::kWarps && !std::has_single_bit(static_cast<uint64_t>(count)))
    item.Refuse(count, " is no power of two; give 1, 2, 4, 8, 16, 32 or 'all'");
  return count;
}

// Each choice of one value for every setting, from a map or from a list of maps.
std::vector<Cell> ReadSettings(const Value& list) {
  std::vector<Cell> all;
  for (const Value& map : list.Items()) {
    if (map.node().kind != YamlNode::Kind::kMap && !IsNone(map))
      map.Refuse("write them as {flash_attn: [on, off], ubatch: [256, 512]}");
    std::vector<KeyValues> choices = {{}};
    for (const YamlNode& setting : map.node().children) {
      if (!IsPlainName(setting.key))
        map.Refuse("give the names that the engine's owner has listed");
      const std::vector<std::string> values = Value(setting, setting.key).Distinct(&Value::Text);
      if (all.size() + choices.size() * values.size() > kMaxCases)
        map.Refuse("they multiply to more than the limit of ", kMaxCases, " cases; shorten them");
      for (const KeyValues& before : std::exchange(choices, {})) {
        for (const std::string& value : values) {
          if (value.size() > 200) map.Refuse("a value is over the limit of 200 bytes");
          choices.emplace_back(before)[setting.key] = value;
        }
      }
    }
    for (const KeyValues& choice : choices) all.emplace_back(SettingsText(choice));
  }
  return all;
}

// The keys of a part of the grid, and behind them those of the whole sweep.
class GridKeys {
 public:
  explicit GridKeys(const Section& sweep, std::optional<Section> part = std::nullopt)
      : sweep_(sweep), part_(std::move(part)) {}

  std::optional<Value> Find(std::string_view key) const { return Holder(key).Find(key); }
  Value Require(std::string_view key, std::string_view example) const {
    return Holder(key).Require(key, example);
  }

 private:
  const Section& Holder(std::string_view key) const {
    return part_ && (part_->Find(key) || !sweep_.Find(key)) ? *part_ : sweep_;
  }

  const Section& sweep_;
  std::optional<Section> part_;
};

// One key's values.
struct Axis {
  Key key;
  std::vector<Cell> values;
};

Axis ReadAxis(const Key& key, const GridKeys& sweep, std::vector<Cell> fallback = {}) {
  const auto read = [&](const Value& list) {
    if (key.column == col::kSettings) return Axis{key, ReadSettings(list)};
    return Axis{key, list.Distinct([&](const Value& item) { return ReadItem(key, item); })};
  };
  if (const std::optional<Value> list = sweep.Find(key.sweep_key)) return read(*list);
  if (!fallback.empty()) return {key, std::move(fallback)};
  if (key.is_optional) return {key, {key.rate != nullptr ? Cell(0.0) : Cell("")}};
  if (key.fallback.empty()) return read(sweep.Require(key.sweep_key, "[1, 16]"));
  const YamlNode usual{.kind = YamlNode::Kind::kScalar, .text = std::string(key.fallback)};
  return read(Value(usual, std::string(key.sweep_key)));
}

// Adds a case for every choice from the axes, with `next` holding the choices so far.
void Multiply(std::span<const Axis> axes, v1::Case next, const Value& file, v1::Plan& plan) {
  if (axes.empty()) {
    if (plan.cases_size() == kMaxCases)
      file.Refuse("the lists multiply to more than the limit of ", kMaxCases,
                  " cases; shorten them, or split the sweep");
    *plan.add_cases() = std::move(next);
    return;
  }
  const auto& [key, values] = axes.front();
  const std::string& phase = next.work().phase();
  if (!phase.empty() && !key.applies(ParsePhase(phase)))
    return Multiply(axes.subspan(1), next, file, plan);
  for (const Cell& value : values) {
    if (key.part == Key::Part::kSetup) {
      SetField(*next.mutable_setup(), key, value);
    } else {
      SetField(*next.mutable_work(), key, value);
    }
    Multiply(axes.subspan(1), next, file, plan);
  }
}

// A choice that changes nothing makes no case of its own.
void DropIdleChoices(v1::Plan& plan) {
  std::set<std::string> seen;
  google::protobuf::RepeatedPtrField<v1::Case> kept;
  for (v1::Case& next : *plan.mutable_cases()) {
    const Phase phase = ParsePhase(next.work().phase());
    if (phase != Phase::kGenerate) next.mutable_setup()->clear_draft();
    if (!TraitsOf(phase).needs_server) next.mutable_setup()->clear_prompts();
    if (!next.setup().prompts().empty()) next.mutable_work()->set_sequence_length(1);
    if (next.setup().engine().empty()) next.mutable_setup()->clear_names_no_precision();
    if (next.setup().engine().empty()) next.mutable_setup()->clear_settings();
    if (next.setup().draft().empty()) next.mutable_setup()->clear_draft_tokens();
    if (!TraitsOf(phase).uses_cache ||
        next.setup().kv_type() == OwnKvType(next.setup().precision()))
      next.mutable_setup()->clear_kv_type();
    if (seen.insert(next.SerializeAsString()).second) *kept.Add() = std::move(next);
  }
  plan.mutable_cases()->Swap(&kept);
}

// A draft has random weights if its target does.
void AttachDrafts(const Value& drafts, v1::Plan& plan) {
  std::map<std::string, std::pair<v1::Model, Value>> by_name;
  for (const Value& item : drafts.Items()) {
    if (IsNone(item)) continue;
    const v1::Model model = ReadModel(item);
    if (by_name.try_emplace(model.name(), model, item).first->second.first.SerializeAsString() !=
        model.SerializeAsString())
      item.Refuse("two different models are named '", model.name(), "'; rename one");
  }
  bool is_used = by_name.empty();
  for (v1::Case& next : *plan.mutable_cases()) {
    v1::Setup& setup = *next.mutable_setup();
    if (setup.draft().empty()) continue;
    is_used = true;
    const auto& [draft, item] = by_name.at(setup.draft());
    const v1::Model& target = setup.model();
    if (draft.has_shape() && target.has_shape() &&
        draft.shape().vocab() != target.shape().vocab()) {
      item.Refuse(draft.name(), " has a vocabulary of ", draft.shape().vocab(), ", and ",
                  target.name(), " one of ", target.shape().vocab(),
                  "; choose a draft with the same tokenizer");
    }
    *setup.mutable_draft_model() = draft;
    if (target.weights() == kRandom) setup.mutable_draft_model()->set_weights(kRandom);
  }
  if (!is_used) drafts.Refuse("only the generate phase has a draft; add `phases: [generate]`");
}

void CheckContexts(const GridKeys& sweep, const v1::Plan& plan) {
  const Key& length = *FindKey(col::kSequenceLength);
  for (const v1::Case& next : plan.cases()) {
    const v1::Model& model = next.setup().model();
    if (!model.has_shape() || !next.setup().prompts().empty()) continue;
    const auto overflow =
        ContextOverflow(FromProto(next.work()), {.context = model.shape().context()});
    if (!overflow) continue;
    for (const Value& item : sweep.Require(length.sweep_key, "").Items()) {
      if (ReadItem(length, item) == Cell(next.work().sequence_length()))
        item.Refuse("for ", model.name(), ", ", *overflow);
    }
  }
}

void RefuseKeysOf(Key::Workloads other, const GridKeys& sweep, const char* reason) {
  for (const Key& key : Keys()) {
    if (key.workloads != other || key.sweep_key.empty()) continue;
    if (const std::optional<Value> value = sweep.Find(key.sweep_key)) value->Refuse(reason);
  }
}

bool HasOnlyPromptsOfFiles(const GridKeys& sweep) {
  const auto is_served = [](const Cell& phase) {
    return TraitsOfPhase(ExactText(phase)).needs_server;
  };
  return std::ranges::count(ReadAxis(*FindKey(col::kPrompts), sweep).values, Cell("")) == 0 &&
         std::ranges::all_of(ReadAxis(*FindKey(col::kPhase), sweep).values, is_served);
}

void ExpandModelCases(const Value& file, const GridKeys& sweep, v1::Plan& plan) {
  RefuseKeysOf(Key::Workloads::kMatmul, sweep,
               "only `workload: matmul` has it; add that, or remove this key");
  std::vector<std::string> weights;
  for (const Cell& kind : ReadAxis(*FindKey("weights"), sweep).values)
    weights.push_back(ExactText(kind));
  const std::vector<v1::Model> models =
      ReadModels(sweep.Require("models", "[gpt2-small]"), weights);
  std::vector<Axis> axes;
  for (const std::string& column : Without(CaseColumns(), {"model"})) {
    const Key& key = *FindKey(column);
    if (column == col::kSequenceLength && HasOnlyPromptsOfFiles(sweep)) {
      axes.push_back(ReadAxis(key, sweep, {int64_t{1}}));
    } else if (!key.sweep_key.empty()) {
      axes.push_back(ReadAxis(key, sweep));
    }
  }
  std::vector<Axis> of_a_file = axes;
  for (Axis& axis : of_a_file) {
    if (axis.key.column == col::kPrecision && !sweep.Find(axis.key.sweep_key)) axis.values = {""};
  }
  const std::optional<Value> quality = sweep.Find(kMeasuresQuality);
  for (const v1::Model& model : models) {
    v1::Case first;
    *first.mutable_setup()->mutable_model() = model;
    first.mutable_setup()->set_names_no_precision(!sweep.Find("precisions"));
    first.mutable_setup()->set_quality(quality && quality->Boolean() && model.weights() != kRandom);
    Multiply(IsGgufName(model.location()) ? of_a_file : axes, first, file, plan);
  }
  DropIdleChoices(plan);
  if (const std::optional<Value> drafts = sweep.Find("drafts")) AttachDrafts(*drafts, plan);
  CheckContexts(sweep, plan);
}

void ExpandMatmulCases(const Value& file, const GridKeys& sweep, v1::Plan& plan) {
  RefuseKeysOf(Key::Workloads::kModels, sweep, "`workload: matmul` has no model; remove this key");
  if (const std::optional<Value> quality = sweep.Find(kMeasuresQuality))
    quality->Refuse("`workload: matmul` has no model; remove this key");
  Key kernels = *FindKey("kernels");
  kernels.words = kMatmulKernelNames;
  const std::array axes = {
      ReadAxis(*FindKey("precision"), sweep), ReadAxis(kernels, sweep, {"naive", "tiled"}),
      ReadAxis(*FindKey("threads"), sweep),
      ReadAxis(*FindKey("warps"), sweep, {1L, 2L, 4L, 8L, 16L, kMostWarps, 0L})};
  if (axes.front().values != std::vector<Cell>{"fp32"})
    sweep.Require("precisions", "").Refuse("`workload: matmul` has only fp32; remove this key");
  v1::Case first;
  first.mutable_setup()->set_workload(kMatmulWorkload);
  Multiply(axes, first, file, plan);
}

void ExpandHealthCase(const GridKeys& sweep, v1::Plan& plan) {
  for (const Key::Workloads other :
       {Key::Workloads::kAll, Key::Workloads::kModels, Key::Workloads::kMatmul})
    RefuseKeysOf(other, sweep, "`workload: health` has no grid; remove this key");
  plan.add_cases()->mutable_setup()->set_workload(kHealthWorkload);
}

std::vector<GridKeys> PartsOf(const Section& sweep) {
  const std::optional<Value> list = sweep.Find("parts");
  if (!list) return {GridKeys(sweep)};
  const std::vector<std::string_view> keys = GridKeyNames();
  std::vector<GridKeys> parts;
  for (const Value& part : list->Items()) parts.emplace_back(sweep, Section(part, keys));
  return parts;
}

}  // namespace

std::vector<std::string_view> GridKeyNames() {
  std::vector<std::string_view> names;
  for (const Key& key : Keys()) {
    if (!key.sweep_key.empty()) names.push_back(key.sweep_key);
  }
  return names;
}

void ExpandGrid(const Value& file, const Section& sweep, v1::Plan& plan) {
  constexpr std::array<std::string_view, 3> kWorkloads = {kModelWorkload, kMatmulWorkload,
                                                          kHealthWorkload};
  const std::optional<Value> named = sweep.Find("workload");
  const std::string workload = named ? named->Choice(kWorkloads) : kModelWorkload;
  std::set<std::string> seen;
  int64_t count = 0;
  for (const GridKeys& part : PartsOf(sweep)) {
    v1::Plan own;
    if (workload == kHealthWorkload) ExpandHealthCase(part, own);
    if (workload == kMatmulWorkload) ExpandMatmulCases(file, part, own);
    if (workload == kModelWorkload) ExpandModelCases(file, part, own);
    count += own.cases_size();
    if (count > kMaxCases)
      file.Refuse("the parts add up to more than the limit of ", kMaxCases,
                  " cases; split the sweep");
    for (v1::Case& next : *own.mutable_cases()) {
      if (seen.insert(next.SerializeAsString()).second) *plan.add_cases() = std::move(next);
    }
  }
}

}  // namespace ridgeline
