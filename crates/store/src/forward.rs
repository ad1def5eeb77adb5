//! The runs whose spans are yet to go to another backend. A run joins them in the transaction that settles it, and leaves
//! once the backend has taken it, so each span goes at least once.

use std::time::Duration;

use foldhash::HashMap;
use untaken_model::{Run, RunId, SpanId, Tenant};

use crate::Store;
use crate::advance::Prior;
use crate::catalog::postgres::Work;
use crate::catalog::{Connection, Receipt, execute, one, select};
use crate::error::Result;

const RUNS_AT_A_TIME: usize = 200;

pub(crate) struct Waiting {
    run_id: RunId,
    version: i64,
    sent: Vec<[u8; 8]>,
}

impl Waiting {
    pub(crate) fn new(receipt: &Receipt, prior: &Prior, before: Option<&Run>) -> Self {
        let sent = prior
            .residue()
            .known(before)
            .into_iter()
            .map(|id| id.0)
            .collect();
        Self {
            run_id: receipt.run_id,
            version: receipt.version,
            sent,
        }
    }

    pub(crate) fn save(&self, catalog: &Connection, tenant: &Tenant) -> Result<()> {
        let sql = "INSERT INTO forwards VALUES (?, ?, ?, ?) ON CONFLICT (tenant, run_id) DO UPDATE SET version = excluded.version";
        execute(
            catalog,
            sql,
            (
                tenant.as_str(),
                self.run_id.0,
                self.version,
                self.sent.as_flattened(),
            ),
        )
    }
}

impl Store {
    /// How many runs wait.
    pub fn unforwarded(&self, tenant: &Tenant) -> Result<u64> {
        self.catalog.read(|it| {
            one(
                it,
                "SELECT count(*) FROM forwards WHERE tenant = ?",
                [tenant.as_str()],
                |row| row.get(0),
            )
        })
    }

    /// Gives `send` some of the runs that wait, without the spans that have gone before, and forgets them if it succeeds.
    /// Returns whether there were any.
    pub fn forward<E: From<crate::Error>>(
        &self,
        tenant: &Tenant,
        send: impl FnOnce(&[Run]) -> Result<(), E>,
    ) -> Result<bool, E> {
        let sql = "SELECT run_id, version, sent FROM forwards WHERE tenant = ? LIMIT ?";
        let read = |it: &Connection| {
            select(it, sql, (tenant.as_str(), RUNS_AT_A_TIME), |row| {
                let sent = row.get_ref(2)?.as_blob()?.as_chunks().0.to_vec();
                Ok(Waiting {
                    run_id: RunId(row.get(0)?),
                    version: row.get(1)?,
                    sent,
                })
            })
        };
        if self.catalog.read(read)?.is_empty() {
            return Ok(false);
        }
        let _lease = match self
            .catalog
            .postgres()
            .map(|it| it.claim(Work::Forward, Duration::ZERO))
            .transpose()?
        {
            Some(None) => return Ok(false),
            lease => lease,
        };
        let waiting: HashMap<_, _> = self
            .catalog
            .read(read)?
            .into_iter()
            .map(|it| (it.run_id, it))
            .collect();
        let mut runs = self.settled_runs(tenant, &Vec::from_iter(waiting.keys().copied()))?;
        for run in &mut runs {
            let sent =
                foldhash::HashSet::from_iter(waiting[&run.run_id].sent.iter().copied().map(SpanId));
            run.spans.retain(|span| !sent.contains(&span.span_id));
        }
        send(&runs)?;
        let sql = "DELETE FROM forwards WHERE tenant = ? AND run_id = ? AND version = ?";
        self.catalog.write(|it| {
            waiting
                .values()
                .try_for_each(|run| execute(it, sql, (tenant.as_str(), run.run_id.0, run.version)))
        })?;
        Ok(true)
    }
}
