//! Walks a list of runs from a position in it. Unlike an offset, a position keeps its meaning when
//! runs arrive, and when its own run stops passing the filter.

use serde::Deserialize;
use untaken_model::{Overview, Run, RunId, Status, Text, Time};
use untaken_reports::{Direction, ListPosition, ListedRun, RunFilter};

use crate::conditions::Conditions;
use crate::session::Session;
use crate::{QueryError, QueryFuture, TenantQueries, run_blocking, run_filter};

/// As much of a run as is needed to place it in a list, and the facts that only the view `runs` has.
#[derive(Clone, Deserialize)]
pub struct PlacedRun {
    pub run_id: RunId,
    is_future: bool,
    at: i64,
    session: Option<Text>,
    status: Status,
    resumes_run_id: Option<RunId>,
    resumed_by_run_id: Option<RunId>,
}

impl PlacedRun {
    pub fn position(&self) -> ListPosition {
        ListPosition {
            is_future: self.is_future,
            at: Time(self.at),
            session: self.session.clone(),
            run_id: self.run_id,
        }
    }

    /// `run` is this run, as the store has it.
    pub fn to_listed(&self, run: Run) -> ListedRun {
        ListedRun {
            run_id: run.run_id,
            overview: Overview {
                status: self.status,
                resumes_run_id: self.resumes_run_id,
                resumed_by_run_id: self.resumed_by_run_id,
                ..run.overview
            },
        }
    }
}

/// Which part of a list to read.
#[derive(Clone, Default)]
pub struct Stretch {
    /// The stretch starts next to this position. With none, it starts at an end of the list.
    pub after: Option<ListPosition>,
    pub direction: Direction,
    pub length: usize,
}

impl TenantQueries {
    /// The hot tier's runs that pass the filter, the nearest first. The filter's limit and offset
    /// are ignored.
    pub fn place_runs<'a>(
        &'a self,
        filter: &'a RunFilter,
        stretch: &'a Stretch,
    ) -> QueryFuture<'a, Vec<PlacedRun>> {
        Box::pin(async move {
            let session = Session::for_filter(self, filter).await?;
            let conditions = run_filter::to_conditions(filter, &session);
            select_stretch(&session, conditions, stretch).await
        })
    }

    /// Where a run of any tier stands, whatever the filter.
    pub fn position_of(&self, run_id: RunId) -> QueryFuture<'_, ListPosition> {
        Box::pin(async move {
            let session = Session::internal(self).await?;
            self.find_position(&session, run_id).await
        })
    }

    /// The run next to this one in the list, which it need not be in itself.
    pub fn neighbour_of<'a>(
        &'a self,
        run_id: RunId,
        filter: &'a RunFilter,
        direction: Direction,
    ) -> QueryFuture<'a, Option<RunId>> {
        Box::pin(async move {
            let session = Session::internal(self).await?;
            let position = self.find_position(&session, run_id).await?;
            let stretch = Stretch {
                after: Some(position.clone()),
                direction,
                length: 1,
            };
            let conditions = run_filter::to_conditions(filter, &session);
            let hot_runs = select_stretch(&session, conditions, &stretch).await?;
            let cold_runs = self.search_cold_runs(filter).await?;

            let hot_positions = hot_runs.iter().map(PlacedRun::position);
            let positions = hot_positions.chain(cold_runs.iter().map(cold_position));
            let nearest = match direction {
                Direction::Older => positions.filter(|other| *other > position).min(),
                Direction::Newer => positions.filter(|other| *other < position).max(),
            };
            Ok(nearest.map(|position| position.run_id))
        })
    }

    async fn find_position(
        &self,
        session: &Session,
        run_id: RunId,
    ) -> Result<ListPosition, QueryError> {
        let mut conditions = Conditions::default();
        conditions.add("run_id = ?", [run_id.to_string().into()]);
        let one_run = Stretch {
            length: 1,
            ..Stretch::default()
        };
        if let Some(run) = select_stretch(session, conditions, &one_run).await?.pop() {
            return Ok(run.position());
        }

        let Self { store, tenant, .. } = self.clone();
        let overview = run_blocking(move || store.engine.read_run(&tenant, run_id))
            .await?
            .overview;
        Ok(cold_position(&ListedRun { run_id, overview }))
    }
}

/// A cold run with no start time comes after all that have one.
pub(crate) fn cold_position(run: &ListedRun) -> ListPosition {
    ListPosition {
        is_future: false,
        at: run.overview.started_at.unwrap_or(Time(0)),
        session: run.overview.session.clone(),
        run_id: run.run_id,
    }
}

/// The SQL for `ListPosition::is_future`.
pub(crate) fn is_future_sql() -> String {
    let latest_credible = run_filter::now().latest_credible().0;
    format!("coalesce(CAST(started_at AS BIGINT) > {latest_credible}, false)")
}

const AT_SQL: &str = "CAST(coalesce(started_at, arrived_at) AS BIGINT)";

async fn select_stretch(
    session: &Session,
    mut conditions: Conditions,
    stretch: &Stretch,
) -> Result<Vec<PlacedRun>, QueryError> {
    if let Some(position) = &stretch.after {
        add_beyond(&mut conditions, position, stretch.direction);
    }
    let order = match stretch.direction {
        Direction::Older => "is_future, at DESC, session NULLS LAST, run_id",
        Direction::Newer => "is_future DESC, at, session DESC NULLS FIRST, run_id DESC",
    };
    let statement = format!(
        "SELECT run_id, {} AS is_future, {AT_SQL} AS at, session, status, resumes_run_id,
                resumed_by_run_id
         FROM runs
         WHERE $where
         ORDER BY {order}
         LIMIT {}",
        is_future_sql(),
        stretch.length
    );
    conditions.fetch_all(session, &statement).await
}

/// Compares with the position one value at a time, as `ListPosition`'s own order does.
fn add_beyond(conditions: &mut Conditions, position: &ListPosition, direction: Direction) {
    let (beyond, before) = match direction {
        Direction::Older => (">", "<"),
        Direction::Newer => ("<", ">"),
    };
    let future = format!("CAST({} AS INT)", is_future_sql());
    let is_future = u8::from(position.is_future);
    let at = position.at.0;
    let lacks_session = u8::from(position.session.is_none());
    let clause = format!(
        "({future} {beyond} {is_future} OR {future} = {is_future} AND
          ({AT_SQL} {before} {at} OR {AT_SQL} = {at} AND
           (CAST(session IS NULL AS INT) {beyond} {lacks_session} OR
            CAST(session IS NULL AS INT) = {lacks_session} AND
            (coalesce(session, '') {beyond} ? OR coalesce(session, '') = ? AND run_id {beyond} ?))))"
    );
    let session = position.session.as_deref().unwrap_or_default();
    let run_id = position.run_id.to_string();
    conditions.add(&clause, [session.into(), session.into(), run_id.into()]);
}
