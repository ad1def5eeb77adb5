//! The figures of a workflow. Counts, times, tokens and cost come from the aggregates, and so cover every run. Routes
//! and limits come from the hot tier.

use serde::Deserialize;
use untaken_model::Time;
use untaken_reports::overview::*;

use crate::list::{self, Conditions, text, time};
use crate::tables::{Audience, Session};
use crate::{Answer, Error, Filter, NO_ROUTE, Reader, parsed};

/// The lengths that a period can have, in hours.
const PERIODS: [i64; 6] = [1, 3, 6, 24, 7 * 24, 30 * 24];
const MAX_PERIODS: i64 = 60;
/// The columns of [`Figures`].
const FIGURES: &str = "
    sum(runs) AS runs, sum(runs) FILTER (WHERE status = 'success') AS succeeded,
    sum(runs) FILTER (WHERE status = 'failed') AS failed, sum(runs) FILTER (WHERE status = 'partial') AS partial,
    sum(runs) FILTER (WHERE status = 'awaiting_approval') AS awaiting_approval,
    sum(calls) AS calls, sum(calls) FILTER (WHERE status = 'failed') AS failed_calls,
    sum(verdicts) FILTER (WHERE policy_outcome = 'deny') AS denials,
    sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens, sum(cost) AS cost, sum(costed_runs) AS costed_runs,
    percentile_ms(decision_histogram, 0.5) AS decision_p50_ms, percentile_ms(decision_histogram, 0.95) AS decision_p95_ms,
    percentile_ms(upstream_histogram, 0.5) AS upstream_p50_ms, percentile_ms(upstream_histogram, 0.95) AS upstream_p95_ms";

#[derive(Default, Deserialize)]
struct Count {
    count: i64,
}

#[derive(Default, Deserialize)]
struct Ends {
    first: Option<Time>,
    last: Option<Time>,
}

/// One sender with a wrong clock must not stretch the axis over decades.
const CHARTED: &str = "AND hour BETWEEN now() - INTERVAL '4 years' AND now() + INTERVAL '1 day'";
/// The aggregates have these as `partial`.
const UNRESUMED: &str = "SELECT count(*) AS count FROM runs WHERE $where AND interrupted AND status = 'awaiting_approval' AND status_evidence = 'inferred'";

fn aggregate_conditions(window: &Window) -> Conditions {
    let mut conditions = Conditions::default();
    conditions.add("workflow = ?", text(window.workflow.as_deref()));
    conditions.add("hour >= ?", time(window.since));
    conditions.add("hour < ?", time(window.until));
    conditions
}

async fn closed(session: &Session, runs: &Conditions) -> Result<Vec<Closed>, Error> {
    let bands = (0..=BANDS.len()).map(|band| {
        let above = band.checked_sub(1).map_or(-1.0, |below| BANDS[below]);
        let up_to = BANDS
            .get(band)
            .map(|most| format!(" AND past <= {most:?} * abs(bound) * 1.000001"))
            .unwrap_or_default();
        format!("count(*) FILTER (WHERE past > {above:?} * abs(bound) * 1.000001{up_to})")
    });
    let statement = format!(
        "WITH numbers AS (
             SELECT *, CASE WHEN constraint_op IN ('max', 'min') THEN TRY_CAST(constraint_actual AS DOUBLE) END AS actual,
                       TRY_CAST(constraint_limit AS DOUBLE) AS bound
             FROM candidates WHERE constraint_name IS NOT NULL AND run_id IN (SELECT run_id FROM runs WHERE $where))
         SELECT constraint_name AS \"constraint\", reason, constraint_field AS field, constraint_op AS op, constraint_limit AS \"limit\",
                name AS candidate, count(*) AS times, CASE WHEN constraint_op = 'max' THEN min(actual) ELSE max(actual) END AS nearest,
                [{}] AS bands
         FROM (SELECT *, abs(actual - bound) AS past FROM numbers)
         GROUP BY constraint_name, reason, constraint_field, constraint_op, constraint_limit, name ORDER BY times DESC, 1, 6 LIMIT 50",
        Vec::from_iter(bands).join(", ")
    );
    parsed(&runs.collect(session, &statement).await?)
}

/// The common ones, the novel, and how many there are.
async fn routes(
    session: &Session,
    window: &Window,
) -> Result<(Vec<Route>, Vec<Route>, i64), Error> {
    const LISTED: usize = 8;
    // A route is not novel for being new to the window.
    let runs = list::conditions(
        session,
        &Filter {
            since: None,
            ..window.filter()
        },
    );
    let within = format!(
        "CAST(coalesce(started_at, arrived_at) AS BIGINT) >= {}",
        window
            .since
            .map_or(i64::MIN + 1, |it| it.0.max(i64::MIN + 1))
    );
    let statement = |having: &str, order: &str| {
        format!(
            "SELECT coalesce(route, '{NO_ROUTE}') AS route, count(*) FILTER (WHERE {within}) AS runs,
                    sum(coalesce(weight, 1)) FILTER (WHERE {within}) AS estimated_runs,
                    count(*) FILTER (WHERE {within} AND status = 'failed') AS failed, min(coalesce(started_at, arrived_at)) AS first_seen
             FROM runs WHERE $where GROUP BY runs.route HAVING {having}({within}) ORDER BY {order} DESC, 1 LIMIT {LISTED}"
        )
    };
    let mut common: Vec<Route> = parsed(
        &runs
            .collect(session, &statement("bool_or", "estimated_runs"))
            .await?,
    )?;
    common.truncate(
        common
            .iter()
            .take_while(|it| it.estimated_runs > 1.0)
            .count(),
    );
    let least = common.last().map_or(2.0, |it| it.estimated_runs);
    let rarer = format!("sum(coalesce(weight, 1)) < {least:?} AND bool_and");
    let novel = parsed(
        &runs
            .collect(session, &statement(&rarer, "first_seen"))
            .await?,
    )?;
    let all = format!(
        "SELECT count(DISTINCT coalesce(route, '')) AS count FROM runs WHERE $where AND {within}"
    );
    let Count { count } = parsed(&runs.collect(session, &all).await?)?
        .pop()
        .unwrap_or_default();
    Ok((common, novel, count))
}

impl Reader {
    /// The busiest first.
    pub fn workflows<'a>(&'a self, window: &'a Window) -> Answer<'a, Vec<Named>> {
        Box::pin(async move {
            let session = Session::open(self, Audience::Engine).await?;
            let statement = format!(
                "SELECT workflow AS name, {FIGURES} FROM aggregates WHERE $where GROUP BY workflow ORDER BY 2 DESC, 1"
            );
            parsed(
                &aggregate_conditions(&window.rounded())
                    .collect(&session, &statement)
                    .await?,
            )
        })
    }

    pub fn overview<'a>(&'a self, window: &'a Window) -> Answer<'a, Overview> {
        Box::pin(async move {
            let (session, window) = (
                Session::open(self, Audience::Engine).await?,
                window.rounded(),
            );
            let conditions = aggregate_conditions(&window);
            let select = async |columns: &str, rest: &str| {
                conditions
                    .collect(
                        &session,
                        &format!("SELECT {columns} FROM aggregates WHERE $where {rest}"),
                    )
                    .await
            };
            let mut total: Figures = parsed(&select(FIGURES, "").await?)?
                .pop()
                .unwrap_or_default();
            let runs = list::conditions(&session, &window.filter());
            let Count { count: unresumed } = parsed(&runs.collect(&session, UNRESUMED).await?)?
                .pop()
                .unwrap_or_default();
            (total.awaiting_approval, total.partial) = (
                total.awaiting_approval + unresumed,
                (total.partial - unresumed).max(0),
            );
            let Ends { first, last } =
                parsed(&select("min(hour) AS first, max(hour) AS last", CHARTED).await?)?
                    .pop()
                    .unwrap_or_default();
            let hours = first
                .zip(last)
                .map_or(0, |(first, last)| last.0 / HOUR - first.0 / HOUR);
            let period_hours = PERIODS
                .into_iter()
                .find(|it| hours / it < MAX_PERIODS)
                .unwrap_or(1);
            let periods =
                format!("date_bin(INTERVAL '{period_hours} hours', hour) AS start, {FIGURES}");
            let actions = format!("action AS name, {FIGURES}");
            let verdicts = "action, policy_outcome, sum(verdicts) AS times";
            let (common_routes, novel_routes, all_routes) = routes(&session, &window).await?;
            Ok(Overview {
                total,
                period_hours,
                periods: parsed(
                    &select(&periods, &format!("{CHARTED} GROUP BY 1 ORDER BY 1")).await?,
                )?,
                actions: parsed(
                    &select(
                        &actions,
                        "AND calls > 0 GROUP BY 1 ORDER BY calls DESC, 1 LIMIT 50",
                    )
                    .await?,
                )?,
                common_routes,
                novel_routes,
                all_routes,
                closed: closed(&session, &runs).await?,
                verdicts: parsed(
                    &select(
                        verdicts,
                        "AND verdicts > 0 GROUP BY 1, 2 ORDER BY 3 DESC, 1 LIMIT 50",
                    )
                    .await?,
                )?,
                window,
            })
        })
    }
}
