//! The labels and scores that the runs of an overview have been given.

use untaken_reports::overview::{LabelCount, ScoreStats};

use crate::QueryError;
use crate::conditions::Conditions;
use crate::session::Session;

const LABELS_SQL: &str = "
    SELECT label, count(*) AS runs
    FROM (SELECT unnest(labels) AS label FROM runs WHERE $where)
    GROUP BY 1
    ORDER BY label = 'wrong' DESC, runs DESC, label
    LIMIT 20";

/// A run counts once, however many of its steps have the score.
const SCORES_SQL: &str = "
    SELECT name, count(*) AS runs, avg(score) AS mean, min(score) AS lowest, max(score) AS highest
    FROM (SELECT run_id, name, avg(score) AS score
          FROM notes
          WHERE is_current AND score IS NOT NULL AND run_id IN (SELECT run_id FROM runs WHERE $where)
          GROUP BY 1, 2)
    GROUP BY 1
    ORDER BY runs DESC, name
    LIMIT 20";

pub(super) async fn labels(
    session: &Session,
    runs: &Conditions,
) -> Result<Vec<LabelCount>, QueryError> {
    runs.fetch_all(session, LABELS_SQL).await
}

pub(super) async fn scores(
    session: &Session,
    runs: &Conditions,
) -> Result<Vec<ScoreStats>, QueryError> {
    runs.fetch_all(session, SCORES_SQL).await
}
