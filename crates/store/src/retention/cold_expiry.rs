//! Expires cold records.
//!
//! A cold file is never rewritten. When a record expires, the catalog forgets it, along with the
//! secret that decrypts its personal part. A segment's files are deleted when its last record expires.

use untaken_model::{Period, Tenant, Time};

use crate::catalog::cold;
use crate::catalog::segments::{self, Segment};
use crate::error::Result;
use crate::ledger_entry::{Event, Outbox};
use crate::objects::SegmentId;
use crate::storage::Storage;

pub(super) struct ColdExpiry<'a> {
    pub(super) storage: &'a Storage,
    pub(super) tenant: &'a Tenant,
    pub(super) period: Period,
    pub(super) now: Time,
}

/// What expires in one segment.
pub(super) struct ColdExpiryPlan {
    pub(super) expired_records: u64,
    pub(super) bytes_freed: u64,
    deletes_segment: bool,
}

impl ColdExpiry<'_> {
    /// The segments that hold a record which is old enough to expire.
    pub(super) fn segments_to_check(&self) -> Result<Vec<Segment>> {
        self.storage
            .catalog
            .read(|tx| segments::cold_with_arrivals_by(tx, self.tenant, self.cutoff()))
    }

    pub(super) fn plan(&self, segment: &SegmentId) -> Result<ColdExpiryPlan> {
        self.storage.catalog.read(|tx| {
            let count = cold::count_expired(tx, segment, self.cutoff(), self.now)?;
            let deletes_segment = count.expired == count.total;
            let mut bytes_freed = 0;
            if deletes_segment {
                bytes_freed = segments::files(tx, segment)?
                    .iter()
                    .map(|file| file.size)
                    .sum();
            }
            Ok(ColdExpiryPlan {
                expired_records: count.expired,
                bytes_freed,
                deletes_segment,
            })
        })
    }

    pub(super) fn carry_out(&self, segment: &SegmentId, plan: &ColdExpiryPlan) -> Result<()> {
        if plan.expired_records == 0 {
            return Ok(());
        }
        let mut outbox = Outbox::new(self.now);
        outbox.add(Event::ColdExpired {
            file: segment.name.clone(),
            records: plan.expired_records,
            retention: self.period.to_string(),
        });
        self.storage.catalog.write(|tx| {
            cold::delete_expired(tx, self.tenant, segment, self.cutoff(), self.now)?;
            if plan.deletes_segment {
                segments::delete(tx, segment)?;
            }
            outbox.post(tx, self.tenant)
        })?;
        if plan.deletes_segment {
            self.storage
                .collector
                .retire(vec![self.storage.objects.tables_path(segment)]);
        }
        Ok(())
    }

    /// A record that had arrived by this time has expired, unless its run is pinned.
    fn cutoff(&self) -> Time {
        self.period.before(self.now)
    }
}
