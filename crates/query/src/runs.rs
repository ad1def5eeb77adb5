//! Lists runs, and reads one.

use std::cmp::Reverse;

use untaken_model::{Run, RunId, RunPrefix};
use untaken_reports::{ListedRun, RunFilter};

use crate::conditions::Conditions;
use crate::positions::{cold_position, is_future_sql};
use crate::session::Session;
use crate::{QueryError, QueryFuture, TenantQueries, run_blocking, run_filter};

/// A run as the store has it, without its links to other runs.
struct UnlinkedRun {
    run: Run,
    /// Whether a run in its thread may have been interrupted.
    may_have_links: bool,
}

impl TenantQueries {
    /// The runs that pass the filter, newest first. A search by value also finds those that only the
    /// cold tier has.
    pub fn list_runs<'a>(&'a self, filter: &'a RunFilter) -> QueryFuture<'a, Vec<ListedRun>> {
        Box::pin(async move {
            let cold_runs = self.search_cold_runs(filter).await?;
            let session = Session::for_filter(self, filter).await?;
            list_with_cold_runs(&session, filter, cold_runs).await
        })
    }

    /// One run, linked to the run that it resumes or that resumed it.
    pub fn read_run(&self, prefix: RunPrefix) -> QueryFuture<'_, Run> {
        Box::pin(async move {
            let queries = self.clone();
            let UnlinkedRun {
                mut run,
                may_have_links,
            } = run_blocking(move || queries.read_unlinked_run(&prefix)).await?;
            if !may_have_links {
                return Ok(run);
            }

            // Only the view `runs` has the links.
            let session = Session::internal(self).await?;
            if let Some(linked) = find_hot_run(&session, run.run_id).await? {
                run.overview.resumes_run_id = linked.overview.resumes_run_id;
                run.overview.resumed_by_run_id = linked.overview.resumed_by_run_id;
                run.overview.status = linked.overview.status;
            }
            Ok(run)
        })
    }

    fn read_unlinked_run(&self, prefix: &RunPrefix) -> untaken_store::Result<UnlinkedRun> {
        let engine = &self.store.engine;
        let run_id = engine.find_run(&self.tenant, prefix)?;
        let run = self.with_visible_names(engine.read_run(&self.tenant, run_id)?)?;
        let may_have_links = match run.overview.thread() {
            Some(thread) => engine.may_have_interrupt(&self.tenant, thread)?,
            None => false,
        };
        Ok(UnlinkedRun {
            run,
            may_have_links,
        })
    }
}

/// `cold_runs` are those that pass the filter.
pub(crate) async fn list_with_cold_runs(
    session: &Session,
    filter: &RunFilter,
    mut cold_runs: Vec<ListedRun>,
) -> Result<Vec<ListedRun>, QueryError> {
    if cold_runs.is_empty() {
        return list_hot_runs(session, filter).await;
    }

    // The page can be cut out only after the two lists are merged.
    let offset = filter.offset.unwrap_or(0);
    let limit = filter.limit.unwrap_or(u32::MAX);
    let up_to_end_of_page = RunFilter {
        offset: None,
        limit: Some(offset.saturating_add(limit)),
        ..filter.clone()
    };
    let mut runs = list_hot_runs(session, &up_to_end_of_page).await?;
    cold_runs.sort_by_key(cold_position);
    runs.extend(cold_runs);
    runs.sort_by_key(|run| Reverse(run.overview.started_at));
    let page = runs.into_iter().skip(offset as usize).take(limit as usize);
    Ok(page.collect())
}

async fn list_hot_runs(
    session: &Session,
    filter: &RunFilter,
) -> Result<Vec<ListedRun>, QueryError> {
    let offset = filter.offset.unwrap_or(0);
    let page_clause = match filter.limit {
        Some(limit) => format!("LIMIT {limit} OFFSET {offset}"),
        None => format!("OFFSET {offset}"),
    };
    let conditions = run_filter::to_conditions(filter, session);
    select_runs(session, &conditions, &page_clause).await
}

async fn find_hot_run(session: &Session, run_id: RunId) -> Result<Option<ListedRun>, QueryError> {
    let mut conditions = Conditions::default();
    conditions.add("run_id = ?", [run_id.to_string().into()]);
    Ok(select_runs(session, &conditions, "").await?.pop())
}

/// In the order of `ListPosition`: newest first, except that runs which claim to have started in the future come last.
async fn select_runs(
    session: &Session,
    conditions: &Conditions,
    page_clause: &str,
) -> Result<Vec<ListedRun>, QueryError> {
    let is_future = is_future_sql();
    let statement = format!(
        "SELECT *
         FROM runs
         WHERE $where
         ORDER BY {is_future}, coalesce(started_at, arrived_at) DESC, session, run_id
         {page_clause}"
    );

    let mut runs = Vec::new();
    for batch in conditions.fetch_batches(session, &statement).await? {
        let Some(rows) = untaken_store::rows_of_runs(&batch) else {
            return Err(QueryError::engine(
                "a run holds a value that this release does not know",
            ));
        };
        for (run_id, overview) in rows {
            runs.push(ListedRun { run_id, overview });
        }
    }
    Ok(runs)
}
