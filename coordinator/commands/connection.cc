#include "coordinator/commands/connection.h"

#include <filesystem>
#include <iostream>

#include "common/rpc/channel.h"
#include "common/rpc/protocol_version.h"
#include "common/system/clock.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/service/server.h"
#include "ridgeline/v1/client.grpc.pb.h"
#include "storage/results.h"
#include "storage/store.h"

namespace ridgeline {
namespace {

using Stub = v1::ClientService::Stub;

constexpr absl::Duration kLongestRestart = absl::Minutes(30);
// Starting or deleting a very large sweep takes a while. Keepalives notice a dead server sooner.
constexpr absl::Duration kLongestCall = absl::Minutes(10);

// Turns a stream's messages into rows.
class RowReader {
 public:
  explicit RowReader(const RowVisitor& visit) : visit_(visit) {}

  // Returns whether more are wanted.
  template <typename Response>
  bool Take(const Response& response) {
    if (!columns)
      columns.emplace(std::vector(response.columns().begin(), response.columns().end()));
    for (const v1::Row& row : response.rows()) {
      std::vector<Cell> cells(row.values_size());
      std::ranges::transform(row.values(), cells.begin(), storage::CellOf);
      if (visited.ok()) visited = visit_(ResultRow(*columns, std::move(cells)));
    }
    return visited.ok();
  }

  std::optional<ColumnIndex> columns;  // From the first message on.
  absl::Status visited;

 private:
  const RowVisitor& visit_;
};

// One ReadSnapshot call.
class SnapshotCall {
 public:
  explicit SnapshotCall(Stub& stub) : stream_(stub.ReadSnapshot(&context_)) {}
  SnapshotCall(const SnapshotCall&) = delete;
  ~SnapshotCall() {
    context_.TryCancel();
    if (ended_.ok()) stream_->Finish();
  }

  absl::Status Ask(const v1::ReadSnapshotRequest& request,
                   const std::function<void(v1::ReadSnapshotResponse&)>& take) {
    RETURN_IF_ERROR(ended_);
    stream_->Write(request);
    while (true) {
      google::protobuf::Arena arena;  // Each value of each row is a message of its own.
      auto& response = *google::protobuf::Arena::Create<v1::ReadSnapshotResponse>(&arena);
      if (!stream_->Read(&response)) break;
      take(response);
      if (response.last()) return absl::OkStatus();
    }
    ended_ = FromGrpc(stream_->Finish());
    if (ended_.ok()) ended_ = absl::InternalError("the coordinator ended the call with no answer");
    return ended_;
  }

 private:
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::ReadSnapshotRequest, v1::ReadSnapshotResponse>>
      stream_;
  absl::Status ended_;
};

class GrpcConnection : public Connection {
 public:
  // `address` is empty for an embedded server, which the connection may own.
  explicit GrpcConnection(const std::shared_ptr<grpc::Channel>& channel, std::string address = "",
                          std::unique_ptr<Server> owned = nullptr)
      : owned_(std::move(owned)), address_(std::move(address)), stub_(channel) {}

  void RideOutRestarts(std::stop_token stop, std::function<void()> notice) override {
    stop_ = std::move(stop);
    notice_ = std::move(notice);
  }

  // A coordinator checks its callers too, but one of version 1 neither does nor tells its own.
  absl::Status CheckVersion() {
    const auto answer = Unary(&Stub::GetProtocol, v1::GetProtocolRequest());
    if (!answer.ok() && !absl::IsUnimplemented(answer.status())) return answer.status();
    return CheckProtocol("coordinator", answer.ok() ? answer->version() : 1, "client");
  }

  void HoldSnapshot() override { snapshot_.emplace(stub_); }

  absl::StatusOr<v1::SweepStatus> ResumeSweep(const v1::ResumeSweepRequest& request) override {
    ASSIGN_OR_RETURN(const auto response, Unary(&Stub::ResumeSweep, request));
    return response.status();
  }

  absl::Status DeleteSweep(int64_t sweep_id) override {
    v1::DeleteSweepRequest request;
    request.set_sweep_id(sweep_id);
    return Unary(&Stub::DeleteSweep, request).status();
  }

  absl::Status BackupDatabase(const std::function<bool(const std::string&)>& write) override {
    return Explained(Stream<v1::BackupDatabaseResponse>(
        &Stub::BackupDatabase, v1::BackupDatabaseRequest(), {},
        [&](const v1::BackupDatabaseResponse& response) { return write(response.data()); }));
  }

  absl::Status StorePrompts(const v1::StorePromptsRequest& request) override {
    return Unary(&Stub::StorePrompts, request).status();
  }

  absl::StatusOr<v1::SweepStatus> SubmitSweep(const v1::SubmitSweepRequest& request) override {
    ASSIGN_OR_RETURN(const auto response, Unary(&Stub::SubmitSweep, request));
    return response.status();
  }

  absl::Status WatchSweep(int64_t sweep_id, std::stop_token stop,
                          const std::function<bool(const v1::SweepStatus&)>& visit) override {
    v1::WatchSweepRequest request;
    request.set_sweep(std::to_string(sweep_id));
    absl::Status status;
    do {
      status = Stream<v1::WatchSweepResponse>(
          &Stub::WatchSweep, request, stop,
          [&](const v1::WatchSweepResponse& response) { return visit(response.status()); });
    } while (IsWorthRepeating(status));
    return stop.stop_requested() ? absl::OkStatus() : Explained(status);
  }

  absl::StatusOr<v1::GetStatusResponse> GetStatus(const std::string& sweep) override {
    v1::GetStatusRequest request;
    request.set_sweep(ValidUtf8(sweep));
    return Unary(&Stub::GetStatus, request);
  }

  absl::StatusOr<v1::SweepStatus> CancelSweep(const std::string& sweep,
                                              const std::string& reason) override {
    v1::CancelSweepRequest request;
    request.set_sweep(ValidUtf8(sweep));
    request.set_reason(reason);
    ASSIGN_OR_RETURN(const auto response, Unary(&Stub::CancelSweep, request));
    return response.status();
  }

  absl::StatusOr<v1::ListAgentsResponse> ListAgents(const v1::ListAgentsRequest& request) override {
    return Unary(&Stub::ListAgents, request);
  }

  absl::Status QueryResults(const v1::QueryResultsRequest& request,
                            const RowVisitor& visit) override {
    RowReader rows(visit);
    if (snapshot_) {
      v1::ReadSnapshotRequest call;
      *call.mutable_query() = request;
      RETURN_IF_ERROR(
          Explained(snapshot_->Ask(call, [&](const auto& part) { rows.Take(part.rows()); })));
      return rows.visited;
    }
    absl::Status status;
    do {
      status = Stream<v1::QueryResultsResponse>(
          &Stub::QueryResults, request, {},
          [&](const auto& response) { return rows.Take(response); });
    } while (!rows.columns && IsWorthRepeating(status));  // Later, rows would come twice.
    return status.ok() ? rows.visited : Explained(status);
  }

  absl::Status RunSql(const v1::RunSqlRequest& request,
                      const std::function<void(const std::vector<std::string>&)>& name_columns,
                      const RowVisitor& visit) override {
    RowReader rows(visit);
    RETURN_IF_ERROR(
        Explained(Stream<v1::RunSqlResponse>(&Stub::RunSql, request, {}, [&](const auto& response) {
          if (!rows.columns) name_columns({response.columns().begin(), response.columns().end()});
          return rows.Take(response);
        })));
    return rows.visited;
  }

  absl::Status ExportResults(const v1::ResultFilter& filter, const RecordSink& visit) override {
    v1::ExportResultsRequest request;
    *request.mutable_filter() = filter;
    absl::Status visited;
    RETURN_IF_ERROR(Explained(Stream<v1::ExportResultsResponse>(
        &Stub::ExportResults, request, {}, [&](const auto& response) {
          return std::ranges::all_of(response.records(), [&](const v1::Record& record) {
            return (visited = visit(record)).ok();
          });
        })));
    return visited;
  }

  absl::StatusOr<v1::ImportResultsResponse> ImportResults(
      const std::function<absl::Status(const RecordSink&)>& produce) override {
    grpc::ClientContext context;
    v1::ImportResultsResponse response;
    const auto writer = stub_.ImportResults(&context, &response);
    v1::ImportResultsRequest request;
    size_t bytes = 0;
    bool heard = true;
    const absl::Status produced = produce([&](const v1::Record& record) {
      *request.add_records() = record;
      bytes += record.ByteSizeLong();
      if (bytes > 128 << 10 && !record.has_end()) {
        heard = writer->Write(request);
        request.Clear();
        bytes = 0;
      }
      return heard ? absl::OkStatus() : absl::CancelledError();
    });
    // The series' end is held back until here, so without it the server stores nothing.
    if (produced.ok()) writer->Write(request);
    writer->WritesDone();
    const absl::Status stored = Explained(FromGrpc(writer->Finish()));
    if (heard) RETURN_IF_ERROR(produced);
    RETURN_IF_ERROR(stored);
    return response;
  }

  absl::StatusOr<v1::GetResultResponse> GetResult(const ResultRow& row, Detail detail) override {
    v1::GetResultRequest request;
    request.set_result_id(row.Count(col::kResultId));
    request.set_with_trace(detail == Detail::kWithTrace);
    if (!snapshot_) return Unary(&Stub::GetResult, request);
    v1::ReadSnapshotRequest call;
    *call.mutable_result() = request;
    v1::GetResultResponse result;
    RETURN_IF_ERROR(
        Explained(snapshot_->Ask(call, [&](auto& part) { result.Swap(part.mutable_result()); })));
    return result;
  }

  absl::StatusOr<v1::GetRoundsResponse> GetRounds(const v1::GetRoundsRequest& request) override {
    v1::ReadSnapshotRequest call;
    *call.mutable_rounds() = request;
    v1::GetRoundsResponse all;
    RETURN_IF_ERROR(
        Explained(snapshot_.value().Ask(call, [&](auto& part) { all.MergeFrom(part.rounds()); })));
    return all;
  }

 private:
  absl::Status Explained(const absl::Status& status) const {
    if (address_.empty() || !IsTransient(status)) return status;
    if (absl::IsCancelled(status)) {
      return absl::UnavailableError("the coordinator at " + address_ +
                                    " ended the call, as it does when it stops or a reader is in "
                                    "the way; try again, and send "
                                    "long output to a file");
    }
    return absl::UnavailableError(absl::StrCat("the coordinator at ", address_,
                                               " does not answer (", status.message(), "); ",
                                               RemedyForSilence(status)));
  }

  // Pauses before it says yes.
  bool IsWorthRepeating(const absl::Status& status) {
    if (!notice_ || !(IsTransient(status) || absl::IsResourceExhausted(status)) ||
        stop_.stop_requested() || SystemClock().Monotonic() - heard_at_ > kLongestRestart)
      return false;
    notice_();
    return SystemClock().Sleep(absl::Milliseconds(500), stop_);
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Unary(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                              Response*),
                                 const Request& request) {
    absl::StatusOr<Response> response;
    do {
      response = Call(stub_, method, request, {.timeout = kLongestCall});
    } while (IsWorthRepeating(response.status()));
    if (!response.ok()) return Explained(response.status());
    return response;
  }

  // A stream that this side ends is no error.
  template <typename Response, typename Method, typename Request>
  absl::Status Stream(Method method, const Request& request, std::stop_token stop,
                      const std::function<bool(const Response&)>& visit) {
    grpc::ClientContext context;
    const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
    const auto reader = (stub_.*method)(&context, request);
    bool wanted = true;
    for (Response response; wanted && reader->Read(&response);) {
      heard_at_ = SystemClock().Monotonic();
      wanted = visit(response);
    }
    if (!wanted) context.TryCancel();
    const absl::Status status = FromGrpc(reader->Finish());
    return wanted && !stop.stop_requested() ? status : absl::OkStatus();
  }

  std::unique_ptr<Server> owned_;
  std::string address_;
  Stub stub_;
  std::optional<SnapshotCall> snapshot_;
  std::stop_token stop_;
  std::function<void()> notice_;  // Empty unless restarts are ridden out.
  absl::Duration heard_at_ = SystemClock().Monotonic();
};

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(const Endpoint& endpoint, Use use) {
  const auto ready = [use](std::unique_ptr<Connection> connection) {
    if (use == Use::kSnapshot) connection->HoldSnapshot();
    return connection;
  };
  if (!endpoint.server.empty()) {
    ASSIGN_OR_RETURN(const std::optional<AccessToken> token, LoadToken(endpoint.token_file));
    ASSIGN_OR_RETURN(const auto channel, OpenChannel(endpoint.server, token));
    auto connection = std::make_unique<GrpcConnection>(channel, endpoint.server);
    RETURN_IF_ERROR(connection->CheckVersion());
    return ready(std::move(connection));
  }
  std::error_code error;
  const bool missing =
      use != Use::kCreate && !std::filesystem::exists(endpoint.database, error) && !error;
  if (missing) {
    std::cerr << "There is no database at " << Printable(endpoint.database)
              << " yet; `coordinator submit` makes it.\n";
  }
  ASSIGN_OR_RETURN(
      std::unique_ptr<Server> server,
      Server::Start({.database = missing ? storage::Store::kInMemory : endpoint.database,
                     .only_reads = use == Use::kRead || use == Use::kSnapshot}));
  const std::shared_ptr<grpc::Channel> channel = server->InProcessChannel();
  return ready(std::make_unique<GrpcConnection>(channel, "", std::move(server)));
}

std::unique_ptr<Connection> Connection::To(Server& server) {
  return std::make_unique<GrpcConnection>(server.InProcessChannel());
}

ProvenanceSource Connection::Provenance() {
  return {[this](const ResultRow& row) { return GetResult(row, Detail::kWithoutTrace); },
          [this](const v1::GetRoundsRequest& request) { return GetRounds(request); }};
}

ResultSource Connection::Results() {
  return [this](const v1::QueryResultsRequest& request, const RowVisitor& visit) {
    return QueryResults(request, visit);
  };
}

}  // namespace ridgeline
