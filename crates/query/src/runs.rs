//! Lists runs, and reads some by their ids.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use untaken_model::{Overview, Run, RunId, RunPrefix};
use untaken_reports::{ListedRun, RunFilter};

use crate::conditions::Conditions;
use crate::positions::{cold_position, is_future_sql};
use crate::session::Session;
use crate::{QueryError, QueryFuture, TenantQueries, run_blocking, run_filter};

/// Runs as the store has them, without their links to other runs.
struct UnlinkedRuns {
    runs: Vec<Run>,
    /// Whether a run in one of their threads may have been interrupted.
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
            let read = move || {
                let engine = &queries.store.engine;
                let run_id = engine.find_run(&queries.tenant, &prefix)?;
                queries.prepare_to_link(vec![engine.read_run(&queries.tenant, run_id)?])
            };
            Ok(self.link(run_blocking(read).await?).await?.remove(0))
        })
    }

    /// Like [`Self::read_run`] for each of these, in this order, and much cheaper.
    pub fn read_runs(&self, run_ids: Vec<RunId>) -> QueryFuture<'_, Vec<Run>> {
        Box::pin(async move {
            let queries = self.clone();
            let read = move || {
                queries.prepare_to_link(queries.store.engine.read_runs(&queries.tenant, &run_ids)?)
            };
            self.link(run_blocking(read).await?).await
        })
    }

    /// The hot tier's runs in this thread that resume another, or that another has resumed.
    pub fn list_linked_runs<'a>(&'a self, thread: &'a str) -> QueryFuture<'a, Vec<ListedRun>> {
        Box::pin(async move {
            let mut conditions = Conditions::default();
            conditions.add("coalesce(thread, session) = ?", [thread.into()]);
            conditions.add(
                "coalesce(resumes_run_id, resumed_by_run_id) IS NOT NULL",
                [],
            );
            select_runs(&Session::internal(self).await?, &conditions, "").await
        })
    }

    /// Blocks.
    fn prepare_to_link(&self, runs: Vec<Run>) -> untaken_store::Result<UnlinkedRuns> {
        let threads: BTreeSet<&str> = runs
            .iter()
            .filter_map(|run| run.overview.thread())
            .collect();
        let mut may_have_links = false;
        for thread in threads {
            if self.store.engine.may_have_interrupt(&self.tenant, thread)? {
                may_have_links = true;
                break;
            }
        }
        let visible = runs.into_iter().map(|run| self.with_visible_names(run));
        Ok(UnlinkedRuns {
            runs: visible.collect::<untaken_store::Result<_>>()?,
            may_have_links,
        })
    }

    async fn link(&self, unlinked: UnlinkedRuns) -> Result<Vec<Run>, QueryError> {
        let mut runs = unlinked.runs;
        if !unlinked.may_have_links {
            return Ok(runs);
        }

        // Only the view `runs` has the links.
        let session = Session::internal(self).await?;
        let linked_by_id = find_hot_runs(&session, &runs).await?;
        for run in &mut runs {
            if let Some(linked) = linked_by_id.get(&run.run_id) {
                run.overview.resumes_run_id = linked.resumes_run_id;
                run.overview.resumed_by_run_id = linked.resumed_by_run_id;
                run.overview.status = linked.status;
            }
        }
        Ok(runs)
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

async fn find_hot_runs(
    session: &Session,
    runs: &[Run],
) -> Result<HashMap<RunId, Overview>, QueryError> {
    let run_ids: Vec<String> = runs.iter().map(|run| run.run_id.to_string()).collect();
    let mut conditions = Conditions::default();
    match run_ids.as_slice() {
        // An equality lets the scan skip the other runs' rows.
        [only] => conditions.add("run_id = ?", [only.as_str().into()]),
        _ => conditions.add_texts("array_has(?, run_id)", run_ids.iter().map(String::as_str)),
    }
    let listed = select_runs(session, &conditions, "").await?.into_iter();
    Ok(listed.map(|run| (run.run_id, run.overview)).collect())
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
