//! Deletes the objects that the catalog never took, or has let go of. A crash leaves some, and so does a failed write.

use std::collections::HashSet;

use untaken_model::{Period, Time};

use crate::catalog::{self, Connection};
use crate::error::{Error, Result};
use crate::{Fleet, Mode, Store, retire};

/// The setting that counts the sweeps which found something.
const SWEEPS: &str = "sweeps";
const LISTED_AT: &str = "listed_at";

fn sweeps(catalog: &Connection) -> Result<u64> {
    catalog::setting(catalog, SWEEPS).map(Option::unwrap_or_default)
}

fn count_sweep(catalog: &Connection) -> Result<()> {
    catalog::set(catalog, SWEEPS, &(sweeps(catalog)? + 1))
}

/// A node that was paused between writing a batch and naming it may have had the batch swept.
pub(crate) fn none_since(catalog: &Connection, before: u64) -> Result<()> {
    (sweeps(catalog)? == before)
        .then_some(())
        .ok_or_else(|| Error::Again("a sweep overtook this write".into()))
}

impl Store {
    /// For [`none_since`]. `None` where only this process sweeps.
    pub(crate) fn sweeps_by_others(&self) -> Result<Option<u64>> {
        self.fleet
            .as_ref()
            .map(|_| self.catalog.read(sweeps))
            .transpose()
    }

    /// The caller is alone, so no segment is half written.
    pub(crate) fn sweep(&self, mode: Mode, now: Time) -> Result<()> {
        self.fleet.as_ref().map_or_else(
            || self.sweep_folder(),
            |fleet| self.sweep_buckets(fleet, mode, now),
        )
    }

    pub(crate) fn sweep_folder(&self) -> Result<()> {
        let _no_batch_is_half_written = self.appends.writing.lock();
        let known = self
            .catalog
            .read(|it| catalog::object_paths(it, &self.objects))?;
        let strays = self
            .objects
            .others(&known.into_iter().collect(), |_| Time(i64::MAX))?;
        if !strays.is_empty() {
            // A commit that failed may be in the catalog's log all the same, and come back after a crash. The next
            // commit takes its place.
            self.catalog.write(count_sweep)?;
            self.retired.retire(strays.into_iter().collect());
        }
        Ok(())
    }

    /// Listing the buckets is slow and paid for, so a server does it once a day.
    fn sweep_buckets(&self, fleet: &Fleet, mode: Mode, now: Time) -> Result<()> {
        if !self.delete_retired(fleet.grace())? {
            return Ok(());
        }
        let last: Option<Time> = self.catalog.read(|it| catalog::setting(it, LISTED_AT))?;
        if mode != Mode::Now && last.is_some_and(|last| Period::days(1).after(last) > now) {
            return Ok(());
        }
        let known = |it: &Connection| {
            let retired = catalog::select(it, "SELECT path FROM retired", (), |row| {
                row.get::<String>(0).map(Into::into)
            })?;
            Ok(HashSet::from_iter(
                [retired, catalog::object_paths(it, &self.objects)?].concat(),
            ))
        };
        // Nothing leaves the cold tier before its time. A stray there is sealed under secrets that nobody has.
        let (graced, expired) = (
            Time(now.0 - fleet.grace().as_nanos() as i64),
            self.keeping().retention.cold.before(now),
        );
        let written_by = |folder: &str| {
            if folder == "cold" {
                graced.min(expired)
            } else {
                graced
            }
        };
        let strays = self
            .objects
            .others(&self.catalog.read(known)?, written_by)?;
        self.catalog.write(|it| {
            if !strays.is_empty() {
                // Other nodes have gone on naming batches.
                let known = known(it)?;
                retire::note(
                    it,
                    &Vec::from_iter(strays.into_iter().filter(|it| !known.contains(it))),
                )?;
                count_sweep(it)?;
            }
            catalog::set(it, LISTED_AT, &now)
        })
    }
}
