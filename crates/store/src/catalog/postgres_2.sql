-- Format 2.

CREATE TABLE findings (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    workflow TEXT,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT,
    evidence TEXT,
    PRIMARY KEY (tenant, finding)
);

CREATE TABLE finding_states (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    state TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    reopened_at BIGINT,
    PRIMARY KEY (tenant, finding)
);

CREATE TABLE signals (
    tenant TEXT NOT NULL,
    run_id BYTEA NOT NULL,
    finding TEXT NOT NULL,
    began_at BIGINT NOT NULL,
    span_id BYTEA,
    effect TEXT NOT NULL,
    is_own BOOLEAN NOT NULL,
    PRIMARY KEY (tenant, run_id, finding)
);

CREATE INDEX signals_by_finding ON signals (tenant, finding, began_at, run_id);

CREATE TABLE signal_counts (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    day BIGINT NOT NULL,
    effect TEXT NOT NULL,
    runs BIGINT NOT NULL,
    PRIMARY KEY (tenant, finding, day, effect)
);

CREATE TABLE finding_notices (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    noticed_at BIGINT NOT NULL,
    reason TEXT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    refused_at BIGINT,
    PRIMARY KEY (tenant, finding, noticed_at)
);

CREATE INDEX small_segments ON segments (tenant, segment)
WHERE tier <> 'cold' AND runs < 16000 AND records < 16000 AND bytes < 33554432;

CREATE TABLE watched_turns (
    tenant TEXT NOT NULL,
    run_id BYTEA NOT NULL,
    session BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    spans BIGINT NOT NULL,
    needs_earlier_turns BOOLEAN NOT NULL,
    waits_since BIGINT,
    revision BIGINT NOT NULL,
    PRIMARY KEY (tenant, run_id)
);

CREATE INDEX watched_turns_by_session ON watched_turns (tenant, session, started_at, run_id);
CREATE INDEX watched_turns_by_wait ON watched_turns (tenant, waits_since) WHERE waits_since IS NOT NULL;

CREATE TABLE watch_rechecks (
    tenant TEXT NOT NULL PRIMARY KEY,
    segment BIGINT NOT NULL
);
