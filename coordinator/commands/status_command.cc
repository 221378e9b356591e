#include <absl/strings/ascii.h>

#include <iostream>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/commands/connection.h"
#include "coordinator/present/status_table.h"

namespace ridgeline {

absl::Status ShowStatus(const Endpoint& endpoint, const std::string& sweep, Format format) {
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint));
  ASSIGN_OR_RETURN(const v1::GetStatusResponse response, connection->GetStatus(sweep));
  if (response.sweeps().empty()) std::cerr << "No sweep has been submitted.\n";
  PrintStatuses(std::vector(response.sweeps().begin(), response.sweeps().end()), format);
  return absl::OkStatus();
}

absl::Status Cancel(const Endpoint& endpoint, const std::string& sweep, Format format) {
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kChange));
  ASSIGN_OR_RETURN(const v1::SweepStatus status, connection->CancelSweep(sweep, ""));
  if (status.state() != "cancelled") std::cerr << "The sweep had already ended.\n";
  PrintStatuses({&status, 1}, format);
  return absl::OkStatus();
}

absl::Status Delete(const Endpoint& endpoint, const std::string& sweep, bool confirmed) {
  if (sweep.empty()) return absl::InvalidArgumentError("name the sweep to delete");
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kChange));
  ASSIGN_OR_RETURN(const v1::GetStatusResponse response, connection->GetStatus(sweep));
  const v1::SweepStatus& status = response.sweeps(0);
  const std::string what = absl::StrCat("sweep ", status.sweep_id(), " (", Printable(status.name()),
                                        ") and its ", Counted(FinishedCases(status), "result"));
  if (!confirmed) {
    std::cerr << "Delete " << what << " for good? [y/N] ";
    std::string answer;
    if (!std::getline(std::cin, answer)) std::cerr << '\n';
    answer = absl::AsciiStrToLower(absl::StripAsciiWhitespace(answer));
    if (answer != "y" && answer != "yes")
      return absl::AbortedError("nothing was deleted; answer y, or add --yes");
  }
  RETURN_IF_ERROR(connection->DeleteSweep(status.sweep_id()));
  std::cerr << "Deleted " << what << ".\n";
  return absl::OkStatus();
}

}  // namespace ridgeline
