#include "storage/migrations.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <array>
#include <map>
#include <utility>

#include "measure/columns.h"
#include "storage/stored_secrets.h"

namespace ridgeline::storage {
namespace {

constexpr int64_t kApplicationId = 0x52444745;  // "RDGE"

// Entry N takes `user_version` from N to N + 1. A released entry never changes. The view, and each
// column of results from version 8 on, come from measure/columns.h instead. The SQL keeps to what
// old sqlite3 shells can read. Times are RFC 3339 text in UTC, and blobs are ridgeline.v1 messages.
constexpr std::array kMigrations = {R"sql(
CREATE TABLE sweeps (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  idempotency_key TEXT NOT NULL UNIQUE,
  name TEXT NOT NULL,
  source TEXT NOT NULL,
  file_name TEXT NOT NULL,
  file_text TEXT NOT NULL,
  embedded INTEGER NOT NULL,  -- Run by a `submit` command's own agent, not by a server.
  method BLOB NOT NULL,       -- Method
  state TEXT NOT NULL,
  reason TEXT,
  submitted_at TEXT NOT NULL,
  started_at TEXT,
  finished_at TEXT
);
CREATE INDEX sweeps_by_name ON sweeps (name);
CREATE INDEX sweeps_by_state ON sweeps (state);

-- Devices and hosts as they were at some moment. Each distinct one is stored once.
CREATE TABLE snapshots (
  id INTEGER PRIMARY KEY,
  message BLOB NOT NULL UNIQUE,  -- Device or Host
  json TEXT NOT NULL             -- The same, for people.
);

CREATE TABLE agents (
  name TEXT PRIMARY KEY,
  host_snapshot INTEGER NOT NULL REFERENCES snapshots,
  last_contact TEXT NOT NULL,
  signed_off INTEGER NOT NULL
);

CREATE TABLE devices (
  device_id TEXT PRIMARY KEY,
  agent TEXT NOT NULL REFERENCES agents,
  device_snapshot INTEGER NOT NULL REFERENCES snapshots,
  present INTEGER NOT NULL  -- In its agent's latest registration.
);
CREATE INDEX devices_by_agent ON devices (agent);

-- A target is one device or, under `each: class`, several identical ones.
CREATE TABLE targets (
  device_id TEXT NOT NULL REFERENCES devices,
  sweep_id INTEGER NOT NULL REFERENCES sweeps,
  target INTEGER NOT NULL,
  PRIMARY KEY (device_id, sweep_id)
);
CREATE INDEX targets_by_sweep ON targets (sweep_id, target);

-- The queue. A job is one case on one target.
CREATE TABLE jobs (
  id INTEGER PRIMARY KEY,
  sweep_id INTEGER NOT NULL REFERENCES sweeps,
  target INTEGER NOT NULL,
  setup BLOB NOT NULL,  -- Setup
  work BLOB NOT NULL,   -- Work
  state TEXT NOT NULL,  -- queued, leased or finished
  expected_seconds REAL NOT NULL,
  elapsed_seconds REAL
);
CREATE INDEX jobs_by_state ON jobs (sweep_id, state, target);

CREATE TABLE leases (
  id TEXT NOT NULL UNIQUE,
  sequence INTEGER PRIMARY KEY,
  sweep_id INTEGER NOT NULL REFERENCES sweeps,
  agent TEXT NOT NULL REFERENCES agents,
  device_id TEXT NOT NULL REFERENCES devices,
  granted_at TEXT NOT NULL,
  live INTEGER NOT NULL
);
CREATE INDEX leases_by_device ON leases (sweep_id, device_id);
CREATE INDEX live_leases ON leases (agent) WHERE live;

CREATE TABLE attempts (
  token TEXT PRIMARY KEY,
  job_id INTEGER NOT NULL REFERENCES jobs,
  lease_id TEXT NOT NULL REFERENCES leases (id),
  state TEXT NOT NULL,  -- running, finished, released, expired or cancelled
  idempotency_key TEXT  -- Of its result.
);
CREATE INDEX attempts_by_job ON attempts (job_id);
CREATE INDEX attempts_by_lease ON attempts (lease_id);

CREATE TABLE result_rows (
  result_id INTEGER PRIMARY KEY AUTOINCREMENT,
  sweep_id INTEGER NOT NULL REFERENCES sweeps,
  job_id INTEGER UNIQUE REFERENCES jobs,
  device_snapshot INTEGER REFERENCES snapshots,
  host_snapshot INTEGER REFERENCES snapshots,
  shape BLOB,  -- Architecture
  measured_at TEXT, ridgeline_version TEXT,
  agent TEXT, labels TEXT, hardware_id TEXT, device_id TEXT, device_name TEXT, device_kind TEXT,
  vendor TEXT, backend TEXT, driver TEXT, engine_version TEXT,
  workload TEXT, model TEXT, model_digest TEXT, weights TEXT, phase TEXT, precision TEXT,
  quantization TEXT, kernels TEXT, threads INTEGER, sequence_length INTEGER, batch_size INTEGER,
  new_tokens INTEGER,
  status TEXT NOT NULL, error TEXT, flags TEXT, logit_error REAL,
  samples INTEGER, latency_s REAL, latency_mean_s REAL, latency_p90_s REAL, latency_p99_s REAL,
  latency_low_s REAL, latency_high_s REAL, tokens_per_sec REAL,
  flops INTEGER, bytes INTEGER, intensity REAL, gflops_per_sec REAL, gbytes_per_sec REAL,
  peak_gflops_per_sec REAL, peak_gbytes_per_sec REAL, roof TEXT, roof_fraction REAL, bound TEXT,
  peak_memory_bytes INTEGER, utilization REAL, power_w REAL, power_scope TEXT,
  joules_per_token REAL
);
CREATE INDEX results_by_sweep ON result_rows (sweep_id);

CREATE TABLE samples (
  result_id INTEGER NOT NULL REFERENCES result_rows,
  position INTEGER NOT NULL,
  round INTEGER NOT NULL,
  unix_ns INTEGER NOT NULL,
  latency_s REAL NOT NULL,
  PRIMARY KEY (result_id, position)
) WITHOUT ROWID;
)sql",
                                    R"sql(
-- A device's ceilings hold while every column before `snapshot` stays the same.
CREATE TABLE ceilings (
  id INTEGER PRIMARY KEY,
  device_id TEXT NOT NULL,
  device_name TEXT NOT NULL,
  driver TEXT NOT NULL,
  engine_version TEXT NOT NULL,
  ridgeline_version TEXT NOT NULL,
  precision TEXT NOT NULL,
  threads INTEGER NOT NULL,
  snapshot INTEGER NOT NULL REFERENCES snapshots,  -- Ceilings, with the probes' samples.
  UNIQUE (device_id, device_name, driver, engine_version, ridgeline_version, precision, threads,
          snapshot)
);

ALTER TABLE result_rows ADD COLUMN ceilings_id INTEGER REFERENCES ceilings;
CREATE INDEX results_by_ceilings ON result_rows (ceilings_id, sweep_id);

-- The evidence behind a result's flags.
CREATE TABLE conditions (
  result_id INTEGER NOT NULL REFERENCES result_rows,
  name TEXT NOT NULL,
  value REAL,
  PRIMARY KEY (result_id, name)
) WITHOUT ROWID;

CREATE TABLE operators (
  result_id INTEGER NOT NULL REFERENCES result_rows,
  position INTEGER NOT NULL,
  name TEXT NOT NULL,
  launches REAL, seconds REAL, flops REAL, bytes REAL, roof TEXT, roof_fraction REAL, bound TEXT,
  PRIMARY KEY (result_id, position)
) WITHOUT ROWID;

CREATE TABLE traces (
  result_id INTEGER PRIMARY KEY REFERENCES result_rows,
  trace BLOB NOT NULL  -- Trace
);
)sql",
                                    R"sql(
ALTER TABLE devices ADD COLUMN was_usable INTEGER NOT NULL DEFAULT 0;

-- Known devices that fitted a sweep and could not take part.
CREATE TABLE left_out (
  sweep_id INTEGER NOT NULL REFERENCES sweeps,
  note TEXT NOT NULL
);
CREATE INDEX left_out_by_sweep ON left_out (sweep_id);
)sql",
                                    R"sql(
ALTER TABLE sweeps ADD COLUMN resumed_at TEXT;
ALTER TABLE sweeps ADD COLUMN deadline_at TEXT;
ALTER TABLE agents ADD COLUMN instance_id TEXT;
ALTER TABLE leases ADD COLUMN idempotency_key TEXT;  -- Of the call that asked for it.
-- Attempts that expired or, in the state 'crashed', ended with their runner.
ALTER TABLE jobs ADD COLUMN lost_attempts INTEGER NOT NULL DEFAULT 0;

-- Devices whose runner has crashed since their last good result.
CREATE TABLE crashes (
  device_id TEXT PRIMARY KEY REFERENCES devices,
  leases INTEGER NOT NULL,  -- How many had a crash.
  last_lease_id TEXT NOT NULL,
  last_error TEXT NOT NULL,
  rest_from TEXT,
  rest_until TEXT
);

CREATE TABLE tokens (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  hash TEXT NOT NULL UNIQUE,  -- SHA-256 of the secret.
  role TEXT NOT NULL,
  agent TEXT,                 -- The only name that it is good for.
  note TEXT,
  created_at TEXT NOT NULL,
  revoked_at TEXT
);
)sql",
                                    R"sql(
ALTER TABLE sweeps ADD COLUMN uid TEXT;  -- The same in every database that holds the sweep.
UPDATE sweeps SET uid = lower(hex(randomblob(16)));
CREATE UNIQUE INDEX sweeps_by_uid ON sweeps (uid);

-- Each distinct "what" and "where" of the results, through which one index serves most filters.
CREATE TABLE cases (
  id INTEGER PRIMARY KEY,
  workload TEXT, model TEXT, model_digest TEXT, weights TEXT, phase TEXT, precision TEXT,
  quantization TEXT, kernels TEXT, threads INTEGER, sequence_length INTEGER, batch_size INTEGER,
  new_tokens INTEGER, cached_tokens INTEGER
);
CREATE INDEX cases_by_shape ON cases (model, sequence_length, batch_size, phase, precision);
CREATE TABLE places (
  id INTEGER PRIMARY KEY,
  device_key TEXT,  -- `device_id`, or what stands for it in an imported row.
  ridgeline_version TEXT, agent TEXT, labels TEXT, hardware_id TEXT, device_id TEXT,
  device_name TEXT, device_kind TEXT, vendor TEXT, backend TEXT, driver TEXT, engine_version TEXT
);
CREATE INDEX places_by_device ON places (device_key);

ALTER TABLE result_rows ADD COLUMN cached_tokens INTEGER;
ALTER TABLE result_rows ADD COLUMN case_id INTEGER;
ALTER TABLE result_rows ADD COLUMN place_id INTEGER;
ALTER TABLE result_rows ADD COLUMN recency INTEGER;  -- Unix ms: when measured, or else imported.
ALTER TABLE result_rows ADD COLUMN import_key TEXT;

INSERT INTO cases SELECT DISTINCT NULL, workload, model, model_digest, weights, phase, precision,
  quantization, kernels, threads, sequence_length, batch_size, new_tokens, NULL FROM result_rows;
INSERT INTO places SELECT DISTINCT NULL, device_id, ridgeline_version, agent, labels, hardware_id,
  device_id, device_name, device_kind, vendor, backend, driver, engine_version FROM result_rows;
UPDATE result_rows AS r SET
  recency = CAST(round(1000 * unixepoch(measured_at, 'subsec')) AS INTEGER),
  case_id = (SELECT id FROM cases
    WHERE (workload, model, model_digest, weights, phase, precision, quantization, kernels, threads,
           sequence_length, batch_size, new_tokens)
       IS (r.workload, r.model, r.model_digest, r.weights, r.phase, r.precision, r.quantization,
           r.kernels, r.threads, r.sequence_length, r.batch_size, r.new_tokens)),
  place_id = (SELECT id FROM places
    WHERE (device_key, ridgeline_version, agent, labels, hardware_id, device_name, device_kind,
           vendor, backend, driver, engine_version)
       IS (r.device_id, r.ridgeline_version, r.agent, r.labels, r.hardware_id, r.device_name,
           r.device_kind, r.vendor, r.backend, r.driver, r.engine_version));

CREATE INDEX results_by_case ON result_rows (case_id, place_id, status, recency);
CREATE INDEX results_by_time ON result_rows (recency);
CREATE INDEX results_not_ok ON result_rows (status) WHERE status != 'ok';
CREATE UNIQUE INDEX results_by_import ON result_rows (import_key) WHERE import_key IS NOT NULL;

-- The ceilings that each sweep has a result with. It spares every result a page of an index.
CREATE TABLE ceilings_used (
  sweep_id INTEGER NOT NULL REFERENCES sweeps,
  ceilings_id INTEGER NOT NULL REFERENCES ceilings,
  PRIMARY KEY (sweep_id, ceilings_id)
) WITHOUT ROWID;
DROP INDEX results_by_ceilings;
)sql",
                                    R"sql(
ALTER TABLE cases ADD COLUMN warps INTEGER;
ALTER TABLE result_rows ADD COLUMN warps INTEGER;
ALTER TABLE result_rows ADD COLUMN cycles REAL;
ALTER TABLE result_rows ADD COLUMN instructions REAL;
ALTER TABLE result_rows ADD COLUMN cache_misses REAL;
)sql",
                                    R"sql(
ALTER TABLE cases ADD COLUMN kv_type TEXT;
ALTER TABLE result_rows ADD COLUMN kv_type TEXT;
ALTER TABLE result_rows ADD COLUMN perplexity REAL;
ALTER TABLE result_rows ADD COLUMN published_model TEXT;
ALTER TABLE result_rows ADD COLUMN turn_group TEXT;
ALTER TABLE result_rows ADD COLUMN ceiling_share REAL;
ALTER TABLE cases ADD COLUMN engine TEXT;
ALTER TABLE result_rows ADD COLUMN engine TEXT;
ALTER TABLE places ADD COLUMN engine_declaration TEXT;
ALTER TABLE result_rows ADD COLUMN engine_declaration TEXT;
ALTER TABLE cases ADD COLUMN request_rate REAL;
ALTER TABLE result_rows ADD COLUMN request_rate REAL;
ALTER TABLE result_rows ADD COLUMN requests_per_sec REAL;
ALTER TABLE result_rows ADD COLUMN failed_requests INTEGER;
ALTER TABLE result_rows ADD COLUMN ttft_s REAL;
ALTER TABLE result_rows ADD COLUMN ttft_p99_s REAL;
ALTER TABLE result_rows ADD COLUMN tpot_s REAL;
ALTER TABLE result_rows ADD COLUMN tpot_p99_s REAL;
ALTER TABLE result_rows ADD COLUMN itl_p99_s REAL;
ALTER TABLE result_rows ADD COLUMN percentile_needs_s REAL;
ALTER TABLE result_rows ADD COLUMN counters_error TEXT;
ALTER TABLE cases ADD COLUMN draft TEXT;
ALTER TABLE cases ADD COLUMN draft_tokens INTEGER;
ALTER TABLE cases ADD COLUMN sparsity TEXT;
ALTER TABLE cases ADD COLUMN power_limit_w INTEGER;
ALTER TABLE result_rows ADD COLUMN draft TEXT;
ALTER TABLE result_rows ADD COLUMN draft_tokens INTEGER;
ALTER TABLE result_rows ADD COLUMN acceptance REAL;
ALTER TABLE result_rows ADD COLUMN sparsity TEXT;
ALTER TABLE result_rows ADD COLUMN power_limit_w INTEGER;
ALTER TABLE operators ADD COLUMN dram_bytes REAL;
ALTER TABLE operators ADD COLUMN l2_hit_rate REAL;
ALTER TABLE operators ADD COLUMN occupancy REAL;
ALTER TABLE operators ADD COLUMN stall_reason TEXT;
ALTER TABLE samples ADD COLUMN ttft_s REAL;
ALTER TABLE samples ADD COLUMN tokens INTEGER;
ALTER TABLE samples ADD COLUMN error TEXT;
ALTER TABLE sweeps ADD COLUMN tags TEXT;
ALTER TABLE sweeps ADD COLUMN each_class INTEGER;

UPDATE sweeps SET each_class = 1
  WHERE id IN (SELECT sweep_id FROM targets GROUP BY sweep_id, target HAVING count(*) > 1);

-- Ridgeline's own results so far had their precision's own KV type.
UPDATE result_rows SET kv_type = CASE WHEN precision IN ('fp16', 'bf16') THEN precision ELSE 'fp32' END
  WHERE agent IS NOT NULL AND model IS NOT NULL;
UPDATE result_rows SET engine = 'ridgeline' WHERE agent IS NOT NULL;
UPDATE cases SET (kv_type, engine) =
  (SELECT kv_type, engine FROM result_rows WHERE case_id = cases.id LIMIT 1);
)sql",
                                    R"sql(
UPDATE result_rows SET cost_basis = 'architecture',
  ceiling_basis = CASE WHEN roof_fraction IS NOT NULL THEN 'measured' END
  WHERE flops IS NOT NULL AND model IS NOT NULL;

CREATE TABLE prompt_parts (
  sweep_key TEXT NOT NULL,
  path TEXT NOT NULL,
  part INTEGER NOT NULL,
  label TEXT NOT NULL,
  stored_at TEXT NOT NULL,
  text TEXT NOT NULL,
  PRIMARY KEY (sweep_key, path, part)
);

-- What the health workload gives in place of results. Readings of one `likeness` can be compared.
CREATE TABLE health_readings (
  id INTEGER PRIMARY KEY,
  job_id INTEGER NOT NULL UNIQUE REFERENCES jobs,
  sweep_id INTEGER NOT NULL REFERENCES sweeps,
  device_id TEXT NOT NULL,
  measured_at TEXT NOT NULL,
  status TEXT NOT NULL,
  error TEXT,
  likeness TEXT NOT NULL,
  flops_per_second REAL,
  bytes_per_second REAL,
  reading BLOB NOT NULL,
  device BLOB NOT NULL,
  host BLOB NOT NULL,
  -- The rest is NULL until its sweep has ended.
  was_slow INTEGER,
  checks BLOB
);
CREATE INDEX health_by_device ON health_readings (device_id, id);
CREATE INDEX health_by_sweep ON health_readings (sweep_id);

CREATE VIEW job_outcomes AS SELECT jobs.*, coalesce(result_rows.status, health_readings.status) AS status
  FROM jobs LEFT JOIN result_rows ON result_rows.job_id = jobs.id
  LEFT JOIN health_readings ON health_readings.job_id = jobs.id;
)sql"};

// The last version whose columns are added in the SQL above.
constexpr size_t kLastSpelledOut = 7;

size_t NewestVersion() { return std::max(kMigrations.size(), ResultColumns().back()->since); }

void AddColumns(Database& db, size_t version) {
  static const std::map<Of, Columns> tables = {{Of::kSweep, {"sweeps"}},
                                               {Of::kPlace, {"result_rows", "places"}},
                                               {Of::kCase, {"result_rows", "cases"}},
                                               {Of::kResult, {"result_rows"}}};
  constexpr std::array kTypes = {" TEXT", " INTEGER", " REAL"};
  for (const Column* column : ResultColumns()) {
    if (column->since != version) continue;
    for (const std::string& table : tables.at(column->of))
      db.ExecuteScript(absl::StrCat("ALTER TABLE ", table, " ADD COLUMN ", *column,
                                    kTypes.at(static_cast<size_t>(column->type))));
  }
}

// With each column's meaning, which `.schema results` then shows.
void MakeView(Database& db, size_t version) {
  std::vector<std::string> lines;
  for (const Column* column : ResultColumns()) {
    if (column->since > version) continue;
    lines.push_back(absl::StrCat(
        "  -- ", column->meaning, column->unit.empty() ? "" : absl::StrCat(" (", column->unit, ")"),
        "\n  ", column == &col::kSweepName ? "sweeps.name AS " : "", *column));
  }
  db.ExecuteScript(absl::StrCat("DROP VIEW IF EXISTS results; CREATE VIEW results AS SELECT\n",
                                absl::StrJoin(lines, ",\n"),
                                "\nFROM result_rows JOIN sweeps ON sweeps.id = sweep_id"));
}

int64_t SchemaVersion(Database& db) {
  const auto [application, version, objects] = *db.First(
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
      " FROM pragma_application_id, pragma_user_version",
      {},
      [](const Row& row) { return std::array{row.Integer(0), row.Integer(1), row.Integer(2)}; });
  if (application == 0 && version == 0 && objects == 0) return 0;
  if (application != kApplicationId || version < 0) {
    throw Failure(absl::FailedPreconditionError(
        db.path() + " is another program's database and was left untouched; give --db a new file"));
  }
  if (std::cmp_greater(version, NewestVersion())) {
    throw Failure(absl::FailedPreconditionError(
        absl::StrCat(db.path(), " has schema version ", version, ", and this release reads up to ",
                     NewestVersion(), "; it was left untouched, so upgrade Ridgeline")));
  }
  return version;
}

}  // namespace

bool IsCurrent(Database& db) { return std::cmp_equal(SchemaVersion(db), NewestVersion()); }

bool Migrate(Database& db, std::optional<size_t> version) {
  constexpr size_t kLastWithKeys = 7;
  bool held_keys = false;
  for (size_t next = SchemaVersion(db); next < version.value_or(NewestVersion()); ++next) {
    if (next >= kLastSpelledOut) AddColumns(db, next + 1);
    if (next < kMigrations.size()) db.ExecuteScript(kMigrations.at(next));
    MakeView(db, next + 1);
    if (next == kLastWithKeys) held_keys = MaskStoredSecrets(db);
    db.ExecuteScript(
        absl::StrCat("PRAGMA application_id=", kApplicationId, "; PRAGMA user_version=", next + 1));
  }
  return held_keys;
}

}  // namespace ridgeline::storage
