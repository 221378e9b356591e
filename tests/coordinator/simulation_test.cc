// The real scheduler and storage among simulated agents, whose messages are lost, repeated and
// late, while both sides restart and freeze. RIDGELINE_SEEDS sets the number of seeds.
#include <absl/strings/numbers.h>
#include <gtest/gtest.h>

#include <random>

#include "common/system/log.h"
#include "common/system/paths.h"
#include "coordinator/scheduling/coordinator.h"
#include "coordinator/sweep/sweep_file.h"
#include "tests/support/fake_clock.h"
#include "tests/support/fleet.h"
#include "tests/support/referee.h"

namespace ridgeline {
namespace {

// All in seconds.
constexpr int kCallTimeout = 3;
constexpr int kLastFault = 60;
constexpr int kGiveUp = 600;
constexpr int kCases = 6;

// One attempt of a lease, by its side and its place there.
struct Turn {
  size_t side = 0;
  int index = 0;
};

struct Agent {
  v1::RegisterRequest registration;
  std::deque<v1::ReportResultRequest> spool;  // All that outlasts a restart.
  int asleep_until = 0;

  struct Run {
    bool registered = false;
    std::string acquire_key;
    std::optional<v1::Lease> lease;
    std::vector<Turn> unfinished;  // The last ends next.
    std::string awaited_call;
    int call_timeout = 0;
  } run;
};

class Simulation {
 public:
  explicit Simulation(int seed)
      : random_(seed), store_(*storage::Store::Open(storage::Store::kInMemory)) {
    for (int i = Between(1, 3); i > 0; --i) {
      agents_.push_back({Registration("agent" + std::to_string(i))});
    }
    for (int i = Between(1, 3); i > 0; --i) submit_at_.insert(Between(2, 30));
    RestartCoordinator();
  }

  void Run(std::map<std::string, int>& seen) {
    for (; now_ < kLastFault || !AllEnded() || !network_.empty(); ++now_) {
      ASSERT_LT(now_, kGiveUp) << "a sweep never ended";
      clock_.Advance(absl::Seconds(1));
      if (now_ < kLastFault) InjectFaults();
      if (now_ < kLastFault || !AllEnded()) {
        for (Agent& agent : agents_) Step(agent);
      }
      if (now_ >= down_until_) ServeOneSecond();
    }
    CheckRows(seen);
  }

 private:
  // A request runs in the coordinator's transaction. What it returns runs if that commits.
  using Request = std::function<std::function<void()>()>;

  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool Chance(int percent) { return Between(0, 99) < percent; }
  bool Fault(int percent) { return now_ < kLastFault && Chance(percent); }
  std::string NewId() { return std::to_string(++last_id_); }

  void RestartCoordinator() {
    coordinator_ =
        std::make_unique<Coordinator>(clock_, *store_,
                                      SchedulingOptions{.lease_ttl = absl::Seconds(kLeaseTime),
                                                        .crashes_before_rest = 2,
                                                        .rest = absl::Seconds(10),
                                                        .absent_wait = absl::Seconds(15),
                                                        .new_id = [this] { return NewId(); }});
    EXPECT_TRUE(coordinator_->TakeOver().ok());
    referee_.Restarted(awake_);
  }

  void InjectFaults() {
    if (now_ >= down_until_ && Chance(4)) {
      down_until_ = now_ + Between(1, 15);
      restart_due_ = Chance(70);  // Otherwise it is only frozen.
    }
    for (Agent& agent : agents_) {
      if (Chance(3))
        agent.asleep_until =
            std::max(agent.asleep_until, now_ + (Chance(10) ? kGiveUp : Between(1, 15)));
      if (Chance(2)) {
        agent.run = {};
        agent.registration.mutable_agent()->set_run_id(NewId());
      }
    }
    if (submit_at_.contains(now_)) Submit();
    if (Chance(1)) Cancel();
    if (Chance(2)) Resume();
  }

  void Transmit(const Request& request) {
    for (int copies = Fault(10) ? 0 : Fault(10) ? 2 : 1; copies > 0; --copies)
      network_.emplace(now_ + (Fault(12) ? Between(1, 20) : 0), request);
  }

  // `judge` sees each committed answer. `hear` sees the first that reaches the agent in time.
  template <typename Serve, typename Judge, typename Hear>
  void Call(Agent& agent, const Serve& serve, const Judge& judge, const Hear& hear) {
    const std::string id = agent.run.awaited_call = NewId();
    agent.run.call_timeout = now_ + kCallTimeout;
    Transmit([=, this, &agent]() -> std::function<void()> {
      return [=, this, &agent, answer = serve()] {
        judge(answer);
        if (agent.run.awaited_call != id || Fault(10)) return;
        agent.run.awaited_call.clear();
        hear(answer);
      };
    });
  }

  void Step(Agent& agent) {
    if (now_ < agent.asleep_until) return;
    Agent::Run& run = agent.run;
    const bool working = !run.unfinished.empty();
    if (working) {
      if (Chance(50)) FinishCase(agent);
      Renew(agent);
    }
    if (!run.awaited_call.empty() && now_ < run.call_timeout) return;
    if (!agent.spool.empty()) return Report(agent);
    if (!run.registered) return Register(agent);
    if (!run.lease) return Acquire(agent);
    if (!working) Release(agent);
  }

  void FinishCase(Agent& agent) {
    const std::string key = NewId();
    const Turn turn = agent.run.unfinished.back();
    agent.run.unfinished.pop_back();
    v1::ReportResultRequest& report =
        agent.spool.emplace_back(ReportFor(*agent.run.lease, 0, key, last_id_));
    report.set_attempt_token(
        agent.run.lease->sides(static_cast<int>(turn.side)).attempts(turn.index).token());
    if (!Fault(12)) return;
    MakeCrashed(*report.mutable_result());
    std::erase_if(agent.run.unfinished, [&](const Turn& other) { return other.side == turn.side; });
  }

  // In the order in which they happen to end.
  std::vector<Turn> TurnsOf(const v1::Lease& lease) {
    std::vector<Turn> turns;
    const std::vector<v1::Side> sides(lease.sides().begin(), lease.sides().end());
    for (size_t side = 0; side < sides.size(); ++side) {
      for (int index = 0; index < sides[side].attempts_size(); ++index)
        turns.insert(turns.begin() + Between(0, static_cast<int>(turns.size())), {side, index});
    }
    return turns;
  }

  void Register(Agent& agent) {
    Call(
        agent, [this, request = agent.registration] { return coordinator_->Register(request); },
        [](const absl::Status& status) { EXPECT_TRUE(status.ok()) << status; },
        [&agent](const absl::Status&) { agent.run.registered = true; });
  }

  void Acquire(Agent& agent) {
    if (agent.run.acquire_key.empty()) agent.run.acquire_key = NewId();
    auto request = RequestFrom<v1::AcquireLeaseRequest>(agent.registration.agent());
    request.set_idempotency_key(agent.run.acquire_key);
    using Answer = absl::StatusOr<v1::AcquireLeaseResponse>;
    Call(
        agent,
        [=, this, woken = Chance(20)] {
          return woken ? coordinator_->LookAgain(request) : coordinator_->Acquire(request);
        },
        [this](const Answer& answer) {
          EXPECT_FALSE(absl::IsInternal(answer.status())) << answer.status();
          if (!answer.ok() || !answer->has_lease()) return;
          referee_.Granted(answer->lease(), shared_.at(answer->lease().sweep_id()), awake_);
          if (answer->lease().sides_size() > 1) ++paired_leases_;
        },
        [this, &agent](const Answer& answer) {
          agent.run.registered = answer.ok();
          if (answer.ok() && answer->has_lease())
            agent.run = {.registered = true,
                         .lease = answer->lease(),
                         .unfinished = TurnsOf(answer->lease())};
        });
  }

  void Renew(Agent& agent) {
    auto request = RequestFrom<v1::RenewLeaseRequest>(agent.registration.agent());
    request.set_lease_id(agent.run.lease->lease_id());
    Transmit([=, this, &agent]() -> std::function<void()> {
      return [=, this, &agent, status = coordinator_->Renew(request)] {
        if (status.ok()) return referee_.Renewed(request.lease_id(), awake_);
        referee_.Ended(request.lease_id());
        if (agent.run.lease && agent.run.lease->lease_id() == request.lease_id() && !Fault(30))
          agent.run.unfinished.clear();
      };
    });
  }

  void Report(Agent& agent) {
    const v1::ReportResultRequest report = agent.spool.front();
    Call(
        agent, [=, this] { return coordinator_->Report(report); },
        [=, this](const absl::Status& status) {
          if (status.ok()) return referee_.Accepted(report, awake_);
          EXPECT_TRUE(absl::IsFailedPrecondition(status)) << status;
          ++refusals_;
        },
        [&agent](const absl::Status&) { agent.spool.pop_front(); });
  }

  void Release(Agent& agent) {
    auto request = RequestFrom<v1::ReleaseLeaseRequest>(agent.registration.agent());
    request.set_lease_id(agent.run.lease->lease_id());
    Call(
        agent, [=, this] { return coordinator_->Release(request); },
        [=, this](const absl::Status&) { referee_.Ended(request.lease_id()); },
        [&agent](const absl::Status&) { agent.run.lease.reset(); });
  }

  void Submit() {
    const bool shared = Chance(30);
    v1::SubmitSweepRequest request;
    request.set_file_name("s.yaml");
    request.set_file_text(absl::StrCat(
        "models: gpt2\nsequence_lengths: 8\nbatch_sizes: [1, 2, 3]\nkernels: [tuned, plain]\n",
        shared ? "devices: {each: class}" : ""));
    request.set_idempotency_key(NewId());
    if (Chance(20)) request.set_deadline_seconds(Between(5, 60));
    Transmit([=, this]() -> std::function<void()> {
      const auto status =
          coordinator_->Submit(request, *ParseSweep(request.file_text(), request.file_name()));
      // A lease in this very transaction may need it.
      if (status.ok()) shared_[status->sweep_id()] = shared;
      return [=, this] {
        ASSERT_TRUE(status.ok()) << status.status();
        EXPECT_EQ(submitted_.emplace(request.idempotency_key(), status->sweep_id()).first->second,
                  status->sweep_id());
      };
    });
  }

  void Cancel() {
    v1::CancelSweepRequest request;
    request.set_sweep(std::to_string(Between(1, 3)));
    Transmit([=, this]() -> std::function<void()> {
      return [this, status = coordinator_->Cancel(request)] {
        if (status.ok() && status->state() == "cancelled") referee_.Cancelled(status->sweep_id());
      };
    });
  }

  void Resume() {
    v1::ResumeSweepRequest request;
    request.set_sweep(std::to_string(Between(1, 3)));
    Transmit([=, this]() -> std::function<void()> {
      return [status = coordinator_->Resume(request).status()] {
        EXPECT_FALSE(absl::IsInternal(status)) << status;
      };
    });
  }

  // All that has arrived shares a transaction, which a full disk or a crash may undo.
  void ServeOneSecond() {
    // The coordinator counts up to two seconds of a freeze.
    awake_ += now_ == down_until_ ? 2 : 1;
    if (std::exchange(restart_due_, false)) RestartCoordinator();
    std::vector<Request> arrived;
    while (!network_.empty() && network_.begin()->first <= now_)
      arrived.push_back(network_.extract(network_.begin()).mapped());
    for (size_t i = arrived.size(); i > 1; --i) std::swap(arrived[i - 1], arrived[random_() % i]);

    std::vector<std::function<void()>> answers;
    const absl::Status committed = coordinator_->Together([&] {
      for (const Request& request : arrived) answers.push_back(request());
      EXPECT_TRUE(coordinator_->Tick().ok());
      return Fault(3) ? absl::UnavailableError("not committed") : absl::OkStatus();
    });
    if (committed.ok()) {
      for (const auto& answer : answers) answer();
    } else {
      referee_.DoubtDeadlines(awake_);
      restart_due_ = Chance(50);
    }
  }

  bool AllEnded() const {
    return store_
        ->Read([](storage::Database& db) -> absl::StatusOr<bool> {
          return !db.Integer("SELECT 1 FROM sweeps WHERE finished_at IS NULL");
        })
        .value();
  }

  void CheckRows(std::map<std::string, int>& seen) {
    seen["stale report"] += refusals_;
    seen["turns"] += paired_leases_;
    ASSERT_TRUE(
        store_
            ->Read([&](storage::Database& db) {
              EXPECT_EQ(db.Integer("SELECT count(*) FROM sweeps"), submitted_.size());
              for (const auto& [key, id] : submitted_) {
                const int64_t devices =
                    *db.Integer("SELECT count(*) FROM targets WHERE sweep_id = ?", {id});
                const int64_t rows =
                    kCases * (shared_.at(id) ? std::min<int64_t>(devices, 1) : devices);
                EXPECT_EQ(db.Integer("SELECT count(*) FROM results WHERE sweep_id = ?", {id}),
                          rows);
                EXPECT_EQ(db.Integer("SELECT count(DISTINCT iif(?, '', device_id) || kernels || "
                                     "batch_size) FROM results WHERE sweep_id = ?",
                                     {int64_t{shared_.at(id)}, id}),
                          rows);
              }
              std::multiset<double> stored;
              db.Visit("SELECT latency_s, substr(error, 1, 9) FROM results", {},
                       [&](const storage::Row& row) {
                         EXPECT_NE(row.IsNull(0), row.IsNull(1))
                             << "a row holds a measurement or a reason";
                         if (!row.IsNull(0)) stored.insert(row.Real(0));
                         ++seen[row.Text(1)];
                         return true;
                       });
              EXPECT_EQ(stored, referee_.acknowledged);
              return absl::OkStatus();
            })
            .ok());
  }

  std::mt19937 random_;
  FakeClock clock_;
  std::unique_ptr<storage::Store> store_;
  std::unique_ptr<Coordinator> coordinator_;
  std::deque<Agent> agents_;
  std::multimap<int, Request> network_;  // By when they arrive.
  Referee referee_;
  std::set<int> submit_at_;
  std::map<std::string, int64_t> submitted_;  // Sweeps' ids, by idempotency key.
  std::map<int64_t, bool> shared_;            // Whether a sweep has `each: class`.
  int now_ = 0;
  int awake_ = 0;
  int down_until_ = 0;
  bool restart_due_ = false;
  int last_id_ = 0;
  int refusals_ = 0;
  int paired_leases_ = 0;
};

TEST(SimulationTest, KeepsItsPromisesUnderFaults) {
  SetLogThreshold(Severity::kError);
  int seeds = 0;
  ASSERT_TRUE(absl::SimpleAtoi(Env("RIDGELINE_SEEDS").value_or("300"), &seeds));
  std::map<std::string, int> seen;
  for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Simulation(seed).Run(seen);
  }
  if (seeds < 300) return;
  // Every way to end must have come up: these are the errors' first letters, and none for "ok".
  for (const char* outcome :
       {"", "stale report", "turns", "the agent", "the runne", "the devic", "the sweep"})
    EXPECT_GT(seen[outcome], 0) << outcome;
}

}  // namespace
}  // namespace ridgeline
