//! Garbage collection: deletes the objects that the catalog does not list.
//!
//! There are two kinds. A *retired* object was listed until some transaction replaced it, and reads
//! that began earlier may still need it. An *orphan* was left by a crash or by a failed write, and
//! is found by a *sweep*, which compares a listing of the objects with the catalog.

mod fleet;
mod local;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::MutexGuard;
use untaken_model::{Period, Time};

pub(super) use self::fleet::FleetCollector;
pub(super) use self::local::LocalCollector;
use super::maintenance_lock::MaintenanceLock;
use crate::catalog::{Transaction, settings};
use crate::error::{Conflict, Result};
use crate::objects::{OBJECT_FOLDERS, Objects};
use crate::random::has_object_name;

pub(crate) trait Collector: Send + Sync {
    /// Call this before reading the catalog, and keep the guard until the objects have been read.
    fn begin_read(&self) -> ReadGuard;

    /// Call this before writing a batch object, and keep the fence until the catalog lists it.
    fn begin_batch(&self) -> Result<BatchFence<'_>>;

    /// Call this after the catalog has stopped listing these objects. They are deleted once no read
    /// can need them. If that fails, a later sweep finds them.
    fn retire(&self, paths: Vec<PathBuf>);

    /// Deletes the retired objects whose last reader has finished, if that can be known cheaply.
    fn collect(&self);

    /// For an erasure: deletes retired objects without waiting out any grace period. Returns false
    /// if a backup prevents that, or a long read in an embedded store.
    fn delete_retired_now(&self) -> Result<bool>;

    /// A half-written segment would look like an orphan. The lock ensures that there is none, apart
    /// from those of a fleet's shards, which hold a [`BatchFence`].
    fn sweep(&self, lock: &MaintenanceLock<'_>, options: SweepOptions) -> Result<()>;

    /// Called when a writer opens the store.
    fn clean_up_after_crash(&self) -> Result<()>;
}

/// What a fleet's sweep needs to know. An embedded store always sweeps everything.
#[derive(Clone, Copy)]
pub(crate) struct SweepOptions {
    pub(crate) now: Time,
    /// A user asked for this sweep, so it lists the buckets even if that was done recently.
    pub(crate) is_requested: bool,
    pub(crate) cold_period: Period,
}

/// In an embedded store, every object that the catalog listed when this was taken stays until it is
/// dropped. A fleet cannot track its readers, so there they have the grace period instead, and a
/// read that takes longer fails.
pub(crate) struct ReadGuard {
    _epoch: Option<Arc<()>>,
}

/// Between being written and being listed, a batch looks like an orphan. This keeps a batch that a
/// sweep has taken from ever being listed.
pub(crate) enum BatchFence<'a> {
    /// Only this process sweeps, and it cannot while this is held.
    BlocksSweeps { _guard: MutexGuard<'a, ()> },
    /// Other nodes may sweep. This is how many sweeps there had been before the batch was written.
    SweepCount(u64),
}

impl BatchFence<'_> {
    /// Call this in the transaction that lists the batch.
    pub(crate) fn check(&self, tx: &dyn Transaction) -> Result<()> {
        if let Self::SweepCount(before) = self
            && sweep_count(tx)? != *before
        {
            return Err(Conflict::Swept.into());
        }
        Ok(())
    }
}

fn sweep_count(tx: &dyn Transaction) -> Result<u64> {
    Ok(settings::get(tx, settings::SWEEP_COUNT)?.unwrap_or_default())
}

fn count_sweep(tx: &dyn Transaction) -> Result<()> {
    settings::set(tx, settings::SWEEP_COUNT, &(sweep_count(tx)? + 1))
}

/// The objects that are not in `known`. `age_limit` is given each folder's name, and may return a
/// time before which an object there must have been written.
fn find_orphans(
    objects: &Objects,
    known: &HashSet<PathBuf>,
    age_limit: impl Fn(&str) -> Option<Time>,
) -> Result<Vec<PathBuf>> {
    let mut orphans = Vec::new();
    for name in OBJECT_FOLDERS {
        for path in objects
            .backend
            .list(&objects.folder(name), age_limit(name))?
        {
            // Anything with another kind of name was not written by the store.
            if has_object_name(&path) && !known.contains(&path) {
                orphans.push(path);
            }
        }
    }
    Ok(orphans)
}
