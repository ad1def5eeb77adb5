-- Format 2.

CREATE TABLE findings (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    workflow TEXT,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT,
    is_shown BOOLEAN NOT NULL,
    PRIMARY KEY (tenant, finding)
);

CREATE TABLE finding_states (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    state TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    reopened_at BIGINT,
    is_announced BOOLEAN NOT NULL DEFAULT false,
    PRIMARY KEY (tenant, finding)
);

CREATE TABLE signals (
    tenant TEXT NOT NULL,
    run_id BYTEA NOT NULL,
    finding TEXT NOT NULL,
    began_at BIGINT NOT NULL,
    span_id BYTEA,
    effect TEXT NOT NULL,
    times BIGINT NOT NULL,
    is_own BOOLEAN NOT NULL,
    PRIMARY KEY (tenant, run_id, finding)
);

-- The condition always holds, as do those of three indexes below. It keeps a look-up by run from scanning
-- all of the tenant's entries in this index, as the planner would while it takes the table to be empty.
CREATE INDEX signals_by_finding ON signals (tenant, finding, began_at, run_id) WHERE finding IS NOT NULL;

CREATE TABLE signal_counts (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    day BIGINT NOT NULL,
    effect TEXT NOT NULL,
    runs BIGINT NOT NULL,
    times BIGINT NOT NULL,
    PRIMARY KEY (tenant, finding, day, effect)
);

CREATE TABLE finding_notices (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    noticed_at BIGINT NOT NULL,
    reason TEXT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    refused_at BIGINT,
    withdrawn TEXT,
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

CREATE INDEX watched_turns_by_session ON watched_turns (tenant, session, started_at, run_id) WHERE session IS NOT NULL;
CREATE INDEX watched_turns_by_wait ON watched_turns (tenant, waits_since) WHERE waits_since IS NOT NULL;

CREATE TABLE watch_rechecks (
    tenant TEXT NOT NULL PRIMARY KEY,
    segment BIGINT NOT NULL
);

CREATE TABLE missing_turns (
    tenant TEXT NOT NULL,
    kind TEXT NOT NULL,
    tag BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    needed_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, kind, tag)
);

CREATE TABLE signal_backlog (tenant TEXT NOT NULL, run_id BYTEA NOT NULL, PRIMARY KEY (tenant, run_id));

INSERT INTO signal_backlog SELECT tenant, run_id FROM receipts
WHERE NOT EXISTS (SELECT 1 FROM erasures WHERE erasures.tenant = receipts.tenant AND erasures.run_id = receipts.run_id);

CREATE TABLE conversation_writes (
    tenant TEXT NOT NULL,
    run_id BYTEA NOT NULL,
    position BIGINT NOT NULL,
    topic_hash BIGINT NOT NULL,
    began_at BIGINT NOT NULL,
    workflow TEXT,
    name TEXT NOT NULL,
    span_id BYTEA NOT NULL,
    effect TEXT NOT NULL,
    args_hash BIGINT,
    call_hash BIGINT NOT NULL,
    mutation_hash BIGINT,
    executed_at BIGINT,
    took_effect BOOLEAN NOT NULL,
    leaves_doubt BOOLEAN NOT NULL,
    is_unchecked BOOLEAN NOT NULL,
    is_repeat BOOLEAN NOT NULL,
    is_blind_retry BOOLEAN NOT NULL,
    PRIMARY KEY (tenant, run_id, position)
);

CREATE INDEX conversation_writes_by_topic ON conversation_writes (tenant, topic_hash, began_at) WHERE topic_hash IS NOT NULL;

CREATE TABLE workflow_histories (
    tenant TEXT NOT NULL,
    workflow TEXT NOT NULL,
    history TEXT NOT NULL,
    PRIMARY KEY (tenant, workflow)
);

CREATE TABLE extreme_runs (
    tenant TEXT NOT NULL,
    run_id BYTEA NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    workflow TEXT NOT NULL,
    value BIGINT NOT NULL,
    began_at BIGINT NOT NULL,
    span_id BYTEA,
    effect TEXT NOT NULL,
    has_signal BOOLEAN NOT NULL,
    PRIMARY KEY (tenant, run_id, kind, name)
);

CREATE INDEX extreme_runs_by_value ON extreme_runs (tenant, workflow, kind, name, value) WHERE workflow IS NOT NULL;

CREATE TABLE version_counts (
    tenant TEXT NOT NULL,
    workflow TEXT NOT NULL,
    dimension TEXT NOT NULL,
    version TEXT NOT NULL,
    last_start BIGINT NOT NULL,
    is_judged BOOLEAN NOT NULL,
    counts TEXT NOT NULL,
    PRIMARY KEY (tenant, workflow, dimension, version)
);

CREATE INDEX version_counts_to_judge ON version_counts (tenant, workflow) WHERE NOT is_judged;

CREATE TABLE shifts (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    workflow TEXT NOT NULL,
    shift TEXT NOT NULL,
    evidence TEXT NOT NULL,
    is_marked BOOLEAN NOT NULL,
    marked_until BIGINT,
    PRIMARY KEY (tenant, finding)
);

ALTER TABLE batches ADD COLUMN deferred_until BIGINT;

ALTER TABLE segments ADD COLUMN earliest BIGINT;
ALTER TABLE segments ADD COLUMN latest BIGINT NOT NULL DEFAULT 9223372036854775807;

CREATE INDEX segments_by_time ON segments (tenant, latest) WHERE tier <> 'cold';
