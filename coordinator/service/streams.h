#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/sync_stream.h>

#include "coordinator/service/services.h"
#include "ridgeline/v1/client.pb.h"

// The client service's calls that move more than fits in memory.
namespace ridgeline {

absl::Status StreamResults(storage::Store& store, const v1::QueryResultsRequest& request,
                           grpc::ServerWriter<v1::QueryResultsResponse>& writer);
absl::Status StreamSql(storage::Store& store, const grpc::ServerContext& call,
                       const v1::RunSqlRequest& request,
                       grpc::ServerWriter<v1::RunSqlResponse>& writer);
absl::Status StreamExport(storage::Store& store, const v1::ResultFilter& filter,
                          grpc::ServerWriter<v1::ExportResultsResponse>& writer);
absl::Status StreamBackup(storage::Store& store,
                          grpc::ServerWriter<v1::BackupDatabaseResponse>& writer);

absl::StatusOr<v1::ImportResultsResponse> ReceiveImport(
    const ServiceParts& parts, const grpc::ServerContext& call,
    grpc::ServerReader<v1::ImportResultsRequest>& reader);

}  // namespace ridgeline
