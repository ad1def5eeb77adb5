//! Which constraints closed which candidates, and by how much those missed the limit.

use untaken_reports::overview::{ConstraintStats, OVERSHOOT_BANDS};

use crate::QueryError;
use crate::conditions::Conditions;
use crate::session::Session;

pub(super) async fn summarise(
    session: &Session,
    runs: &Conditions,
) -> Result<Vec<ConstraintStats>, QueryError> {
    let band_counts: Vec<_> = (0..=OVERSHOOT_BANDS.len()).map(count_in_band_sql).collect();
    let band_counts = band_counts.join(", ");
    let statement = format!(
        r#"WITH numbers AS (
               SELECT *,
                      CASE WHEN constraint_op IN ('max', 'min')
                           THEN TRY_CAST(constraint_actual AS DOUBLE) END AS actual,
                      TRY_CAST(constraint_limit AS DOUBLE) AS bound
               FROM candidates
               WHERE constraint_name IS NOT NULL AND is_document IS NULL
                 AND run_id IN (SELECT run_id FROM runs WHERE $where)
           )
           SELECT constraint_name AS "constraint",
                  reason,
                  constraint_field AS field,
                  constraint_op AS op,
                  constraint_limit AS "limit",
                  name AS candidate,
                  count(*) AS times,
                  CASE WHEN constraint_op = 'max' THEN min(actual) ELSE max(actual) END AS nearest,
                  [{band_counts}] AS bands
           FROM (SELECT *, abs(actual - bound) AS overshoot FROM numbers)
           GROUP BY constraint_name, reason, constraint_field, constraint_op, constraint_limit, name
           ORDER BY times DESC, 1, 6
           LIMIT 50"#
    );
    runs.fetch_all(session, &statement).await
}

/// Counts the candidates whose overshoot, as a share of the limit, is in the band. The band after
/// the last of [`OVERSHOOT_BANDS`] has no upper edge.
fn count_in_band_sql(band: usize) -> String {
    // The margin keeps a value that is exactly on an edge in the lower band, despite rounding.
    let edge = |share: f64| format!("{share:?} * abs(bound) * 1.000001");

    let lower_share = if band == 0 {
        -1.0
    } else {
        OVERSHOOT_BANDS[band - 1]
    };
    let mut is_in_band = format!("overshoot > {}", edge(lower_share));
    if let Some(&upper_share) = OVERSHOOT_BANDS.get(band) {
        is_in_band += &format!(" AND overshoot <= {}", edge(upper_share));
    }
    format!("count(*) FILTER (WHERE {is_in_band})")
}
