#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "coordinator/analysis/result_source.h"
#include "coordinator/commands/commands.h"
#include "coordinator/import/record_sink.h"
#include "ridgeline/v1/client.pb.h"

namespace ridgeline {

// The client service of a coordinator, whether another process or embedded in this one.
class Connection {
 public:
  enum class Use { kRead, kSnapshot, kChange, kCreate };  // The second calls HoldSnapshot.

  // Unless it is to be created, a database that does not exist gives nothing and a note.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(const Endpoint& endpoint,
                                                          Use use = Use::kRead);
  // `server` must outlive the connection.
  static std::unique_ptr<Connection> To(Server& server);

  virtual ~Connection() = default;

  // From now on calls wait for the server to return if it goes away, and tell `notice` meanwhile.
  virtual void RideOutRestarts(std::stop_token stop, std::function<void()> notice) = 0;

  // From now on QueryResults and GetResult see the database as the first of them does, and neither
  // may be called from the other's visitor.
  virtual void HoldSnapshot() = 0;

  virtual absl::Status StorePrompts(const v1::StorePromptsRequest& request) = 0;
  virtual absl::StatusOr<v1::SweepStatus> SubmitSweep(const v1::SubmitSweepRequest& request) = 0;
  virtual absl::StatusOr<v1::SweepStatus> ResumeSweep(const v1::ResumeSweepRequest& request) = 0;
  virtual absl::Status DeleteSweep(int64_t sweep_id) = 0;
  // Hands over the file in parts, until `write` returns false.
  virtual absl::Status BackupDatabase(const std::function<bool(const std::string&)>& write) = 0;
  // Returns when the sweep ends, `visit` returns false or a stop is requested.
  virtual absl::Status WatchSweep(int64_t sweep_id, std::stop_token stop,
                                  const std::function<bool(const v1::SweepStatus&)>& visit) = 0;
  virtual absl::StatusOr<v1::GetStatusResponse> GetStatus(const std::string& sweep) = 0;
  virtual absl::StatusOr<v1::SweepStatus> CancelSweep(const std::string& sweep,
                                                      const std::string& reason) = 0;
  virtual absl::StatusOr<v1::ListAgentsResponse> ListAgents(
      const v1::ListAgentsRequest& request) = 0;
  // These three stop at the first error from `visit`, and return it.
  virtual absl::Status QueryResults(const v1::QueryResultsRequest& request,
                                    const RowVisitor& visit) = 0;
  virtual absl::Status RunSql(
      const v1::RunSqlRequest& request,
      const std::function<void(const std::vector<std::string>&)>& name_columns,
      const RowVisitor& visit) = 0;
  virtual absl::Status ExportResults(const v1::ResultFilter& filter, const RecordSink& visit) = 0;
  // `produce` gives one series to the sink. If it fails, nothing is stored.
  virtual absl::StatusOr<v1::ImportResultsResponse> ImportResults(
      const std::function<absl::Status(const RecordSink&)>& produce) = 0;
  enum class Detail { kWithoutTrace, kWithTrace };
  virtual absl::StatusOr<v1::GetResultResponse> GetResult(const ResultRow& row, Detail detail) = 0;

  // It needs a snapshot.
  virtual absl::StatusOr<v1::GetRoundsResponse> GetRounds(const v1::GetRoundsRequest& request) = 0;

  // The connection must outlive what these return.
  ProvenanceSource Provenance();
  ResultSource Results();
};

}  // namespace ridgeline
