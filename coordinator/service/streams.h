#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/sync_stream.h>

#include "coordinator/service/services.h"
#include "ridgeline/v1/client.pb.h"

// The client service's calls that move more than fits in memory.
namespace ridgeline {

// A call that has its turn among the long ones.
struct LongCall {
  const grpc::ServerContext& context;
  const LongCalls::Exchange& exchange;

  template <typename Stream, typename Message>
  bool Write(Stream& stream, const Message& message) const {
    return exchange([&] { return stream.Write(message); });
  }
  template <typename Stream, typename Message>
  bool Read(Stream& stream, Message& message) const {
    return exchange([&] { return stream.Read(&message); });
  }
};

using SnapshotStream = grpc::ServerReaderWriter<v1::ReadSnapshotResponse, v1::ReadSnapshotRequest>;

absl::Status StreamResults(storage::Store& store, const LongCall& call,
                           const v1::QueryResultsRequest& request,
                           grpc::ServerWriter<v1::QueryResultsResponse>& writer);
absl::Status StreamSnapshot(const ServiceParts& parts, const LongCall& call,
                            SnapshotStream& stream);
absl::Status StreamExport(storage::Store& store, const LongCall& call,
                          const v1::ResultFilter& filter,
                          grpc::ServerWriter<v1::ExportResultsResponse>& writer);
absl::Status StreamBackup(storage::Store& store, const LongCall& call,
                          grpc::ServerWriter<v1::BackupDatabaseResponse>& writer);

absl::StatusOr<v1::ImportResultsResponse> ReceiveImport(
    const ServiceParts& parts, const LongCall& call,
    grpc::ServerReader<v1::ImportResultsRequest>& reader);

}  // namespace ridgeline
