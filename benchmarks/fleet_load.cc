// Simulated agents for fleet.py, each with its own token and TLS connection.
// Usage: fleet_load DATABASE HOST:PORT AGENTS RESULTS_PER_SECOND SECONDS
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <grpcpp/completion_queue.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <iostream>
#include <random>

#include "common/rpc/channel.h"
#include "common/rpc/conversions.h"
#include "common/system/random_id.h"
#include "common/system/status.h"
#include "common/system/version.h"
#include "coordinator/security/authenticator.h"
#include "measure/protocol.h"
#include "model/families/family.h"
#include "ridgeline/v1/agent.grpc.pb.h"
#include "ridgeline/v1/client.grpc.pb.h"

namespace ridgeline {
namespace {

using Stub = v1::AgentService::Stub;
using Step = std::function<void()>;

constexpr int kConnectingAtOnce = 32;
constexpr double kRampSeconds = 8;
constexpr double kSettleSeconds = 3;

struct Load {
  std::string database;
  std::string address;
  int agents = 0;
  double results_per_second = 0;
  double seconds = 0;
};

struct Agent {
  std::unique_ptr<Stub> stub;
  v1::RegisterRequest registration;
  v1::Lease lease;
  int next_attempt = 0;
  double report_at = 0;
  double renew_at = 0;
};

double Now() { return absl::ToDoubleSeconds(SystemClock().Monotonic()); }

v1::RegisterRequest RegistrationOf(const std::string& name) {
  v1::RegisterRequest request;
  v1::AgentIdentity& agent = *request.mutable_agent();
  agent.set_name(name);
  agent.set_instance_id(RandomId());
  agent.set_run_id(RandomId());
  agent.set_protocol_version(kProtocolVersion);
  request.mutable_host()->set_agent(name);
  request.mutable_host()->set_ridgeline_version(Version());
  request.mutable_host()->mutable_facts()->insert({{"kernel", "6.12"}, {"os", "simulated"}});
  v1::Device& device = *request.add_devices();
  device.set_hardware_id(name + "/cpu");
  device.set_device_id(name + "/cpu:cpu");
  device.set_name("Simulated CPU");
  device.set_kind("cpu");
  device.set_backend("cpu");
  device.set_usable_cores(8);
  device.add_precisions("fp32");
  return request;
}

// As large as a real one: 20 samples in 5 rounds, telemetry, and ceilings with their probes.
v1::Result TypicalResult() {
  v1::Result result;
  result.set_status("ok");
  result.set_elapsed_seconds(5);
  result.set_logit_error(1e-6);
  result.set_peak_memory_bytes(700'000'000);
  result.set_utilization(0.98);
  *result.mutable_shape() = ToProto(NamedModels().front().shape);
  for (int64_t i = 0; i < 20; ++i)
    *result.add_samples() =
        ToProto(Sample{i / 4, absl::ToUnixNanos(SystemClock().Now()), 1 + 0.001 * i});
  result.mutable_energy()->set_power_w(45);
  result.mutable_energy()->set_joules_per_token(0.1);
  result.mutable_energy()->set_scope("cpu-package");
  for (const char* name : {"other_load_cores", "steal_fraction", "clock_mhz", "temperature_c"})
    (*result.mutable_conditions())[name] = 0.01;
  std::vector<ProbeSample> probes;
  for (int pass = 0; pass < 12; ++pass) {
    for (const char* probe : {"256x768x3072", "1024x768x768", "2048x768x2304"})
      probes.push_back({kCompute, probe, pass, 2e11});
    probes.insert(
        probes.end(),
        {{kLaunch, "add", pass, 1e6}, {"L2", "read", pass, 2e11}, {"main", "read", pass, 4e10}});
  }
  *result.mutable_ceilings() = ToProto(BestOf({{"L2", 1 << 20}, {"main"}}, probes));
  return result;
}

// One thread drives every agent.
class Fleet {
 public:
  explicit Fleet(Load load)
      : load_(std::move(load)), period_(load_.agents / load_.results_per_second) {}

  absl::Status Run() {
    RETURN_IF_ERROR(Enrol());
    for (int i = 0; i < kConnectingAtOnce; ++i) RegisterNext();
    RETURN_IF_ERROR(Drive([&] { return calls_ == 0; }));
    RETURN_IF_ERROR(Submit());

    const double start = Now();
    for (Agent& agent : agents_) {
      agent.report_at = start + Uniform() * kRampSeconds;
      timers_.emplace(agent.report_at, [&] { Acquire(agent); });
    }
    from_ = start + kRampSeconds + kSettleSeconds;
    until_ = from_ + load_.seconds;
    RETURN_IF_ERROR(Drive([&] { return Now() >= until_; }));
    stopping_ = true;
    RETURN_IF_ERROR(Drive([&] { return calls_ == 0; }));
    Print();
    return absl::OkStatus();
  }

 private:
  double Uniform() { return std::uniform_real_distribution<>()(random_); }

  absl::Status Enrol() {
    ASSIGN_OR_RETURN(const auto store, storage::Store::Open(load_.database));
    ASSIGN_OR_RETURN(const Trust trust, TrustOf(load_.database));
    std::vector<AccessToken> tokens;
    RETURN_IF_ERROR(store->Write([&](storage::Database& db) {
      for (int i = 0; i < load_.agents; ++i) {
        storage::TokenRecord record{.role = "agent", .agent = absl::StrCat("node", i)};
        tokens.push_back(IssueToken(db, record, trust));
        agents_.push_back({.registration = RegistrationOf(record.agent)});
      }
      storage::TokenRecord record{.role = "submit"};
      submit_token_ = IssueToken(db, record, trust);
      return absl::OkStatus();
    }));
    for (int i = 0; i < load_.agents; ++i) {
      ASSIGN_OR_RETURN(const auto channel, OpenChannel(load_.address, tokens[i]));
      agents_[i].stub = v1::AgentService::NewStub(channel);
    }
    return absl::OkStatus();
  }

  // More cases than any agent will get through, all of about the same length.
  absl::Status Submit() {
    std::string lengths = "1";
    for (int i = 2; i <= (kRampSeconds + kSettleSeconds + load_.seconds) / period_ / 4 + 8; ++i)
      absl::StrAppend(&lengths, ", ", i);
    v1::SubmitSweepRequest request;
    request.set_file_name("load.yaml");
    request.set_file_text(
        absl::StrCat("models: gpt2\nbatch_sizes: [1, 2, 3, 4]\nsequence_lengths: [", lengths,
                     "]\ndevices: {min_count: ", load_.agents, "}"));
    ASSIGN_OR_RETURN(const auto channel, OpenChannel(load_.address, submit_token_));
    v1::ClientService::Stub stub(channel);
    ASSIGN_OR_RETURN(const auto response,
                     Call(stub, &v1::ClientService::Stub::SubmitSweep, request));
    return response.status().state() == "running" ? absl::OkStatus()
                                                  : absl::AbortedError(response.status().reason());
  }

  absl::Status Drive(const std::function<bool()>& done) {
    while (!done() && failure_.ok()) {
      while (!timers_.empty() && timers_.begin()->first <= Now())
        timers_.extract(timers_.begin()).mapped()();
      const double wait =
          timers_.empty() ? 0.1 : std::clamp(timers_.begin()->first - Now(), 0.001, 0.1);
      void* tag = nullptr;
      bool ok = false;
      const auto deadline =
          std::chrono::system_clock::now() + absl::ToChronoMicroseconds(absl::Seconds(wait));
      if (queue_.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT)
        (*std::unique_ptr<Step>(static_cast<Step*>(tag)))();
    }
    return failure_;
  }

  template <typename Request, typename Response, typename Then>
  void Send(Agent& agent, const char* name,
            std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> (Stub::*method)(
                grpc::ClientContext*, const Request&, grpc::CompletionQueue*),
            const Request& request, Then then) {
    struct Exchange {
      grpc::ClientContext context;
      Response response;
      grpc::Status status;
    };
    if (stopping_) return;
    const auto call = std::make_shared<Exchange>();
    ++calls_;
    const auto finished = [=, this, sent = Now()] {
      --calls_;
      if (!call->status.ok()) return failure_.Update(WithContext(FromGrpc(call->status), name));
      if (Now() >= from_ && Now() < until_) latencies_[name].push_back(Now() - sent);
      then(call->response);
    };
    ((*agent.stub).*method)(&call->context, request, &queue_)
        ->Finish(&call->response, &call->status, new Step(finished));
  }

  template <typename Request>
  static Request From(const Agent& agent) {
    Request request;
    *request.mutable_agent() = agent.registration.agent();
    return request;
  }

  void RegisterNext() {
    if (registered_ == load_.agents) return;
    Agent& agent = agents_[registered_++];
    Send(agent, "register", &Stub::AsyncRegister, agent.registration,
         [this](const auto&) { RegisterNext(); });
  }

  void Acquire(Agent& agent) {
    auto request = From<v1::AcquireLeaseRequest>(agent);
    request.set_idempotency_key(RandomId());
    Send(agent, "acquire", &Stub::AsyncAcquireLease, request,
         [&](const v1::AcquireLeaseResponse& response) {
           if (!response.has_lease())
             return failure_.Update(absl::AbortedError("the sweep ran out of cases"));
           // Starting part-way through the first lease spreads the agents as a running fleet is
           // spread.
           const bool first = agent.lease.lease_id().empty();
           agent.lease = response.lease();
           agent.next_attempt =
               first ? static_cast<int>(Uniform() * agent.lease.sides(0).attempts_size()) : 0;
           if (first) agent.report_at += Uniform() * period_;
           agent.renew_at = Now() + agent.lease.renew_seconds() * (first ? Uniform() : 1);
           Continue(agent);
         });
  }

  void Continue(Agent& agent) {
    if (agent.next_attempt == agent.lease.sides(0).attempts_size()) {
      auto request = From<v1::ReleaseLeaseRequest>(agent);
      request.set_lease_id(agent.lease.lease_id());
      Send(agent, "release", &Stub::AsyncReleaseLease, request,
           [&](const auto&) { Acquire(agent); });
    } else if (agent.renew_at < std::max(agent.report_at, Now())) {
      timers_.emplace(agent.renew_at, [&] { Renew(agent); });
    } else {
      timers_.emplace(agent.report_at, [&] { Report(agent); });
    }
  }

  void Renew(Agent& agent) {
    auto request = From<v1::RenewLeaseRequest>(agent);
    request.set_lease_id(agent.lease.lease_id());
    request.set_activity("measuring gpt2-small, fp32, tuned");
    for (const v1::Attempt& attempt : agent.lease.sides(0).attempts())
      (*request.mutable_progress())[attempt.token()] = 0.5;
    agent.renew_at = Now() + agent.lease.renew_seconds();
    Send(agent, "renew", &Stub::AsyncRenewLease, request, [&](const auto&) { Continue(agent); });
  }

  void Report(Agent& agent) {
    report_.set_attempt_token(agent.lease.sides(0).attempts(agent.next_attempt++).token());
    report_.set_idempotency_key(RandomId());
    *report_.mutable_device() = agent.registration.devices(0);
    *report_.mutable_host() = agent.registration.host();
    if (!report_.has_result()) *report_.mutable_result() = TypicalResult();
    // Each device has ceilings of its own.
    report_.mutable_result()->mutable_ceilings()->set_flops_per_second(
        2e11 + std::hash<std::string>()(report_.host().agent()) % 1'000'000'000);
    agent.report_at += period_;
    Send(agent, "report", &Stub::AsyncReportResult, report_, [&](const auto&) {
      ++acknowledged_;
      Continue(agent);
    });
  }

  void Print() {
    std::cout << "{\"acknowledged\": " << acknowledged_;
    for (auto& [name, seconds] : latencies_) {
      std::ranges::sort(seconds);
      std::cout << absl::StrFormat(R"(, "%s": {"per_second": %f, "p50_s": %f, "p99_s": %f})", name,
                                   seconds.size() / load_.seconds, seconds[seconds.size() / 2],
                                   seconds[seconds.size() * 99 / 100]);
    }
    std::cout << "}\n" << std::flush;
  }

  Load load_;
  double period_;  // Between one agent's results.
  std::mt19937 random_{std::random_device()()};
  AccessToken submit_token_;
  std::deque<Agent> agents_;
  v1::ReportResultRequest report_;
  grpc::CompletionQueue queue_;
  std::multimap<double, Step> timers_;
  int registered_ = 0;
  int calls_ = 0;
  bool stopping_ = false;
  absl::Status failure_;

  double from_ = INFINITY;
  double until_ = INFINITY;
  int64_t acknowledged_ = 0;
  std::map<std::string, std::vector<double>> latencies_;  // Of the calls that ended in the window.
};

}  // namespace
}  // namespace ridgeline

int main(int argc, char** argv) {
  ridgeline::Load load;
  if (argc != 6 || !absl::SimpleAtoi(argv[3], &load.agents) ||
      !absl::SimpleAtod(argv[4], &load.results_per_second) ||
      !absl::SimpleAtod(argv[5], &load.seconds)) {
    return ridgeline::ExitWith(
        absl::InvalidArgumentError("run this through `benchmarks/run fleet`"));
  }
  load.database = argv[1];
  load.address = argv[2];
  ridgeline::SilenceGrpc();
  ridgeline::Fleet fleet(load);
  // After a failure, calls are still under way.
  std::_Exit(ridgeline::ExitWith(fleet.Run()));
}
