#include "coordinator/service/streams.h"

#include <absl/cleanup/cleanup.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>

#include <fstream>

#include "common/system/status.h"
#include "coordinator/analysis/result_check.h"
#include "coordinator/service/batcher.h"
#include "ridgeline/v1/client.grpc.pb.h"
#include "storage/export.h"
#include "storage/import.h"
#include "storage/result_query.h"

namespace ridgeline {
namespace {

using storage::Database;

// Store::Read, which ends soon after the call does.
absl::Status ReadFor(storage::Store& store, const LongCall& call,
                     const std::function<absl::Status(Database&)>& body) {
  return store.Read([&](Database& db) {
    db.InterruptWhen([&] { return call.context.IsCancelled(); });
    return body(db);
  });
}

// Leaves the last message in the batcher.
absl::Status AddResults(Database& db, const v1::QueryResultsRequest& request,
                        Batcher<v1::QueryResultsResponse>& batcher) {
  for (const std::string& column : storage::ColumnsOf(request))
    batcher.message().add_columns(column);
  return storage::QueryResults(db, request,
                               [&](const storage::Row& row) { return batcher.AddRow(row); });
}

absl::Status AnswerInSnapshot(Database& db, const v1::ReadSnapshotRequest& request,
                              const std::function<bool(const v1::ReadSnapshotResponse&)>& write) {
  v1::ReadSnapshotResponse response;
  if (request.has_query()) {
    Batcher<v1::QueryResultsResponse> batcher([&](v1::QueryResultsResponse& rows) {
      response.mutable_rows()->Swap(&rows);
      return write(response);
    });
    RETURN_IF_ERROR(AddResults(db, request.query(), batcher));
    response.mutable_rows()->Swap(&batcher.message());
  } else if (request.has_rounds()) {
    Batcher<v1::GetRoundsResponse> batcher([&](v1::GetRoundsResponse& rounds) {
      response.mutable_rounds()->Swap(&rounds);
      return write(response);
    });
    for (const int64_t id : request.rounds().result_ids()) {
      const auto& rounds = *batcher.message().add_results() = storage::GetRounds(db, id);
      if (!batcher.Added(rounds.ByteSizeLong())) break;
    }
    response.mutable_rounds()->Swap(&batcher.message());
  } else {
    ASSIGN_OR_RETURN(*response.mutable_result(), storage::GetResult(db, request.result()));
  }
  response.set_last(true);
  write(response);
  return absl::OkStatus();
}

absl::StatusOr<v1::ImportResultsResponse> StoreRecords(Database& db, std::istream& in) {
  google::protobuf::io::IstreamInputStream stream(&in);
  storage::Importer importer(db, FormatUtc(SystemClock().Now()));
  for (v1::Record record;
       google::protobuf::util::ParseDelimitedFromZeroCopyStream(&record, &stream, nullptr);
       record.Clear())
    RETURN_IF_ERROR(importer.Add(record));
  return importer.Finish();
}

}  // namespace

absl::Status StreamResults(storage::Store& store, const LongCall& call,
                           const v1::QueryResultsRequest& request,
                           grpc::ServerWriter<v1::QueryResultsResponse>& writer) {
  Batcher<v1::QueryResultsResponse> batcher(
      [&](const auto& rows) { return call.Write(writer, rows); });
  RETURN_IF_ERROR(
      ReadFor(store, call, [&](Database& db) { return AddResults(db, request, batcher); }));
  batcher.Flush();
  return absl::OkStatus();
}

absl::Status StreamSnapshot(const ServiceParts& parts, const LongCall& call,
                            SnapshotStream& stream) {
  return ReadFor(parts.coordinator.store(), call, [&](Database& db) {
    for (v1::ReadSnapshotRequest request; call.Read(stream, request);) {
      RETURN_IF_ERROR(parts.Confirm(call.context));
      RETURN_IF_ERROR(AnswerInSnapshot(db, request,
                                       [&](const auto& part) { return call.Write(stream, part); }));
    }
    return absl::OkStatus();
  });
}

absl::Status StreamExport(storage::Store& store, const LongCall& call,
                          const v1::ResultFilter& filter,
                          grpc::ServerWriter<v1::ExportResultsResponse>& writer) {
  Batcher<v1::ExportResultsResponse> batcher(
      [&](const auto& records) { return call.Write(writer, records); });
  const auto send = [&](v1::Record record) {
    return batcher.Added((*batcher.message().add_records() = std::move(record)).ByteSizeLong());
  };
  RETURN_IF_ERROR(
      ReadFor(store, call, [&](Database& db) { return storage::ExportResults(db, filter, send); }));
  batcher.Flush();
  return absl::OkStatus();
}

absl::Status StreamBackup(storage::Store& store, const LongCall& call,
                          grpc::ServerWriter<v1::BackupDatabaseResponse>& writer) {
  const std::string copy = store.path() + ".backup-" + RandomId();
  std::ifstream file;
  {
    const absl::Cleanup remove = [&] { std::remove(copy.c_str()); };
    RETURN_IF_ERROR(storage::CopyDatabase(store.path(), copy));
    file.open(copy, std::ios::binary);
  }
  v1::BackupDatabaseResponse response;
  std::string& data = *response.mutable_data();
  while (file.good()) {
    data.resize(1 << 20);
    data.resize(file.read(data.data(), std::ssize(data)).gcount());
    if (!call.Write(writer, response)) return absl::CancelledError("the caller has hung up");
  }
  return file.eof() && !file.bad() ? absl::OkStatus() : absl::DataLossError("cannot read " + copy);
}

absl::StatusOr<v1::ImportResultsResponse> ReceiveImport(
    const ServiceParts& parts, const LongCall& call,
    grpc::ServerReader<v1::ImportResultsRequest>& reader) {
  storage::Store& store = parts.coordinator.store();
  // All of it arrives first, so that a slow caller holds no transaction open.
  const std::string scratch = store.path() + ".import-" + RandomId();
  std::fstream file(scratch, std::ios::in | std::ios::out | std::ios::trunc | std::ios::binary);
  std::remove(scratch.c_str());
  for (v1::ImportResultsRequest request; file && call.Read(reader, request);) {
    for (const v1::Record& record : request.records()) {
      RETURN_IF_ERROR(CheckRecord(record));
      if (!google::protobuf::util::SerializeDelimitedToOstream(record, &file))
        file.setstate(std::ios::badbit);
    }
  }
  if (!file.flush() || !file.seekg(0))
    return absl::UnavailableError("cannot write beside " + store.path() +
                                  "; check the disk and its free space");
  absl::StatusOr<v1::ImportResultsResponse> outcome;
  RETURN_IF_ERROR(parts.RunAs(call.context, [&] {
    outcome = store.Write([&](Database& db) { return StoreRecords(db, file); });
    return outcome.status();
  }));
  return outcome;
}

}  // namespace ridgeline
