#include "common/channel.h"
#include "common/status.h"
#include "common/text.h"
#include "coordinator/service/services.h"
#include "ridgeline/v1/client.grpc.pb.h"
#include "storage/result_query.h"
#include "storage/results.h"

namespace ridgeline {
namespace {

using grpc::ServerContext;
using storage::Database;

template <typename Message>
grpc::Status Answer(absl::StatusOr<Message> outcome, Message* into) {
  if (!outcome.ok()) return ToGrpc(outcome.status());
  *into = *std::move(outcome);
  return grpc::Status::OK;
}

void AddRow(const std::vector<storage::Cell>& cells, v1::Row& row) {
  for (const storage::Cell& cell : cells) {
    v1::Value& value = *row.add_values();
    if (const auto* integer = std::get_if<int64_t>(&cell)) value.set_integer(*integer);
    if (const auto* real = std::get_if<double>(&cell)) value.set_real(*real);
    if (const auto* text = std::get_if<std::string>(&cell)) value.set_text(ValidUtf8(*text));
  }
}

absl::Status StreamResults(Database& db, const v1::ResultFilter& filter,
                           grpc::ServerWriter<v1::QueryResultsResponse>& writer) {
  constexpr int kRowsPerMessage = 256;
  v1::QueryResultsResponse response;
  for (const storage::Column& column : storage::ResultColumns()) response.add_columns(column.name);
  RETURN_IF_ERROR(storage::QueryResults(db, filter, [&](const std::vector<storage::Cell>& cells) {
    AddRow(cells, *response.add_rows());
    return response.rows_size() < kRowsPerMessage || writer.Write(std::exchange(response, {}));
  }));
  writer.Write(response);
  return absl::OkStatus();
}

// From the database alone, so that an embedded command sees the agents of a server beside it.
v1::ListAgentsResponse ListAgentsAt(Database& db, absl::Time now) {
  v1::ListAgentsResponse response;
  for (const storage::AgentRecord& record : storage::AllAgents(db)) {
    v1::AgentStatus& agent = *response.add_agents();
    *agent.mutable_host() = record.host;
    agent.mutable_devices()->Assign(record.devices.begin(), record.devices.end());
    agent.set_last_contact(record.last_contact);
    agent.set_connected(!record.signed_off && now - ParseUtc(record.last_contact) < kAgentSilence);
    for (const storage::LeaseRecord& lease : storage::LiveLeasesOf(db, record.host.agent())) {
      agent.add_busy_device_ids(lease.device_id);
    }
  }
  return response;
}

class ClientService : public v1::ClientService::Service {
 public:
  explicit ClientService(Coordinator& coordinator) : coordinator_(coordinator) {}

  grpc::Status SubmitSweep(ServerContext*, const v1::SubmitSweepRequest* request,
                           v1::SubmitSweepResponse* response) override {
    auto status = coordinator_.sweeps.Submit(*request);
    coordinator_.changes.Notify();
    return Answer(std::move(status), response->mutable_status());
  }

  grpc::Status WatchSweep(ServerContext*, const v1::WatchSweepRequest* request,
                          grpc::ServerWriter<v1::WatchSweepResponse>* writer) override {
    v1::WatchSweepResponse response;
    std::string sweep = request->sweep();
    while (true) {
      const uint64_t seen = coordinator_.changes.version();
      grpc::Status found = Answer(coordinator_.sweeps.Status(sweep), response.mutable_status());
      if (!found.ok() || !writer->Write(response) || response.status().has_finished_at()) {
        return found;
      }
      // A newer sweep may take the name meanwhile.
      sweep = std::to_string(response.status().sweep_id());
      if (!coordinator_.changes.Wait(seen, absl::Seconds(1))) {
        return {grpc::StatusCode::UNAVAILABLE, "the coordinator is stopping"};
      }
    }
  }

  grpc::Status GetStatus(ServerContext*, const v1::GetStatusRequest* request,
                         v1::GetStatusResponse* response) override {
    if (!request->sweep().empty()) {
      return Answer(coordinator_.sweeps.Status(request->sweep()), response->add_sweeps());
    }
    const auto all = coordinator_.sweeps.AllStatuses();
    if (all.ok()) response->mutable_sweeps()->Assign(all->begin(), all->end());
    return ToGrpc(all.status());
  }

  grpc::Status CancelSweep(ServerContext*, const v1::CancelSweepRequest* request,
                           v1::CancelSweepResponse* response) override {
    auto status = coordinator_.sweeps.Cancel(request->sweep(), request->reason());
    coordinator_.changes.Notify();
    return Answer(std::move(status), response->mutable_status());
  }

  grpc::Status ListAgents(ServerContext*, const v1::ListAgentsRequest*,
                          v1::ListAgentsResponse* response) override {
    return ToGrpc(coordinator_.store.Read([&](Database& db) {
      *response = ListAgentsAt(db, coordinator_.clock.Now());
      return absl::OkStatus();
    }));
  }

  grpc::Status QueryResults(ServerContext*, const v1::QueryResultsRequest* request,
                            grpc::ServerWriter<v1::QueryResultsResponse>* writer) override {
    return ToGrpc(coordinator_.store.ReadAlone(
        [&](Database& db) { return StreamResults(db, request->filter(), *writer); }));
  }

  grpc::Status GetResult(ServerContext*, const v1::GetResultRequest* request,
                         v1::GetResultResponse* response) override {
    return Answer(
        coordinator_.store.Read([&](Database& db) { return storage::GetResult(db, *request); }),
        response);
  }

 private:
  Coordinator& coordinator_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewClientService(Coordinator& coordinator) {
  return std::make_unique<ClientService>(coordinator);
}

}  // namespace ridgeline
