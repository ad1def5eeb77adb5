//! The catalog's rows for runs that have left the hot tier.

use foldhash::HashSet;
use prost::Message;
use untaken_model::*;
use untaken_retention::aggregates::{Key, Totals};
use untaken_vocabulary::closed_set;

use super::{Connection, Receipt, execute, exists, optional, unconvertible};
use crate::error::Result;

closed_set! {
    Fate {
        SampledOut = "sampled_out",
        NoAgent = "no_agent",
        Expired = "expired",
        Erased = "erased",
    }
}

/// What is remembered of spans whose rows have gone, so that a repeat of one is known and a late one is counted once.
/// It holds nothing that could single out a person.
#[derive(Clone, Message)]
pub(crate) struct Residue {
    #[prost(fixed64, repeated, tag = "1")]
    span_ids: Vec<u64>,
    /// The thinned actions' share of the aggregates, as JSON.
    #[prost(bytes, tag = "2")]
    thinned: Vec<u8>,
    #[prost(string, optional, tag = "3")]
    workflow: Option<String>,
    /// Empty for a trace with no agent span.
    #[prost(string, tag = "4")]
    status: String,
    #[prost(sfixed64, optional, tag = "5")]
    pub(crate) started_at: Option<i64>,
    #[prost(double, optional, tag = "6")]
    duration_ms: Option<f64>,
    #[prost(double, optional, tag = "7")]
    cost: Option<f64>,
    #[prost(int64, tag = "8")]
    actions: i64,
    /// Its [`crate::turns::tag`], unless it was erased.
    #[prost(fixed32, optional, tag = "9")]
    pub(crate) session_tag: Option<u32>,
}

impl Residue {
    pub(crate) fn of_thinned(spans: &[SpanId], share: &[(Key, Totals)]) -> Self {
        let span_ids = spans.iter().map(|id| u64::from_be_bytes(id.0)).collect();
        Self {
            span_ids,
            thinned: serde_json::to_vec(share).unwrap_or_default(),
            ..Self::default()
        }
    }

    pub(crate) fn thinned(&self) -> Vec<(Key, Totals)> {
        serde_json::from_slice(&self.thinned).unwrap_or_default()
    }

    /// The spans that are remembered here or have a row in `run`.
    pub(crate) fn known(&self, run: Option<&Run>) -> HashSet<SpanId> {
        let in_rows = run.into_iter().flat_map(|run| {
            run.spans
                .iter()
                .map(|it| it.span_id)
                .chain(run.actions.iter().map(|it| it.span_id))
        });
        self.span_ids
            .iter()
            .map(|id| SpanId(id.to_be_bytes()))
            .chain(in_rows)
            .collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.span_ids.is_empty()
    }

    fn with(&self, run: Option<&Run>) -> Self {
        let span_ids = self
            .known(run)
            .into_iter()
            .map(|id| u64::from_be_bytes(id.0))
            .collect();
        let Overview {
            workflow,
            status,
            is_agent,
            started_at,
            duration_ms,
            cost,
            actions,
            ..
        } = run.map(|it| it.overview.clone()).unwrap_or_default();
        let status = if is_agent {
            status.to_string()
        } else {
            String::new()
        };
        Self {
            span_ids,
            thinned: Vec::new(),
            workflow: workflow.map(String::from),
            status,
            started_at: started_at.map(|it| it.0),
            duration_ms,
            cost,
            actions,
            session_tag: None,
        }
    }
}

pub(crate) struct Gone {
    pub(crate) run_id: RunId,
    pub(crate) version: i64,
    pub(crate) arrived_at: i64,
    pub(crate) fate: Fate,
    pub(crate) residue: Residue,
}

impl Gone {
    pub(crate) fn new(receipt: &Receipt, run: Option<&Run>, fate: Fate) -> Self {
        let Receipt {
            run_id,
            version,
            arrived_at,
            ..
        } = *receipt;
        Self {
            run_id,
            version,
            arrived_at,
            fate,
            residue: receipt.residue.with(run),
        }
    }

    /// A run that says what became of it.
    pub(crate) fn stub(&self) -> Run {
        let (it, spans) = (&self.residue, self.residue.span_ids.len());
        let (sampling, gap) = match self.fate {
            Fate::SampledOut => (Some(Sampled::Routine), Gap::of(GapKind::SampledOut, spans)),
            Fate::NoAgent => (Some(Sampled::NoAgent), Gap::of(GapKind::SampledOut, spans)),
            Fate::Expired => (None, Gap::of(GapKind::Expired, it.actions as usize)),
            Fate::Erased => (None, Gap::of(GapKind::Erased, 1)),
        };
        let overview = Overview {
            workflow: it.workflow.as_deref().map(Text::from),
            status: Status::parse(&it.status).unwrap_or_default(),
            is_agent: !it.status.is_empty(),
            started_at: it.started_at.map(Time),
            duration_ms: it.duration_ms,
            cost: it.cost,
            actions: it.actions,
            spans: spans as i64,
            sampling,
            ..Overview::default()
        };
        Run {
            run_id: self.run_id,
            overview,
            gaps: vec![gap],
            ..Run::default()
        }
    }
}

pub(crate) fn find(catalog: &Connection, tenant: &Tenant, run_id: RunId) -> Result<Option<Gone>> {
    let sql = "SELECT version, arrived_at, fate, residue FROM gone WHERE tenant = ? AND run_id = ?";
    optional(catalog, sql, (tenant.as_str(), run_id.0), |row| {
        let fate = Fate::parse(row.get_ref(2)?.as_str()?).ok_or(rusqlite::Error::InvalidQuery)?;
        let residue = Residue::decode(row.get_ref(3)?.as_blob()?).map_err(unconvertible)?;
        Ok(Gone {
            run_id,
            version: row.get(0)?,
            arrived_at: row.get(1)?,
            fate,
            residue,
        })
    })
}

pub(crate) fn each_residue(
    catalog: &Connection,
    tenant: &Tenant,
    mut visit: impl FnMut(Residue),
) -> Result<()> {
    super::each(
        catalog,
        "SELECT residue FROM gone WHERE tenant = ?",
        [tenant.as_str()],
        |row| {
            visit(Residue::decode(row.get_ref(0)?.as_blob()?).map_err(unconvertible)?);
            Ok(true)
        },
    )
}

/// Takes the place of the run's receipt. Its cold record, if it has one, must be in the catalog by now.
pub(crate) fn add(catalog: &Connection, tenant: &Tenant, gone: &Gone) -> Result<()> {
    let key = (tenant.as_str(), gone.run_id.0);
    let sql = "INSERT INTO gone VALUES (?1, ?2, ?3, ?4, ?5, EXISTS (SELECT 1 FROM cold WHERE tenant = ?1 AND run_id = ?2), ?6)";
    remove(catalog, tenant, gone.run_id)?;
    execute(
        catalog,
        sql,
        (
            key.0,
            key.1,
            gone.version,
            gone.arrived_at,
            gone.fate.as_str(),
            gone.residue.encode_to_vec(),
        ),
    )?;
    ["receipts", "interrupted_threads", "forwards"]
        .iter()
        .try_for_each(|table| {
            execute(
                catalog,
                &format!("DELETE FROM {table} WHERE tenant = ? AND run_id = ?"),
                key,
            )
        })
}

pub(crate) fn remove(catalog: &Connection, tenant: &Tenant, run_id: RunId) -> Result<()> {
    execute(
        catalog,
        "DELETE FROM gone WHERE tenant = ? AND run_id = ?",
        (tenant.as_str(), run_id.0),
    )
}

/// Forgets the runs that had arrived by then and have no cold record.
pub(crate) fn expire(catalog: &Connection, tenant: &Tenant, by: Time) -> Result<()> {
    let sql = "DELETE FROM gone INDEXED BY gone_by_arrival WHERE tenant = ? AND arrived_at <= ? AND NOT is_cold";
    execute(catalog, sql, (tenant.as_str(), by.0))
}

pub(crate) fn is_erased(catalog: &Connection, tenant: &Tenant, run_id: RunId) -> Result<bool> {
    exists(
        catalog,
        "SELECT 1 FROM erasures WHERE tenant = ? AND run_id = ?",
        (tenant.as_str(), run_id.0),
    )
}

/// Erases all of a run that the catalog holds. Its rows and payloads are then due to be purged.
pub(crate) fn erase(catalog: &Connection, tenant: &Tenant, run_id: RunId) -> Result<()> {
    let statements = [
        "INSERT INTO erasures VALUES (?, ?) ON CONFLICT DO NOTHING",
        "UPDATE cold SET secret = NULL WHERE tenant = ? AND run_id = ?",
        "UPDATE gone SET fate = 'erased' WHERE tenant = ? AND run_id = ?",
        "DELETE FROM cold_mentions WHERE tenant = ? AND run_id = ?",
        "DELETE FROM forwards WHERE tenant = ? AND run_id = ?",
        "DELETE FROM pins WHERE tenant = ? AND run_id = ? AND rule <> ''",
    ];
    statements
        .into_iter()
        .try_for_each(|sql| execute(catalog, sql, (tenant.as_str(), run_id.0)))?;
    crate::pins::remove(catalog, tenant, run_id).map(drop)
}
