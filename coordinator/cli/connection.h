#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "coordinator/analysis/provenance.h"
#include "coordinator/cli/commands.h"
#include "ridgeline/v1/client.pb.h"

namespace ridgeline {

class Server;

// The client service of a coordinator, whether another process or embedded in this one.
class Connection {
 public:
  // Reading a database that does not exist gives nothing and a note, and does not make the file.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(const Endpoint& endpoint);
  // `server` must outlive the connection.
  static std::unique_ptr<Connection> To(Server& server);

  virtual ~Connection() = default;

  virtual absl::StatusOr<v1::SweepStatus> SubmitSweep(const v1::SubmitSweepRequest& request) = 0;
  // Returns when the sweep ends, `visit` returns false or a stop is requested.
  virtual absl::Status WatchSweep(int64_t sweep_id, std::stop_token stop,
                                  const std::function<bool(const v1::SweepStatus&)>& visit) = 0;
  virtual absl::StatusOr<v1::GetStatusResponse> GetStatus(const std::string& sweep) = 0;
  virtual absl::StatusOr<v1::SweepStatus> CancelSweep(const std::string& sweep,
                                                      const std::string& reason) = 0;
  virtual absl::StatusOr<v1::ListAgentsResponse> ListAgents() = 0;
  // Stops at the first error from `visit`, and returns it.
  virtual absl::Status QueryResults(const v1::ResultFilter& filter,
                                    const std::function<absl::Status(const ResultRow&)>& visit) = 0;
  enum class Detail { kWithoutTrace, kWithTrace };
  virtual absl::StatusOr<v1::GetResultResponse> GetResult(const ResultRow& row, Detail detail) = 0;

  // The connection must outlive what this returns.
  ProvenanceSource Provenance();
  absl::StatusOr<std::vector<ResultRow>> AllResults(const v1::ResultFilter& filter);
};

}  // namespace ridgeline
