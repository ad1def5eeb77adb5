CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

-- received = stored + duplicate + rejected + sampled_out + expired + erased + lost + the records in `pending`.
CREATE TABLE tenants (
    tenant TEXT PRIMARY KEY,
    wrapped_keys BLOB NOT NULL,
    received INTEGER NOT NULL DEFAULT 0,
    stored INTEGER NOT NULL DEFAULT 0,
    duplicate INTEGER NOT NULL DEFAULT 0,
    rejected INTEGER NOT NULL DEFAULT 0,
    sampled_out INTEGER NOT NULL DEFAULT 0,
    expired INTEGER NOT NULL DEFAULT 0,
    erased INTEGER NOT NULL DEFAULT 0,
    lost INTEGER NOT NULL DEFAULT 0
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

-- `bytes` is that of its payloads, `oldest` the earliest arrival in it, and `unjudged` how many runs await a verdict.
CREATE TABLE segments (
    segment INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    tier TEXT NOT NULL,
    name TEXT NOT NULL,
    runs INTEGER NOT NULL,
    records INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    oldest INTEGER NOT NULL,
    unjudged INTEGER NOT NULL
) STRICT;

CREATE INDEX segments_by_tier ON segments (tenant, tier, oldest);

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
    quiet_since INTEGER,
    has_payloads INTEGER NOT NULL,
    owes_cold INTEGER NOT NULL,
    residue BLOB NOT NULL,
    PRIMARY KEY (tenant, run_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX receipts_by_segment ON receipts (segment);
CREATE INDEX receipts_owing ON receipts (tenant, segment) WHERE owes_cold;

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
    run_id BLOB NOT NULL,
    thread INTEGER NOT NULL,
    PRIMARY KEY (tenant, run_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX interrupted_by_thread ON interrupted_threads (tenant, thread);

-- The receipt of a run that has left the hot tier. It lasts as long as the run would have, or as its cold record does.
CREATE TABLE gone (
    tenant TEXT NOT NULL,
    run_id BLOB NOT NULL,
    version INTEGER NOT NULL,
    arrived_at INTEGER NOT NULL,
    fate TEXT NOT NULL,
    is_cold INTEGER NOT NULL,
    residue BLOB NOT NULL,
    PRIMARY KEY (tenant, run_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX gone_by_arrival ON gone (tenant, arrived_at) WHERE NOT is_cold;

-- Each version of a run in the cold tier. Erasure destroys `secret`, and with it the sealed part.
CREATE TABLE cold (
    tenant TEXT NOT NULL,
    run_id BLOB NOT NULL,
    version INTEGER NOT NULL,
    arrived_at INTEGER NOT NULL,
    began_at INTEGER NOT NULL,
    segment INTEGER NOT NULL,
    place BLOB NOT NULL,
    secret BLOB,
    PRIMARY KEY (tenant, run_id, version)
) STRICT, WITHOUT ROWID;

CREATE INDEX cold_by_segment ON cold (segment);

-- The search index of the runs that are in the cold tier alone.
CREATE TABLE cold_mentions (
    tenant TEXT NOT NULL,
    run_id BLOB NOT NULL,
    hash INTEGER NOT NULL,
    PRIMARY KEY (tenant, run_id, hash)
) STRICT, WITHOUT ROWID;

CREATE INDEX cold_mentions_by_hash ON cold_mentions (tenant, hash);

-- Kept for ever, so that sending a run again does not bring it back.
CREATE TABLE erasures (tenant TEXT NOT NULL, run_id BLOB NOT NULL, PRIMARY KEY (tenant, run_id)) STRICT, WITHOUT ROWID;

-- `rule` is empty for a pin that a user made.
CREATE TABLE pins (
    tenant TEXT NOT NULL,
    run_id BLOB NOT NULL,
    rule TEXT NOT NULL,
    payloads INTEGER NOT NULL,
    hold INTEGER NOT NULL,
    until INTEGER,
    PRIMARY KEY (tenant, run_id, rule)
) STRICT, WITHOUT ROWID;

-- The run that was kept as the example of an action or a route. When it expires, the next one is.
CREATE TABLE sightings (
    tenant TEXT NOT NULL,
    sight INTEGER NOT NULL,
    run_id BLOB NOT NULL,
    PRIMARY KEY (tenant, sight)
) STRICT, WITHOUT ROWID;

CREATE TABLE aggregates (
    tenant TEXT NOT NULL,
    hour INTEGER NOT NULL,
    key TEXT NOT NULL,
    totals TEXT NOT NULL,
    PRIMARY KEY (tenant, hour, key)
) STRICT, WITHOUT ROWID;

-- The aggregates' counts over all time, so that a scrape reads no history. The key is JSON: a workflow and a category.
CREATE TABLE totals (tenant TEXT NOT NULL, key TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (tenant, key)) STRICT, WITHOUT ROWID;

-- The names that the aggregates have room for, as JSON: a workflow and null, or a workflow and an action.
CREATE TABLE names (tenant TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (tenant, name)) STRICT, WITHOUT ROWID;

-- Ledger entries, from the transaction that they tell of until they are in the ledger.
CREATE TABLE outbox (entry_id INTEGER PRIMARY KEY AUTOINCREMENT, tenant TEXT NOT NULL, entry TEXT NOT NULL) STRICT;

CREATE TABLE opa_decisions (tenant TEXT NOT NULL, hash BLOB NOT NULL, PRIMARY KEY (tenant, hash)) STRICT, WITHOUT ROWID;

CREATE TABLE tokens (hash BLOB PRIMARY KEY, token TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- The runs that wait to be forwarded. `sent` is the ids of the spans that an earlier version had.
CREATE TABLE forwards (
    tenant TEXT NOT NULL,
    run_id BLOB NOT NULL,
    version INTEGER NOT NULL,
    sent BLOB NOT NULL,
    PRIMARY KEY (tenant, run_id)
) STRICT, WITHOUT ROWID;
