//! The ledger, and what the catalog holds that the ledger vouches for, at one moment.

use std::collections::BTreeMap;

use foldhash::HashSet;
use untaken_ledger::{Checkpoint, Log, PublicKey};
use untaken_model::{RunId, Tenant, Time};
use untaken_retention::Pin;

use crate::Store;
use crate::catalog::segments::{self, Segment};
use crate::catalog::{self, Transaction, clock, cold, erasures, pins};
use crate::error::Result;

pub(super) struct Moment {
    /// It holds no lock.
    pub(super) log: Log,
    /// Where the log ended when the catalog last wrote to it.
    pub(super) recorded_head: Checkpoint,
    /// The entries that the log is yet to get. The catalog has what they tell of.
    pub(super) waiting_entries: Vec<String>,
    /// A pin that ends by this time may have been deleted.
    pub(super) pins_ended_by: Time,
    pub(super) user_pins: Vec<Pin>,
    pub(super) erased: HashSet<RunId>,
    pub(super) cold_segments: Vec<Segment>,
    pub(super) runs_without_secret: Vec<RunId>,
    /// By each cold segment's name.
    pub(super) cold_record_counts: BTreeMap<String, u64>,
}

impl Moment {
    pub(super) fn read(store: &Store, tenant: &Tenant, key: &PublicKey) -> Result<Self> {
        let mut last_heads = None;
        loop {
            let mut log = Log::open(store.ledger.files(tenant)?, key)?;
            let moment = store.storage.catalog.read(|tx| {
                let recorded_head = catalog::ledger::head(tx, tenant)?;
                // A fleet's log has no lock, so it may just have grown. A difference that stays is real.
                let heads = Some((log.head(), recorded_head));
                if log.head() != recorded_head && heads != last_heads {
                    last_heads = heads;
                    return Ok(None);
                }
                log.release_lock()?;
                Self::read_catalog(tx, tenant, log, recorded_head).map(Some)
            })?;
            if let Some(moment) = moment {
                return Ok(moment);
            }
        }
    }

    fn read_catalog(
        tx: &dyn Transaction,
        tenant: &Tenant,
        log: Log,
        recorded_head: Checkpoint,
    ) -> Result<Self> {
        let waiting = catalog::ledger::peek_outbox(tx, tenant, i32::MAX as usize)?;
        Ok(Self {
            log,
            recorded_head,
            waiting_entries: waiting.into_iter().map(|entry| entry.json).collect(),
            pins_ended_by: clock::last_trusted(tx)?.map_or(Time(i64::MIN), Time::latest_credible),
            user_pins: pins::made_by_users(tx, tenant)?,
            erased: erasures::list(tx, tenant)?.into_iter().collect(),
            cold_segments: segments::cold(tx, tenant)?,
            runs_without_secret: cold::runs_without_secret(tx, tenant)?,
            cold_record_counts: cold::records_by_segment(tx, tenant)?.into_iter().collect(),
        })
    }
}
