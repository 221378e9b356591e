#include <iostream>

#include "common/status.h"
#include "coordinator/cli/connection.h"
#include "coordinator/cli/status_table.h"

namespace ridgeline {

absl::Status ShowStatus(const Endpoint& endpoint, const std::string& sweep, Format format) {
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint));
  ASSIGN_OR_RETURN(const v1::GetStatusResponse response, connection->GetStatus(sweep));
  if (response.sweeps().empty()) std::cerr << "No sweep has been submitted.\n";
  PrintStatuses(std::vector(response.sweeps().begin(), response.sweeps().end()), format);
  return absl::OkStatus();
}

absl::Status Cancel(const Endpoint& endpoint, const std::string& sweep, Format format) {
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint));
  ASSIGN_OR_RETURN(const v1::SweepStatus status, connection->CancelSweep(sweep, ""));
  if (status.state() != "cancelled") std::cerr << "The sweep had already ended.\n";
  PrintStatuses({&status, 1}, format);
  return absl::OkStatus();
}

}  // namespace ridgeline
