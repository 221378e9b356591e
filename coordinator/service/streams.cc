#include "coordinator/service/streams.h"

#include <absl/cleanup/cleanup.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>

#include <fstream>

#include "common/status.h"
#include "common/text.h"
#include "coordinator/analysis/result_check.h"
#include "ridgeline/v1/client.grpc.pb.h"
#include "storage/export.h"
#include "storage/import.h"
#include "storage/result_query.h"
#include "storage/user_sql.h"

namespace ridgeline {
namespace {

using storage::Database;

// Gathers items into messages of a moderate size.
template <typename Response>
class Batcher {
 public:
  explicit Batcher(grpc::ServerWriter<Response>& writer) : writer_(writer) {}

  Response& message() { return message_; }

  // These return whether the caller still listens.
  bool Added(size_t bytes) { return (bytes_ += bytes) < 128 << 10 || Flush(); }
  bool Flush() {
    bytes_ = 0;
    const bool written = writer_.Write(message_);
    message_.Clear();
    return written;
  }

  bool AddRow(const storage::Row& from) {
    v1::Row& row = *message_.add_rows();
    for (int i = 0; i < from.size(); ++i) {
      storage::Cell cell = from.Value(i);
      if (auto* text = std::get_if<std::string>(&cell);
          text != nullptr && ValidUtf8Length(*text) < text->size())
        *text = ValidUtf8(*text);
      *row.add_values() = storage::ValueOf(cell);
    }
    return Added(row.ByteSizeLong());
  }

 private:
  grpc::ServerWriter<Response>& writer_;
  Response message_;
  size_t bytes_ = 0;
};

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

absl::Status StreamResults(storage::Store& store, const v1::QueryResultsRequest& request,
                           grpc::ServerWriter<v1::QueryResultsResponse>& writer) {
  Batcher batcher(writer);
  for (const std::string& column : storage::ColumnsOf(request))
    batcher.message().add_columns(column);
  RETURN_IF_ERROR(store.Read([&](Database& db) {
    return storage::QueryResults(db, request,
                                 [&](const storage::Row& row) { return batcher.AddRow(row); });
  }));
  batcher.Flush();
  return absl::OkStatus();
}

absl::Status StreamSql(storage::Store& store, const grpc::ServerContext& call,
                       const v1::RunSqlRequest& request,
                       grpc::ServerWriter<v1::RunSqlResponse>& writer) {
  const double seconds = request.has_timeout_seconds() ? request.timeout_seconds() : 10;
  if (!(seconds > 0 && seconds <= 300))
    return absl::InvalidArgumentError(
        "the timeout for SQL must be above zero, and at most 5 minutes");
  Batcher batcher(writer);
  const auto name_columns = [&](const std::vector<std::string>& columns) {
    for (const std::string& column : columns) batcher.message().add_columns(ValidUtf8(column));
  };
  RETURN_IF_ERROR(store.ReadAlone([&](Database& db) {
    return storage::RunUserSql(
        db, request.sql(), {absl::Seconds(seconds), [&] { return call.IsCancelled(); }},
        name_columns, [&](const storage::Row& row) { return batcher.AddRow(row); });
  }));
  batcher.Flush();
  return absl::OkStatus();
}

absl::Status StreamExport(storage::Store& store, const v1::ResultFilter& filter,
                          grpc::ServerWriter<v1::ExportResultsResponse>& writer) {
  Batcher batcher(writer);
  const auto send = [&](v1::Record record) {
    return batcher.Added((*batcher.message().add_records() = std::move(record)).ByteSizeLong());
  };
  RETURN_IF_ERROR(
      store.Read([&](Database& db) { return storage::ExportResults(db, filter, send); }));
  batcher.Flush();
  return absl::OkStatus();
}

absl::Status StreamBackup(storage::Store& store,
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
    if (!writer.Write(response)) return absl::CancelledError("the caller has hung up");
  }
  return file.eof() && !file.bad() ? absl::OkStatus() : absl::DataLossError("cannot read " + copy);
}

absl::StatusOr<v1::ImportResultsResponse> ReceiveImport(
    const ServiceParts& parts, const grpc::ServerContext& call,
    grpc::ServerReader<v1::ImportResultsRequest>& reader) {
  storage::Store& store = parts.coordinator.store();
  // All of it arrives first, so that a slow caller holds no transaction open.
  const std::string scratch = store.path() + ".import-" + RandomId();
  std::fstream file(scratch, std::ios::in | std::ios::out | std::ios::trunc | std::ios::binary);
  std::remove(scratch.c_str());
  for (v1::ImportResultsRequest request; file && reader.Read(&request);) {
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
  RETURN_IF_ERROR(parts.RunAs(call, [&] {
    outcome = store.Write([&](Database& db) { return StoreRecords(db, file); });
    return outcome.status();
  }));
  return outcome;
}

}  // namespace ridgeline
