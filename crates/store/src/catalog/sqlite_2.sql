-- Format 2.

-- The subject of each finding that has runs. `evidence` is what a shift's title says of its two rates.
CREATE TABLE findings (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    workflow TEXT,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT,
    evidence TEXT,
    PRIMARY KEY (tenant, finding)
) STRICT, WITHOUT ROWID;

-- One row for each finding that has been seen. A dismissal stays when its finding goes.
CREATE TABLE finding_states (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    state TEXT NOT NULL,
    changed_at INTEGER NOT NULL,
    reopened_at INTEGER,
    PRIMARY KEY (tenant, finding)
) STRICT, WITHOUT ROWID;

-- The signals of the runs in the run index. `is_own` is false if it took other runs to see the signal.
CREATE TABLE signals (
    tenant TEXT NOT NULL,
    run_id BLOB NOT NULL,
    finding TEXT NOT NULL,
    began_at INTEGER NOT NULL,
    span_id BLOB,
    effect TEXT NOT NULL,
    is_own INTEGER NOT NULL,
    PRIMARY KEY (tenant, run_id, finding)
) STRICT, WITHOUT ROWID;

CREATE INDEX signals_by_finding ON signals (tenant, finding, began_at, run_id);

-- How many rows `signals` has, so that a list reads none of them. `day` counts from 1970, in UTC.
CREATE TABLE signal_counts (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    day INTEGER NOT NULL,
    effect TEXT NOT NULL,
    runs INTEGER NOT NULL,
    PRIMARY KEY (tenant, finding, day, effect)
) STRICT, WITHOUT ROWID;

-- The findings that are `new` or `reopened`, from the transaction that made them so until the webhook has been told.
CREATE TABLE finding_notices (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    noticed_at INTEGER NOT NULL,
    reason TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    refused_at INTEGER,
    PRIMARY KEY (tenant, finding, noticed_at)
) STRICT, WITHOUT ROWID;

-- The segments that compaction may merge.
CREATE INDEX small_segments ON segments (tenant, segment)
WHERE tier <> 'cold' AND runs < 16000 AND records < 16000 AND bytes < 33554432;

-- Each run that has a session, while a watched rule looks back. `session` is a keyed hash.
-- `waits_since` is set while the run is still to be checked with its earlier turns.
CREATE TABLE watched_turns (
    tenant TEXT NOT NULL,
    run_id BLOB NOT NULL,
    session INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    spans INTEGER NOT NULL,
    needs_earlier_turns INTEGER NOT NULL,
    waits_since INTEGER,
    revision INTEGER NOT NULL,
    PRIMARY KEY (tenant, run_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX watched_turns_by_session ON watched_turns (tenant, session, started_at, run_id);
CREATE INDEX watched_turns_by_wait ON watched_turns (tenant, waits_since) WHERE waits_since IS NOT NULL;

-- The tenants whose stored runs are being checked against new watched rules, and the last segment done.
CREATE TABLE watch_rechecks (
    tenant TEXT NOT NULL PRIMARY KEY,
    segment INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
