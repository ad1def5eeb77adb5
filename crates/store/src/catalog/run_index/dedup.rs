//! What the catalog remembers about spans whose rows have been removed.

use foldhash::HashSet;
use prost::Message;
use untaken_assembly::split::Routes;
use untaken_model::{ClosedSet, Overview, Run, SpanId, Status, Text, Time};
use untaken_retention::aggregates::AggregateRow;

use crate::catalog::sql::conversion_error;
use crate::error::Result;

/// What the store needs to recognise a removed span that is sent again, and to update the aggregates
/// when a late span arrives. It holds nothing that could identify a person. The tags are a stored
/// format.
#[derive(Clone, Message)]
pub(crate) struct DedupState {
    #[prost(fixed64, repeated, tag = "1")]
    span_ids: Vec<u64>,
    /// What the actions that thinning removed add to the aggregates, as JSON.
    #[prost(bytes, tag = "2")]
    thinned_aggregates: Vec<u8>,

    // The remaining fields summarise a run that has been removed whole.
    #[prost(string, optional, tag = "3")]
    workflow: Option<String>,
    /// Empty for a trace with no agent span.
    #[prost(string, tag = "4")]
    status: String,
    #[prost(sfixed64, optional, tag = "5")]
    started_at: Option<i64>,
    #[prost(double, optional, tag = "6")]
    duration_ms: Option<f64>,
    #[prost(double, optional, tag = "7")]
    cost: Option<f64>,
    #[prost(bool, optional, tag = "11")]
    cost_estimated: Option<bool>,
    #[prost(int64, tag = "8")]
    actions: i64,
    /// A short keyed hash of the run's session, which tells later turns that one is missing. An
    /// erased run has none.
    #[prost(fixed32, optional, tag = "9")]
    pub(crate) session_tag: Option<u32>,

    /// Where the records of the trace with this run's id have gone. It outlives the run's rows.
    #[prost(message, optional, boxed, tag = "10")]
    routes: Option<Box<Routes>>,
}

impl DedupState {
    pub(in crate::catalog) fn parse(bytes: &[u8]) -> Result<Self> {
        Self::decode(bytes).map_err(conversion_error)
    }

    /// For a run that stays, and from which thinning has removed these spans.
    pub(crate) fn after_thinning(&self, span_ids: &[SpanId], aggregates: &[AggregateRow]) -> Self {
        Self {
            span_ids: span_ids.iter().map(|id| u64::from_be_bytes(id.0)).collect(),
            thinned_aggregates: serde_json::to_vec(aggregates).unwrap_or_default(),
            ..self.with_routes_only()
        }
    }

    /// For a run that is being removed whole.
    pub(in crate::catalog) fn after_removal(&self, run: Option<&Run>) -> Self {
        let span_ids = self
            .known_spans(run)
            .into_iter()
            .map(|id| u64::from_be_bytes(id.0));
        let mut state = Self {
            span_ids: span_ids.collect(),
            ..self.with_routes_only()
        };
        if let Some(Run { overview, .. }) = run {
            state.workflow = overview.workflow.as_deref().map(String::from);
            if overview.is_agent {
                state.status = overview.status.to_string();
            }
            state.started_at = overview.started_at.map(|time| time.0);
            state.duration_ms = overview.duration_ms;
            state.cost = overview.cost;
            state.cost_estimated = overview.cost_estimated;
            state.actions = overview.actions;
        }
        state
    }

    /// For a run that has all of its rows.
    pub(crate) fn with_routes_only(&self) -> Self {
        Self {
            routes: self.routes.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn routes(&self) -> Routes {
        self.routes.as_deref().cloned().unwrap_or_default()
    }

    pub(crate) fn set_routes(&mut self, routes: Routes) {
        self.routes = None;
        if routes != Routes::default() {
            self.routes = Some(Box::new(routes));
        }
    }

    /// True if no span is remembered.
    pub(crate) fn is_empty(&self) -> bool {
        self.span_ids.is_empty()
    }

    /// The spans that are remembered here, and those that have a row in `run`.
    pub(crate) fn known_spans(&self, run: Option<&Run>) -> HashSet<SpanId> {
        let mut known: HashSet<SpanId> = self
            .span_ids
            .iter()
            .map(|id| SpanId(id.to_be_bytes()))
            .collect();
        if let Some(run) = run {
            known.extend(run.spans.iter().map(|span| span.span_id));
            known.extend(run.actions.iter().map(|action| action.span_id));
        }
        known
    }

    pub(crate) fn thinned_aggregates(&self) -> Vec<AggregateRow> {
        serde_json::from_slice(&self.thinned_aggregates).unwrap_or_default()
    }

    pub(crate) fn start_time(&self) -> Option<Time> {
        self.started_at.map(Time)
    }

    /// The little that is known of a run that has been removed.
    pub(in crate::catalog) fn overview(&self) -> Overview {
        Overview {
            workflow: self.workflow.as_deref().map(Text::from),
            status: Status::parse(&self.status).unwrap_or_default(),
            is_agent: !self.status.is_empty(),
            started_at: self.start_time(),
            duration_ms: self.duration_ms,
            cost: self.cost,
            cost_estimated: self.cost_estimated,
            actions: self.actions,
            spans: self.span_ids.len() as i64,
            ..Overview::default()
        }
    }
}
