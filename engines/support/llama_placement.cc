#include "engines/support/llama_placement.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <regex>
#include <set>

#include "engines/support/llama_log.h"
#include "model/headers/header_keys.h"
#include "model/headers/inventory.h"

namespace ridgeline {
namespace {

constexpr double kMebibyte = 1 << 20;

// A trial load before the model's has empty buffers, and a draft's come after it.
std::map<std::string, double> GpuBuffersIn(const std::string& log) {
  std::map<std::string, double> buffers;
  for (const auto& line : FindInLines(log, R"((\S+) model buffer size = +(\d{1,9}\.\d\d) MiB)")) {
    const bool is_on_host =
        line[1].starts_with("CPU") || line[1].ends_with("_Host") || line[1] == "AMX";
    if (!is_on_host && std::stod(line[2]) > 0)
      buffers.emplace(line[1], std::stod(line[2]) * kMebibyte);
  }
  return buffers;
}

// The patterns of tensors that --override-tensor keeps on the CPU.
std::vector<std::regex> OverridesIn(const std::vector<std::string>& args) {
  std::vector<std::regex> patterns;
  for (size_t i = 1; i < args.size(); ++i) {
    if (!HasArgument({args[i - 1]}, " -ot --override-tensor ")) continue;
    for (const std::string_view rule : absl::StrSplit(args[i], ',')) {
      if (rule.ends_with("=CPU"))
        patterns.emplace_back(std::string(rule.substr(0, rule.size() - 4)));
    }
  }
  return patterns;
}

class Layout {
 public:
  Layout(const Inventory& inventory, const std::vector<std::string>& args, int64_t first_gpu_layer)
      : inventory_(inventory), first_gpu_layer_(first_gpu_layer) {
    const std::vector<std::regex> overrides = OverridesIn(args);
    std::vector<const ListedTensor*> tensors;
    tensors.reserve(inventory.tensors.size() + 1);
    for (const ListedTensor& tensor : inventory.tensors) tensors.push_back(&tensor);
    if (inventory.tied_head) tensors.push_back(&*inventory.tied_head);
    for (const ListedTensor* tensor : tensors) {
      const auto matches = [&](const std::regex& pattern) {
        return std::regex_search(tensor->name, pattern);
      };
      if (tensor->role != ListedTensor::Role::kTable && tensor->layer >= first_gpu_layer &&
          std::ranges::none_of(overrides, matches))
        offered_.insert(tensor);
    }
  }

  // Tries the choices that the log leaves open, and keeps the one that comes nearest.
  void FitTo(double gpu_bytes, bool may_keep_experts) {
    Choice best;
    double least = INFINITY;
    for (int64_t kept = 0; kept <= (may_keep_experts ? inventory_.layers : 0); ++kept) {
      for (const bool loads_drafts : {true, false}) {
        choice_ = {kept, loads_drafts};
        const std::vector<double> layers = GpuBytesByLayer();
        const double miss = std::abs(std::reduce(layers.begin(), layers.end()) - gpu_bytes);
        if (miss < least) std::tie(least, best) = std::pair(miss, choice_);
      }
    }
    choice_ = best;
  }

  bool IsOnGpu(int64_t layer, const ListedTensor* tensor) const {
    if (tensor == nullptr) return layer >= first_gpu_layer_;
    const bool is_routed = tensor->name.find("_exps.") != std::string::npos;
    return offered_.contains(tensor) && !(is_routed && layer < choice_.expert_layers_kept) &&
           (choice_.loads_drafts || tensor->role != ListedTensor::Role::kResting);
  }

  std::vector<double> GpuBytesByLayer() const {
    std::vector<double> bytes(inventory_.layers + 1);
    for (const ListedTensor* tensor : offered_)
      bytes[tensor->layer] += IsOnGpu(tensor->layer, tensor) ? tensor->bytes : 0;
    return bytes;
  }

 private:
  struct Choice {
    int64_t expert_layers_kept = 0;  // On the CPU, from the first.
    bool loads_drafts = true;
  };

  const Inventory& inventory_;
  int64_t first_gpu_layer_;
  std::set<const ListedTensor*> offered_;
  Choice choice_;
};

// Each GPU takes a run of layers. Gives the index of each layer's, if those fill the buffers.
std::optional<std::vector<int64_t>> DealLayers(const std::vector<double>& layers,
                                               const std::vector<double>& buffers) {
  std::vector<int64_t> gpus;
  std::vector<double> dealt(buffers.size());
  size_t gpu = 0;
  for (const double bytes : layers) {
    while (gpu + 1 < buffers.size() && dealt[gpu] + bytes / 2 > buffers[gpu]) ++gpu;
    dealt[gpu] += bytes;
    gpus.push_back(static_cast<int64_t>(gpu));
  }
  // Buffers are padded, and their sizes are printed in hundredths.
  const auto agree = [](double ours, double theirs) {
    return std::abs(ours - theirs) <= 0.01 * theirs + 0.011 * kMebibyte;
  };
  return std::ranges::equal(dealt, buffers, agree) ? std::optional(gpus) : std::nullopt;
}

bool MayKeepExperts(const std::vector<std::string>& args) {
  return HasArgument(args, " -cmoe --cpu-moe -ncmoe --n-cpu-moe ") ||
         std::getenv("LLAMA_ARG_CPU_MOE") != nullptr ||
         std::getenv("LLAMA_ARG_N_CPU_MOE") != nullptr;
}

}  // namespace

bool HasArgument(const std::vector<std::string>& args, std::string_view names) {
  return std::ranges::any_of(args, [&](const std::string& word) {
    return IsListed(names, absl::StrReplaceAll(word, {{"_", "-"}}));
  });
}

std::optional<Ledger> PlacedLedger(const std::string& log, const LlamaStart& start) {
  const Inventory inventory = ReadInventory(start.file);
  const auto offloads = FindInLines(log, R"(offloaded (\d{1,9})/(\d{1,9}) layers)");
  std::map<std::string, double> logged = GpuBuffersIn(log);
  std::vector<std::string> places = start.devices;
  if (places.empty()) std::ranges::copy(logged | std::views::keys, std::back_inserter(places));
  std::vector<double> buffers(places.size());
  std::ranges::transform(places, buffers.begin(),
                         [&](const std::string& name) { return logged[name]; });
  // Any other buffer is of a split by rows, or of another machine.
  if (offloads.empty() || places.empty() || logged.size() != places.size()) return std::nullopt;

  Layout layout(inventory, start.args, std::stoll(offloads[0][2]) - std::stoll(offloads[0][1]));
  layout.FitTo(std::reduce(buffers.begin(), buffers.end()), MayKeepExperts(start.args));
  const std::optional<std::vector<int64_t>> gpus = DealLayers(layout.GpuBytesByLayer(), buffers);
  if (!gpus) return std::nullopt;
  Ledger ledger = LedgerOf(inventory, [&](int64_t layer, const ListedTensor* tensor) {
    return layout.IsOnGpu(layer, tensor) ? gpus->at(layer) : std::ssize(places);
  });
  const int64_t last = std::ranges::max(ledger.stages, {}, &Stage::place).place;
  places.emplace_back(kHostPlace);
  if (last > 0) ledger.places.assign(places.begin(), places.begin() + last + 1);
  return ledger;
}

}  // namespace ridgeline
