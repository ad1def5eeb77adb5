CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

-- received = stored + duplicate + rejected + the records in `pending`.
CREATE TABLE tenants (
    tenant TEXT PRIMARY KEY,
    wrapped_keys BLOB NOT NULL,
    received INTEGER NOT NULL DEFAULT 0,
    stored INTEGER NOT NULL DEFAULT 0,
    duplicate INTEGER NOT NULL DEFAULT 0,
    rejected INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE batches (batch INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, arrived_at INTEGER NOT NULL) STRICT;

-- One run's records in one batch, until they settle.
CREATE TABLE pending (
    tenant TEXT NOT NULL,
    run_id BLOB NOT NULL,
    batch INTEGER NOT NULL,
    block_offset INTEGER NOT NULL,
    block_length INTEGER NOT NULL,
    records INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    has_root INTEGER NOT NULL,
    may_be_interrupted INTEGER NOT NULL,
    PRIMARY KEY (tenant, run_id, batch, block_offset)
) STRICT, WITHOUT ROWID;

CREATE TABLE segments (
    segment INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    runs INTEGER NOT NULL,
    records INTEGER NOT NULL,
    bytes INTEGER NOT NULL
) STRICT;

CREATE TABLE files (
    segment INTEGER NOT NULL,
    table_name TEXT NOT NULL,
    size INTEGER NOT NULL,
    checksum BLOB NOT NULL,
    PRIMARY KEY (segment, table_name)
) STRICT, WITHOUT ROWID;

-- What has settled of a run, and where. A late span makes a new version.
CREATE TABLE receipts (
    tenant TEXT NOT NULL,
    run_id BLOB NOT NULL,
    version INTEGER NOT NULL,
    arrived_at INTEGER NOT NULL,
    records INTEGER NOT NULL,
    segment INTEGER NOT NULL,
    place BLOB NOT NULL,
    PRIMARY KEY (tenant, run_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX receipts_by_segment ON receipts (segment);

-- Earlier versions, whose rows stay in their segment until it is merged.
CREATE TABLE superseded (
    segment INTEGER NOT NULL,
    run_id BLOB NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (segment, run_id)
) STRICT, WITHOUT ROWID;

-- The keyed hash of each thread in which a run was interrupted. Reads look for a resume only there.
CREATE TABLE interrupted_threads (
    tenant TEXT NOT NULL,
    thread INTEGER NOT NULL,
    PRIMARY KEY (tenant, thread)
) STRICT, WITHOUT ROWID;
