#include "engines/host/load_generator.h"

#include <absl/time/clock.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <random>

#include "engines/host/prompt_tally.h"
#include "engines/host/stream_tally.h"
#include "engines/support/requested_runs.h"
#include "measure/keys.h"
#include "measure/statistics.h"
#include "runner/sdk/process_meter.h"

namespace ridgeline {
namespace {

// A result must fit in one message to the coordinator.
constexpr int64_t kMostRequests = 50'000;

class LoadGenerator {
 public:
  LoadGenerator(const ServingTarget& target, const Traffic& traffic)
      : target_(target), traffic_(traffic), work_(traffic.work), sampling_(traffic.sampling) {}

  protocol::Served Run() {
    const double cpu_before = ProcessMeter().CpuSeconds();
    if (RampUp() == 0) Open();
    for (int64_t user = 0; !IsRandom() && user < work_.batch_size; ++user) Arrive(start_);
    double next_arrival = IsRandom() ? start_ : INFINITY;
    // Requests go on arriving until the last that counts has ended, so that it meets the same load.
    while ((!closed_at_ || !awaited_.empty()) && Now() < deadline_ && !IsHopeless()) {
      while (next_arrival <= Now()) {
        lateness_.push_back(Now() - next_arrival);
        Arrive(next_arrival);
        next_arrival += std::exponential_distribution(work_.request_rate)(random_);
      }
      for (; !waiting_.empty() && in_flight_ < work_.batch_size; waiting_.pop_front())
        Send(waiting_.front());
      target_.client.Advance(std::min(next_arrival, deadline_) - Now());
    }
    target_.client.Abandon();
    RequireLiveServer();
    for (const Refusal& user : turned_away_) counted_latency_ += user.counts ? Now() - user.at : 0;
    if (opened_at_ && !closed_at_) Close();
    for (const auto& [number, arrival] : awaited_)
      Keep(number, {.latency_s = Now() - arrival,
                    .error = IsHopeless() ? "it was given up, since all before it had failed"
                                          : "it was cut at timeout_seconds"});
    const double cores = (ProcessMeter().CpuSeconds() - cpu_before) / (Now() - start_);
    // A server takes a while to free the slots of abandoned requests, and the next load needs them.
    if (in_flight_ > 0 && awaited_.empty())
      absl::SleepFor(absl::Seconds(std::min({1.5 * longest_, 1.0, deadline_ - Now()})));
    return Summary(cores);
  }

 private:
  struct Arrival {
    int64_t number = 0;
    double at = 0;
  };

  // A user whose request has failed.
  struct Refusal {
    double at = 0;
    bool counts = false;
  };

  static double Now() { return ProcessMeter().Seconds(); }
  bool IsRandom() const { return work_.request_rate > 0; }
  int64_t Backlog() const { return std::ssize(waiting_) + in_flight_; }
  // The requests that must have ended before any counts.
  int64_t RampUp() const {
    return sampling_.warmup.value_or(IsRandom() ? std::min<int64_t>(work_.batch_size, 4)
                                                : work_.batch_size);
  }
  int64_t Fewest() const {
    return std::max(sampling_.min_runs, IsRandom()
                                            ? kSamplesForP90
                                            : std::max<int64_t>(work_.turns, 2) * work_.batch_size);
  }
  bool IsHopeless() const {
    return in_flight_ == 0 && failures_in_a_row_ >= std::max(work_.batch_size, kSamplesForP90);
  }

  // What was measured before a server died is no figure of it.
  void RequireLiveServer() {
    if (failures_ == 0) return;
    if (target_.server != nullptr && target_.server->HasEnded())
      target_.server->Fail(Fault::kEngineLost, "the server has ended");
    if (const HttpReply reply = target_.client.Get("/models"); reply.status == 0)
      CheckReply(reply, target_.server);
  }

  void Open() {
    opened_at_ = Now();
    backlog_at_opening_ = Backlog();
    traffic_.opened();
  }

  void Close() {
    closed_at_ = Now();
    traffic_.closed(*closed_at_ - *opened_at_, tokens_in_window_);
    const int64_t lacking = sampling_.least_samples - counted_;
    if (!sampling_.runs && lacking > 0 && counted_ > 0)
      percentile_needs_s_ = SecondsUntil(lacking) / 0.9;
  }

  // From the start, until that many more requests have come and gone.
  double SecondsUntil(int64_t more) const {
    const double rate = IsRandom() ? work_.request_rate
                                   : work_.batch_size * (successes_ + failures_) / summed_latency_;
    return Now() - start_ + more / rate + 2 * longest_;
  }

  void HoldToLimits(const ServedRequest& request) {
    constexpr int64_t kFewestJudged = 8;
    ++judged_;
    for (const auto& [column, limit] : traffic_.stop_above) {
      const double seconds =
          RequestSeconds(column, request.latency_s, request.ttft_s, request.tokens);
      const int64_t above = above_limit_[column] += seconds > limit ? 1 : 0;
      // Far more than its statistic allows.
      const double share = column.find("_p9") != std::string::npos ? 0.35 : 0.85;
      if (!closed_at_ && judged_ >= std::max(kFewestJudged, work_.batch_size) &&
          above > share * judged_)
        is_cut_short_ = true;
    }
  }

  bool HasEnough() const {
    if (is_cut_short_) return true;
    if (counted_ >= std::min(sampling_.runs.value_or(kMostRequests), kMostRequests)) return true;
    const double draining =
        std::ssize(waiting_) * (Now() - start_) / std::max<int64_t>(successes_ + failures_, 1);
    if (counted_ > 0 && Now() + std::max(2 * longest_, 1.5 * draining + longest_) > deadline_)
      return true;
    // So that each turn of a conversation counts as often.
    const bool is_amid =
        work_.turns > 1 && !IsRandom() && counted_ % (work_.turns * work_.batch_size) != 0;
    if (sampling_.runs || is_amid || counted_ < Fewest() ||
        Now() - *opened_at_ < sampling_.max_seconds)
      return false;
    return counted_ >= sampling_.least_samples ||
           SecondsUntil(sampling_.least_samples - counted_) > traffic_.limit_seconds;
  }

  // By chance alone, a queue that the server keeps up with varies by about the root of the
  // arrivals.
  // And after a stall it shrinks again, so its least in the last quarter counts.
  bool IsOverloaded() const {
    if (!IsRandom()) return false;
    const int64_t backlog =
        *std::min_element(backlogs_.begin() + counted_ * 3 / 4, backlogs_.end());
    const int64_t queued = backlog - std::max(backlog_at_opening_, work_.batch_size);
    return queued > std::max(0.075 * counted_, std::sqrt(counted_));
  }

  void Arrive(double at) {
    if (opened_at_ && !closed_at_ && HasEnough()) Close();
    // What arrives behind the last that counts, and can only wait, touches nothing.
    if (closed_at_ && std::ssize(waiting_) > std::ssize(awaited_) + work_.batch_size) return;
    waiting_.push_back({arrivals_++, at});
    if (!opened_at_ || closed_at_) return;
    awaited_[waiting_.back().number] = at;
    ++counted_;
    backlogs_.push_back(Backlog());
  }

  void Send(const Arrival& arrival) {
    ++in_flight_;
    Question question = traffic_.conversations.Next();
    const std::string request = target_.api.Request(question.prompt, question.asking).dump();
    const int64_t tokens = question.asking.new_tokens;
    target_.client.Send(
        target_.api.ways.path, request, tokens, arrival.at,
        [this, arrival, question = std::move(question)](const HttpReply& reply) mutable {
          End(arrival, std::move(question), reply);
        });
  }

  void End(const Arrival& arrival, Question question, const HttpReply& reply) {
    --in_flight_;
    const bool counts = awaited_.erase(arrival.number) > 0;
    ServedRequest request{.latency_s = reply.seconds};
    try {
      if (reply.status != 200) throw Error(Fault::kInternal, ProblemWith(reply));
      const Answer stream =
          ReadingReplies([&] { return target_.api.Read(reply, question.asking); });
      traffic_.facts.AdmitRequest(stream.prompt_tokens, question.asking.new_tokens);
      ConfirmAnswer(stream, question.prompt, question.asking, target_.api,
                    traffic_.conversations.opening());
      request.latency_s = stream.chunk_seconds.back();
      request.ttft_s = stream.first_token_seconds.value_or(stream.chunk_seconds.front());
      request.tokens = stream.new_tokens;
      if (counts) HoldToLimits(request);
      if (counts) streams_.Add(stream, arrival.at);
      if (counts) prompts_.Add(question, stream);
      traffic_.conversations.Answered(std::move(question), stream);
      ++successes_;
      failures_in_a_row_ = 0;
      if (opened_at_ && !closed_at_) {
        ++ended_in_window_;
        tokens_in_window_ += stream.new_tokens;
      }
    } catch (const std::exception& error) {
      request.error = error.what();
      ++failures_;
      ++failures_in_a_row_;
    }
    summed_latency_ += reply.seconds;
    longest_ = std::max(longest_, reply.seconds);
    if (counts) counted_latency_ += reply.seconds;
    if (counts || (!request.error.empty() && std::ssize(kept_) < kMostRequests))
      Keep(arrival.number, std::move(request));
    if (!opened_at_ && successes_ + failures_ >= RampUp()) Open();
    if (!IsRandom()) GoOn(arrival.at + reply.seconds, counts);
  }

  // A user who was turned away waits until another has been served, or would make thousands of
  // failed requests in the time of one good one.
  void GoOn(double now, bool counts) {
    turned_away_.push_back({now, counts});
    if (failures_in_a_row_ > 0 && in_flight_ + std::ssize(waiting_) > 0) return;
    for (const Refusal& user : std::exchange(turned_away_, {})) {
      if (user.counts) counted_latency_ += now - user.at;
      Arrive(now);
    }
  }

  void Keep(int64_t number, ServedRequest request) {
    request.round = number / work_.batch_size;  // Those in flight together are not independent.
    request.unix_ns = ProcessMeter().UnixNanoseconds();
    kept_[number] = std::move(request);
  }

  protocol::Served Summary(double cores) {
    protocol::Served served{.percentile_needs_s = percentile_needs_s_,
                            .conditions = {{"generator_cores", cores}}};
    std::vector<double> ttfts;
    for (auto& [number, request] : kept_) {
      if (request.error.empty()) ttfts.push_back(request.ttft_s);
      served.requests.push_back(std::move(request));
    }
    if (ttfts.empty()) {
      const std::string cause = served.requests.empty()
                                    ? "the ramp-up took all of timeout_seconds; raise that"
                                    : served.requests.front().error;
      throw Error(Fault::kInternal, "no request succeeded: ", cause);
    }
    const bool overloaded = IsOverloaded();
    const double window = *closed_at_ - *opened_at_;
    const double good = static_cast<double>(ttfts.size());
    for (const auto& [number, arrival] : awaited_) counted_latency_ += Now() - arrival;
    // By Little's law. Users who move in step would make a count of endings jump with the window.
    served.requests_per_sec = !IsRandom() ? work_.batch_size * good / counted_latency_
                              : overloaded && ended_in_window_ > 0 ? ended_in_window_ / window
                                                                   : good / window;
    streams_.Conclude(traffic_.facts.slots, served);
    prompts_.Conclude(target_, traffic_.conversations, work_.batch_size == 1 && !IsRandom(),
                      deadline_, served);
    if (overloaded) served.flags.emplace_back(kOverloadedFlag);
    if (is_cut_short_) served.flags.emplace_back(kCutShortFlag);
    if (overloaded || is_cut_short_) served.percentile_needs_s.reset();
    const double late = lateness_.empty() ? 0 : Quantile(lateness_, 0.99);
    if (IsRandom()) served.conditions["arrival_lateness_p99_s"] = late;
    if (cores > 0.85 || late > std::max(0.02, 0.05 * Median(ttfts)))
      served.flags.emplace_back("generator-behind");
    return served;
  }

  const ServingTarget& target_;
  const Traffic& traffic_;
  const Work& work_;
  const Sampling& sampling_;
  const double start_ = Now();
  const double deadline_ = start_ + traffic_.limit_seconds;
  std::mt19937_64 random_{1};  // Every device meets the same arrivals.

  std::deque<Arrival> waiting_;  // For a slot.
  int64_t in_flight_ = 0;
  int64_t arrivals_ = 0;
  int64_t successes_ = 0;
  int64_t failures_ = 0;
  int64_t failures_in_a_row_ = 0;
  std::vector<Refusal> turned_away_;
  double summed_latency_ = 0;
  double longest_ = 0;
  std::vector<double> lateness_;

  // The requests that arrive within the window count.
  std::optional<double> opened_at_;
  std::optional<double> closed_at_;
  int64_t backlog_at_opening_ = 0;
  std::vector<int64_t> backlogs_;  // At each arrival.
  int64_t counted_ = 0;
  int64_t ended_in_window_ = 0;
  int64_t tokens_in_window_ = 0;
  double counted_latency_ = 0;
  std::map<int64_t, double> awaited_;  // When each arrived, by its number.
  std::map<int64_t, ServedRequest> kept_;
  int64_t judged_ = 0;
  std::map<std::string, int64_t> above_limit_;
  bool is_cut_short_ = false;
  StreamTally streams_;
  PromptTally prompts_;
  std::optional<double> percentile_needs_s_;
};

}  // namespace

protocol::Served GenerateLoad(const ServingTarget& target, const Traffic& traffic) {
  return LoadGenerator(target, traffic).Run();
}

}  // namespace ridgeline
