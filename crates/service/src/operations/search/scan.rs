//! The loop of a text search. It walks the list of runs that pass the filter in three sizes of step:
//!
//! | Step | Work |
//! |---|---|
//! | A stretch | One query lists the runs' ids in order |
//! | A batch | The prefilter reads the runs' payloads, in the order in which they are stored |
//! | A group | The runs that passed are confirmed on their conversations, and reported in order |
//!
//! Stretches and batches start small, for early results, and grow to a limit, which bounds the
//! memory. No step depends on what the prefilter passes, so the progress reveals no credential.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use tokio::sync::{Semaphore, mpsc};
use untaken_model::RunId;
use untaken_query::{PlacedRun, Stretch, TenantQueries, run_blocking};
use untaken_reports::search::{FoundRun, SearchProgress, Snippet};
use untaken_reports::{Direction, ListPosition, ListedRun, RunFilter};
use untaken_search::{Prefilter, TextQuery};
use untaken_store::{ScanPermit, ScannedRun};

use super::{SearchEvent, SearchEvents};
use crate::Failure;

const FIRST_STRETCH_RUNS: usize = 1024;
const MAX_STRETCH_RUNS: usize = 65_536;
const MAX_BATCH_RUNS: usize = 4096;
const GROUP_RUNS: usize = 16;
const GROWTH: usize = 4;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

/// How many searches read payloads at one moment. The others wait for their turn between two steps,
/// so that many searches take no more memory or processors than these.
static READERS: Semaphore = Semaphore::const_new(2);

pub(super) struct TextScan {
    pub(super) permit: ScanPermit,
    pub(super) queries: TenantQueries,
    pub(super) query: TextQuery,
    pub(super) filter: RunFilter,
    pub(super) direction: Direction,
}

impl TextScan {
    pub(super) fn start(self, after: Option<ListPosition>) -> SearchEvents {
        let (sender, mut receiver) = mpsc::channel(GROUP_RUNS);
        let mut walk = Walk {
            prefilter: Arc::new(Prefilter::new(&self.query)),
            to_skip: self.filter.offset.unwrap_or(0),
            scan: Arc::new(self),
            sender: sender.clone(),
            position: after,
            progress: SearchProgress::default(),
            reported_at: Instant::now(),
        };
        tokio::spawn(async move {
            let last_event = tokio::select! {
                () = sender.closed() => return,
                end = walk.run() => end.map_or_else(SearchEvent::Failed, SearchEvent::End),
            };
            _ = sender.send(last_event).await;
        });
        futures::stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
    }
}

struct Walk {
    scan: Arc<TextScan>,
    prefilter: Arc<Prefilter>,
    sender: mpsc::Sender<SearchEvent>,
    /// The last run that has been dealt with.
    position: Option<ListPosition>,
    to_skip: u32,
    progress: SearchProgress,
    reported_at: Instant,
}

impl Walk {
    async fn run(&mut self) -> Result<SearchProgress, Failure> {
        let mut length = FIRST_STRETCH_RUNS;
        let mut batch_size = GROUP_RUNS;
        loop {
            let stretch = Stretch {
                after: self.position.clone(),
                direction: self.scan.direction,
                length,
            };
            let runs = self
                .scan
                .queries
                .place_runs(&self.scan.filter, &stretch)
                .await?;

            let mut rest = runs.as_slice();
            while !rest.is_empty() && !self.has_enough() {
                let batch = &rest[..batch_size.min(rest.len())];
                rest = &rest[self.search_batch(batch).await?..];
                batch_size = MAX_BATCH_RUNS.min(batch_size * GROWTH);
            }
            if rest.is_empty() && runs.len() < length {
                return Ok(self.progress.clone());
            }
            if self.has_enough() {
                return Ok(self.progress_with_cursor());
            }
            length = MAX_STRETCH_RUNS.min(length * GROWTH * GROWTH);
        }
    }

    /// Returns how many of the runs it has dealt with, which is all unless it has found enough.
    async fn search_batch(&mut self, batch: &[PlacedRun]) -> Result<usize, Failure> {
        let prefilter = self.prefilter.clone();
        let run_ids = batch.iter().map(|run| run.run_id).collect();
        let passes = self
            .read(run_ids, move |run| prefilter.passes(run.records))
            .await?;

        let mut done = 0;
        for group in batch.chunks(GROUP_RUNS) {
            let mut candidates: Vec<RunId> = group.iter().map(|run| run.run_id).collect();
            candidates.retain(|run_id| passes.get(run_id) == Some(&true));
            let mut found = self.confirm(group, candidates).await?;

            for run in group {
                self.advance_to(run, passes.contains_key(&run.run_id));
                done += 1;
                if let Some(found) = found.remove(&run.run_id) {
                    self.report(found).await;
                }
                if self.has_enough() {
                    return Ok(done);
                }
            }
            self.report_progress_if_due().await;
        }
        Ok(done)
    }

    async fn confirm(
        &self,
        group: &[PlacedRun],
        candidates: Vec<RunId>,
    ) -> Result<HashMap<RunId, FoundRun>, Failure> {
        let scan = self.scan.clone();
        let find = move |run: &ScannedRun<'_>| scan.query.find_in(&run.conversation());
        let mut snippets: HashMap<RunId, Option<Snippet>> = self.read(candidates, find).await?;
        snippets.retain(|_run_id, snippet| snippet.is_some());

        let mut matching = group.to_vec();
        matching.retain(|run| snippets.contains_key(&run.run_id));
        let mut found = HashMap::new();
        for run in self.list(matching).await? {
            if let Some(Some(snippet)) = snippets.remove(&run.run_id) {
                found.insert(run.run_id, FoundRun { run, snippet });
            }
        }
        Ok(found)
    }

    /// Applies `test` to each of the runs that has payloads.
    async fn read<T: Send + 'static>(
        &self,
        run_ids: Vec<RunId>,
        test: impl Fn(&ScannedRun<'_>) -> T + Send + 'static,
    ) -> Result<HashMap<RunId, T>, Failure> {
        let mut results = HashMap::new();
        if run_ids.is_empty() {
            return Ok(results);
        }
        let turn = READERS.acquire().await.map_err(Failure::unavailable)?;
        let scan = self.scan.clone();
        let sender = self.sender.clone();
        let work = move || {
            let _turn = turn;
            let engine = &scan.queries.store.engine;
            engine.scan_payloads(&scan.permit, &run_ids, |run| {
                if sender.is_closed() {
                    return ControlFlow::Break(());
                }
                results.insert(run.id, test(run));
                ControlFlow::Continue(())
            })?;
            Ok(results)
        };
        Ok(run_blocking(work).await?)
    }

    /// The runs as rows of a list, in no particular order.
    async fn list(&self, placed: Vec<PlacedRun>) -> Result<Vec<ListedRun>, Failure> {
        let mut listed = Vec::new();
        if placed.is_empty() {
            return Ok(listed);
        }
        let queries = self.scan.queries.clone();
        let work = move || {
            let run_ids: Vec<RunId> = placed.iter().map(|run| run.run_id).collect();
            for run in queries
                .store
                .engine
                .read_hot_runs(&queries.tenant, &run_ids)?
            {
                if let Some(place) = placed.iter().find(|place| place.run_id == run.run_id) {
                    listed.push(place.to_listed(queries.with_visible_names(run)?));
                }
            }
            Ok(listed)
        };
        Ok(run_blocking(work).await?)
    }

    fn advance_to(&mut self, run: &PlacedRun, has_payloads: bool) {
        let position = run.position();
        if has_payloads {
            self.progress.searched += 1;
            let oldest = self.progress.back_to.unwrap_or(position.at);
            self.progress.back_to = Some(oldest.min(position.at));
        } else {
            self.progress.without_payloads += 1;
        }
        self.position = Some(position);
    }

    async fn report(&mut self, found: FoundRun) {
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return;
        }
        self.progress.found += 1;
        _ = self.sender.send(SearchEvent::Found(Box::new(found))).await;
    }

    async fn report_progress_if_due(&mut self) {
        if self.reported_at.elapsed() >= PROGRESS_INTERVAL {
            let progress = self.progress_with_cursor();
            _ = self.sender.send(SearchEvent::Progress(progress)).await;
            self.reported_at = Instant::now();
        }
    }

    fn progress_with_cursor(&self) -> SearchProgress {
        SearchProgress {
            cursor: self.position.as_ref().map(ListPosition::to_cursor),
            ..self.progress.clone()
        }
    }

    fn has_enough(&self) -> bool {
        let limit = self.scan.filter.limit;
        limit.is_some_and(|limit| self.progress.found >= limit.into())
    }
}
