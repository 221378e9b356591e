#include "coordinator/analysis/estimator.h"

#include <cmath>
#include <numeric>

#include "common/text/cells.h"
#include "model/families/family.h"
#include "model/headers/estimates.h"
#include "model/headers/published_shapes.h"

namespace ridgeline {
namespace {

// The parts of a time.
enum TimePart { kWeightTraffic, kCacheTraffic, kProducts, kScores, kLaunches, kTimeParts };

// The standard deviations of a part's factor, as a logarithm, among runs that share each thing.
struct Spreads {
  double all, vendor, generation, device;
  double mixtures;  // Of all, and again of one vendor.
  double family;    // The model's.
  double floats;    // Unquantized models, of one vendor.
  double size;      // For each factor of e in the device's peak for that part.
  double alone;
  double memory;  // Its own, or shared with the CPU.
};

// clang-format off
constexpr std::array<Spreads, kTimeParts> kSpreads = {{
    {0.14, 0.05, 0.08, 0.04, 0.05, 0.05, 0.05, 0.05, 0.03, 0.07},
    {0.36, 0.20, 0.10, 0.10, 0.10, 0.23, 0.05, 0.10, 0.10, 0.05},
    {0.45, 0.25, 0.49, 0.09, 0.25, 0.20, 0.44, 0.18, 0.08, 0.10},
    {0.49, 0.13, 0.11, 0.07, 0.07, 0.25, 0.05, 0.11, 0.10, 0.05},
    {0.55, 0.22, 0.17, 0.11, 0.13, 0.11, 0.10, 0.05, 0.10, 0.09}}};
// clang-format on

// What llama.cpp launches for an operator, beside what it does for a plain one.
double LaunchesFor(Operator op, const Ledger& model) {
  const bool is_latent = std::ranges::any_of(
      model.stages, [](const Stage& stage) { return stage.prompt_pair_flops > 0; });
  if (op == Operator::kAttention) return is_latent ? 4 : 1;
  if (op == Operator::kRouter || op == Operator::kExperts) return 3;
  return op == Operator::kRecurrence ? 5 : 1;
}

// A prompt's tokens are spread over the experts, so each expert's tiles are partly empty.
double PaddingOfExperts(const ModelCase& target) {
  constexpr double kMostRowsOfVectorKernels = 8;
  constexpr double kMicroBatch = 512;
  constexpr double kEmptyRows = 32;
  const Work& work = target.work;
  const Ledger& model = target.model.ledger;
  const double tokens = work.batch_size * (work.new_tokens > 0 ? 1 : work.sequence_length);
  if (tokens <= kMostRowsOfVectorKernels) return 1;
  const double rows = std::min(tokens, kMicroBatch) * model.active_experts / model.experts;
  return 1 + kEmptyRows / std::max(rows, kMostRowsOfVectorKernels);
}

PublishedRun RunIn(const std::map<std::string, std::string>& row) {
  const auto number = [&](const char* heading) { return std::stod(row.at(heading)); };
  const PublishedShape* const shape = FindPublishedShape(row.at("model"));
  Ledger ledger = shape != nullptr
                      ? shape->ledger
                      : CostModel(FindNamedModel(row.at("model"))->shape, Precision::kFp16).ledger;
  ledger = WithFileSize(std::move(ledger), number("billions") * 1e9, number("gib") * (1 << 30),
                        row.at("spread") == "even" ? Spread::kEven : Spread::kQ8Dense)
               .value();
  const auto tokens = static_cast<int64_t>(number("tokens"));
  const auto depth = static_cast<int64_t>(number("depth"));
  const Work work = row.at("phase") == "decode" ? Work{Phase::kDecode, depth, 1, tokens}
                                                : Work{Phase::kPrefill, tokens, 1, 0, depth};
  return {FindDatasheet(row.at("device")),
          {{std::move(ledger), Precision::kQ4_0}, work},
          row.at("precision"),
          TokensPerLatency(work) / number("rate")};
}

}  // namespace

struct Estimator::Situation {
  Situation(const ModelCase& target, std::string_view precision, const Datasheet& device,
            std::optional<double> launch_seconds)
      : device(&device),
        family(target.model.ledger.family),
        is_mixture(target.model.ledger.experts > 0),
        is_float(precision.ends_with("16") || precision.ends_with("32")) {
    constexpr double kShareOfBandwidth = 0.88;
    constexpr double kShareOfPeak = 0.4;
    constexpr double kLaunchSeconds = 5e-6;
    const bool has_own_peak = precision.ends_with("32") && !device.vendor.empty();
    const double flops =
        kShareOfPeak *
        (has_own_peak ? device.fp32_flops.value_or(device.fp16_flops / 2) : device.fp16_flops);
    for (const OperatorCost& op : target.cost().operators) {
      const double computing =
          op.flops / flops * (op.op == Operator::kExperts ? PaddingOfExperts(target) : 1);
      const double moving = op.bytes / (kShareOfBandwidth * *device.bytes_per_second);
      const bool attends = op.op == Operator::kAttention;
      const TimePart part = computing > moving ? (attends ? kScores : kProducts)
                                               : (attends ? kCacheTraffic : kWeightTraffic);
      shares[part] += op.launches * std::max(computing, moving);
      shares[kLaunches] +=
          op.launches *
          launch_seconds.value_or(kLaunchSeconds * LaunchesFor(op.op, target.model.ledger));
    }
    seconds = std::reduce(shares.begin(), shares.end());
    for (double& share : shares) share /= seconds;
    if (launch_seconds) shares[kLaunches] = 0;
  }

  // Beside a middling card's, and no further from that than cards are.
  double SizeFor(size_t part) const {
    const bool computes = part == kProducts || part == kScores;
    return std::clamp(
        std::log(computes ? device->fp16_flops / 1e14 : *device->bytes_per_second / 6e11), -2.5,
        2.5);
  }

  double CovarianceWith(const Situation& other) const {
    const bool one_device = device == other.device;
    const bool one_vendor = device->vendor == other.device->vendor;
    const bool one_generation = device->generation == other.device->generation;
    const bool one_memory =
        !device->vendor.empty() && device->is_discrete == other.device->is_discrete;
    const bool mixtures = is_mixture && other.is_mixture;
    double sum = 0;
    for (size_t part = 0; part < kTimeParts; ++part) {
      const Spreads& spread = kSpreads[part];
      double variance = std::pow(spread.size, 2) * SizeFor(part) * other.SizeFor(part);
      for (const auto& [shared, deviation] :
           {std::pair(true, spread.all),
            {one_vendor, spread.vendor},
            {one_generation, spread.generation},
            {one_device, spread.device},
            {one_memory || one_device, spread.memory},
            {mixtures, spread.mixtures},
            {mixtures && one_vendor, spread.mixtures},
            {family == other.family, spread.family},
            {is_float && other.is_float && one_vendor, spread.floats},
            {this == &other, spread.alone}})
        variance += shared ? deviation * deviation : 0;
      sum += shares[part] * other.shares[part] * variance;
    }
    constexpr double kBetweenBuilds = 0.1;
    return sum + (this == &other ? kBetweenBuilds * kBetweenBuilds : 0);
  }

  const Datasheet* device;
  std::string family;
  bool is_mixture;
  bool is_float;
  double seconds = 0;  // The first time.
  std::array<double, kTimeParts> shares{};
};

std::span<const PublishedRun> PublishedRuns() {
  static const std::vector<PublishedRun> runs = [] {
    std::vector<PublishedRun> all;
    for (const auto& row : RowsOfOwnCsv(
#include "published_runs.inc"
             ))
      all.push_back(RunIn(row));
    return all;
  }();
  return runs;
}

Estimator::Estimator(const std::function<bool(const PublishedRun&)>& is_used) {
  for (const PublishedRun& run : PublishedRuns()) {
    if (is_used && !is_used(run)) continue;
    const Situation& added =
        runs_.emplace_back(run.model_case, run.precision, *run.device, std::nullopt);
    std::vector<double> row;
    for (size_t i = 0; i + 1 < runs_.size(); ++i) row.push_back(added.CovarianceWith(runs_[i]));
    row = Whitened(std::move(row));
    row.push_back(std::sqrt(added.CovarianceWith(added) -
                            std::inner_product(row.begin(), row.end(), row.begin(), 0.0)));
    factor_.push_back(std::move(row));
    misses_.push_back(std::log(run.latency_s / added.seconds));
  }
  misses_ = Whitened(std::move(misses_));
}

Estimator::~Estimator() = default;

std::vector<double> Estimator::Whitened(std::vector<double> values) const {
  for (size_t i = 0; i < values.size(); ++i) {
    const std::vector<double>& row = factor_[i];
    values[i] = (values[i] - std::inner_product(row.begin(), row.end() - 1, values.begin(), 0.0)) /
                row.back();
  }
  return values;
}

Prediction Estimator::Estimate(const ModelCase& target, std::string_view precision,
                               const Datasheet& device,
                               std::optional<double> launch_seconds) const {
  const Situation wanted(target, precision, device, launch_seconds);
  std::vector<double> likeness(runs_.size());
  std::ranges::transform(runs_, likeness.begin(),
                         [&](const Situation& run) { return wanted.CovarianceWith(run); });
  likeness = Whitened(std::move(likeness));
  const auto times = [&](const std::vector<double>& values) {
    return std::inner_product(values.begin(), values.end(), likeness.begin(), 0.0);
  };
  const Cost cost = target.cost();
  const double peak = device.PeakFor(precision);
  const Roofs peaks{peak, *device.bytes_per_second, launch_seconds.value_or(0),
                    device.fp16_sums_flops / peak};
  const double floor_s = FloorsOf(cost, peaks).sum();
  const double latency_s = std::max(wanted.seconds * std::exp(times(misses_)), floor_s);
  constexpr double kFurtherIfExtrapolated = 0.15;
  const double further = IsExtrapolated(target, precision) ? kFurtherIfExtrapolated : 0;
  const double reach = std::exp(
      1.96 * std::sqrt(wanted.CovarianceWith(wanted) - times(likeness) + further * further));
  return {
      latency_s, {latency_s / reach, latency_s * reach}, floor_s, Judge(cost, peaks, floor_s).roof};
}

bool IsExtrapolated(const ModelCase& target, std::string_view precision) {
  const Work& work = target.work;
  const double parameters = target.model.ledger.parameters;
  const double bits = 8 * target.model.ledger.weight_bytes / parameters;
  const bool is_like_work = work.phase == Phase::kDecode ||
                            (work.phase == Phase::kPrefill && work.sequence_length >= 512);
  return !is_like_work || work.batch_size > 1 || work.positions() > 70'000 || parameters < 3e9 ||
         parameters > 130e9 || bits < 4 || precision.ends_with("32") ||
         target.model.sizes.kv_cache != 2;
}

}  // namespace ridgeline
