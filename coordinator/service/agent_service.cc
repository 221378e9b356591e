#include <google/protobuf/arena.h>

#include <algorithm>

#include "common/rpc/channel.h"
#include "common/system/status.h"
#include "coordinator/service/services.h"
#include "ridgeline/v1/agent.grpc.pb.h"

namespace ridgeline {
namespace {

using Context = grpc::CallbackServerContext;
using Urgency = CommitQueue::Urgency;
using Reactor = grpc::ServerUnaryReactor;

constexpr double kLongestWaitSeconds = 10;

// A result has hundreds of small parts, which an arena frees at once.
class ReportAllocator
    : public grpc::MessageAllocator<v1::ReportResultRequest, v1::ReportResultResponse> {
  using Holder = grpc::MessageHolder<v1::ReportResultRequest, v1::ReportResultResponse>;

  class InArena : public Holder {
   public:
    InArena() {
      set_request(google::protobuf::Arena::Create<v1::ReportResultRequest>(&arena_));
      set_response(google::protobuf::Arena::Create<v1::ReportResultResponse>(&arena_));
    }
    void Release() override { delete this; }

   private:
    google::protobuf::Arena arena_;
  };

  Holder* AllocateMessages() override { return new InArena; }
};

// No call has a thread: each waits in the commit queue or the waiting room.
class AgentService : public v1::AgentService::CallbackService {
 public:
  explicit AgentService(const ServiceParts& parts) : parts_(parts) {
    SetMessageAllocatorFor_ReportResult(&allocator_);
  }

  Reactor* Register(Context* context, const v1::RegisterRequest* request,
                    v1::RegisterResponse*) override {
    return Forward(context, "Register", request->agent().name(), &Coordinator::Register, request);
  }

  Reactor* AcquireLease(Context* context, const v1::AcquireLeaseRequest* request,
                        v1::AcquireLeaseResponse* response) override {
    const double wait =
        request->wait_seconds() > 0 ? std::min(request->wait_seconds(), kLongestWaitSeconds) : 0;
    Reactor* reactor = context->DefaultReactor();
    Look({context, reactor, request, response, SystemClock().Monotonic() + absl::Seconds(wait)},
         &Coordinator::Acquire);
    return reactor;
  }

  Reactor* RenewLease(Context* context, const v1::RenewLeaseRequest* request,
                      v1::RenewLeaseResponse*) override {
    return Forward(context, "RenewLease", request->agent().name(), &Coordinator::Renew, request);
  }

  Reactor* GetPrompts(Context* context, const v1::GetPromptsRequest* request,
                      v1::GetPromptsResponse* response) override {
    Reactor* reactor = context->DefaultReactor();
    const auto read = [=, this]() -> absl::Status {
      ASSIGN_OR_RETURN(*response, parts_.coordinator.Prompts(*request));
      return absl::OkStatus();
    };
    PostAs(
        *context, request->agent().name(), read,
        [=, this](const absl::Status& status) { Finish(reactor, "GetPrompts", status); },
        Urgency::kBulk);
    return reactor;
  }

  Reactor* ReportResult(Context* context, const v1::ReportResultRequest* request,
                        v1::ReportResultResponse*) override {
    return Forward(context, "ReportResult", request->host().agent(), &Coordinator::Report, request,
                   Urgency::kBulk);
  }

  Reactor* ReleaseLease(Context* context, const v1::ReleaseLeaseRequest* request,
                        v1::ReleaseLeaseResponse*) override {
    return Forward(context, "ReleaseLease", request->agent().name(), &Coordinator::Release,
                   request);
  }

  Reactor* SignOff(Context* context, const v1::SignOffRequest* request,
                   v1::SignOffResponse*) override {
    return Forward(context, "SignOff", request->agent().name(), &Coordinator::SignOff, request);
  }

 private:
  // An AcquireLease call. What it points to lives until the reactor is finished.
  struct Poll {
    Context* context;
    Reactor* reactor;
    const v1::AcquireLeaseRequest* request;
    v1::AcquireLeaseResponse* response;
    absl::Duration deadline;
  };

  void Finish(Reactor* reactor, const char* method, const absl::Status& status) {
    parts_.metrics.NoteAgentCall(method, status);
    reactor->Finish(ToGrpc(status));
  }

  void PostAs(const Context& context, const std::string& agent, CommitQueue::Work work,
              CommitQueue::Done done, Urgency urgency = Urgency::kPrompt) {
    if (const absl::Status allowed = parts_.CheckName(context, agent); !allowed.ok())
      return done(allowed);
    parts_.queue.Post(std::move(work), std::move(done), urgency);
  }

  template <typename Request>
  Reactor* Forward(Context* context, const char* name, const std::string& agent,
                   absl::Status (Coordinator::*method)(const Request&), const Request* request,
                   Urgency urgency = Urgency::kPrompt) {
    Reactor* reactor = context->DefaultReactor();
    PostAs(
        *context, agent, [=, this] { return (parts_.coordinator.*method)(*request); },
        [=, this](const absl::Status& status) { Finish(reactor, name, status); }, urgency);
    return reactor;
  }

  void Look(const Poll& poll, decltype(&Coordinator::Acquire) method) {
    const std::string& agent = poll.request->agent().name();
    const auto look = [=, this]() -> absl::Status {
      if (poll.context->IsCancelled()) return absl::CancelledError("the agent has hung up");
      ASSIGN_OR_RETURN(*poll.response, (parts_.coordinator.*method)(*poll.request));
      return absl::OkStatus();
    };
    PostAs(*poll.context, agent, look, [=, this](const absl::Status& status) {
      if (!status.ok() || poll.response->has_lease() ||
          SystemClock().Monotonic() >= poll.deadline) {
        return Finish(poll.reactor, "AcquireLease", status);
      }
      parts_.waiting.Add(poll.request->agent().name(), poll.deadline, [=, this] {
        const absl::Status still_good = parts_.Confirm(*poll.context);
        if (!still_good.ok()) return Finish(poll.reactor, "AcquireLease", still_good);
        Look(poll, &Coordinator::LookAgain);
      });
    });
  }

  ServiceParts parts_;
  ReportAllocator allocator_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewAgentService(const ServiceParts& parts) {
  return std::make_unique<AgentService>(parts);
}

}  // namespace ridgeline
