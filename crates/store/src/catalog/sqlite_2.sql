-- Format 2.

-- Each subject that has signals. It is shown as a finding once they are enough.
CREATE TABLE findings (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    workflow TEXT,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT,
    is_shown INTEGER NOT NULL,
    PRIMARY KEY (tenant, finding)
) STRICT, WITHOUT ROWID;

-- One row for each finding that has been seen. A dismissal stays when its finding goes.
-- `is_announced` says that the webhook may have been told of its latest opening.
CREATE TABLE finding_states (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    state TEXT NOT NULL,
    changed_at INTEGER NOT NULL,
    reopened_at INTEGER,
    is_announced INTEGER NOT NULL DEFAULT 0,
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
    times INTEGER NOT NULL,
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
    times INTEGER NOT NULL,
    PRIMARY KEY (tenant, finding, day, effect)
) STRICT, WITHOUT ROWID;

-- The findings that are `new`, `reopened` or `withdrawn`, from the transaction that made them so until the webhook has
-- been told. A withdrawn finding has no other row, so the column `withdrawn` describes it, as JSON.
CREATE TABLE finding_notices (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    noticed_at INTEGER NOT NULL,
    reason TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    refused_at INTEGER,
    withdrawn TEXT,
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
) STRICT;

-- The sessions that lack a turn, where no row of `gone` says so. `tag` is a keyed hash of the session for the kind
-- `removed`, a few bits of that for `erased`, and an hour for `lost`. `needed_at` is when the row was written, or a
-- stored run last matched it.
CREATE TABLE missing_turns (
    tenant TEXT NOT NULL,
    kind TEXT NOT NULL,
    tag INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    needed_at INTEGER NOT NULL,
    PRIMARY KEY (tenant, kind, tag)
) STRICT, WITHOUT ROWID;

-- The runs of format version 1 whose signals have yet to be read.
CREATE TABLE signal_backlog (tenant TEXT NOT NULL, run_id BLOB NOT NULL, PRIMARY KEY (tenant, run_id)) STRICT, WITHOUT ROWID;

INSERT INTO signal_backlog SELECT tenant, run_id FROM receipts
WHERE NOT EXISTS (SELECT 1 FROM erasures WHERE erasures.tenant = receipts.tenant AND erasures.run_id = receipts.run_id);

-- The writes that a later run of the conversation could repeat or undo. Each hash is keyed.
CREATE TABLE conversation_writes (
    tenant TEXT NOT NULL,
    run_id BLOB NOT NULL,
    position INTEGER NOT NULL,
    topic_hash INTEGER NOT NULL,
    began_at INTEGER NOT NULL,
    workflow TEXT,
    name TEXT NOT NULL,
    span_id BLOB NOT NULL,
    effect TEXT NOT NULL,
    args_hash INTEGER,
    call_hash INTEGER NOT NULL,
    mutation_hash INTEGER,
    executed_at INTEGER,
    took_effect INTEGER NOT NULL,
    leaves_doubt INTEGER NOT NULL,
    is_unchecked INTEGER NOT NULL,
    is_repeat INTEGER NOT NULL,
    is_blind_retry INTEGER NOT NULL,
    PRIMARY KEY (tenant, run_id, position)
) STRICT, WITHOUT ROWID;

CREATE INDEX conversation_writes_by_topic ON conversation_writes (tenant, topic_hash, began_at);

-- Counters of all of a workflow's runs, as JSON. `workflow` is empty for the runs that have none.
CREATE TABLE workflow_histories (
    tenant TEXT NOT NULL,
    workflow TEXT NOT NULL,
    history TEXT NOT NULL,
    PRIMARY KEY (tenant, workflow)
) STRICT;

-- The runs that a longer history could make outliers or first writes. `name` is the measure or the tool, and `value`
-- is the run's size or the time of the call.
CREATE TABLE extreme_runs (
    tenant TEXT NOT NULL,
    run_id BLOB NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    workflow TEXT NOT NULL,
    value INTEGER NOT NULL,
    began_at INTEGER NOT NULL,
    span_id BLOB,
    effect TEXT NOT NULL,
    has_signal INTEGER NOT NULL,
    PRIMARY KEY (tenant, run_id, kind, name)
) STRICT, WITHOUT ROWID;

CREATE INDEX extreme_runs_by_value ON extreme_runs (tenant, workflow, kind, name, value);

-- What the runs of each release, prompt, model and policy version did, as JSON.
CREATE TABLE version_counts (
    tenant TEXT NOT NULL,
    workflow TEXT NOT NULL,
    dimension TEXT NOT NULL,
    version TEXT NOT NULL,
    last_start INTEGER NOT NULL,
    is_judged INTEGER NOT NULL,
    counts TEXT NOT NULL,
    PRIMARY KEY (tenant, workflow, dimension, version)
) STRICT;

CREATE INDEX version_counts_to_judge ON version_counts (tenant, workflow) WHERE NOT is_judged;

-- The shifts that those counts show. `evidence` gives the two rates. `is_marked` says that the stored runs have been
-- searched for those that show it. Runs that began after `marked_until` get no signal.
CREATE TABLE shifts (
    tenant TEXT NOT NULL,
    finding TEXT NOT NULL,
    workflow TEXT NOT NULL,
    shift TEXT NOT NULL,
    evidence TEXT NOT NULL,
    is_marked INTEGER NOT NULL,
    marked_until INTEGER,
    PRIMARY KEY (tenant, finding)
) STRICT, WITHOUT ROWID;

-- Set on a batch that holds a small addition to one large run, which need not settle before this time.
ALTER TABLE batches ADD COLUMN deferred_until INTEGER;

-- The range of the times in a segment's rows. Until a segment of format 1 has been measured, its
-- `earliest` is null, and it is in every period.
ALTER TABLE segments ADD COLUMN earliest INTEGER;
ALTER TABLE segments ADD COLUMN latest INTEGER NOT NULL DEFAULT 9223372036854775807;

CREATE INDEX segments_by_time ON segments (tenant, latest) WHERE tier <> 'cold';
