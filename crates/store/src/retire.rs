//! Deletes an object only when no reader can still be using it. One process knows its readers. A fleet gives them a time
//! of grace, and a read that takes longer fails.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use crate::Store;
use crate::catalog::postgres::Work;
use crate::catalog::{Connection, execute, select};
use crate::error::Result;

/// While it lives, every object that the catalog named when it was taken stays on disk.
pub(crate) struct Pin {
    _era: Arc<()>,
}

#[derive(Default)]
pub(crate) struct Retired(Mutex<State>);

#[derive(Default)]
struct State {
    era: Arc<()>,
    /// Objects that the catalog has let go of, each with the era that this ended.
    waiting: VecDeque<(Weak<()>, Vec<PathBuf>)>,
}

impl Retired {
    /// Take it before reading the catalog.
    pub(crate) fn pin(&self) -> Pin {
        Pin {
            _era: self.0.lock().era.clone(),
        }
    }

    /// Call it after the catalog has let go of `paths`.
    pub(crate) fn retire(&self, paths: Vec<PathBuf>) {
        let mut state = self.0.lock();
        let ended = Arc::downgrade(&std::mem::take(&mut state.era));
        state.waiting.push_back((ended, paths));
        drop(state);
        self.collect();
    }

    /// A reader from one era may use what was retired in any later one, so eras are freed in order.
    pub(crate) fn collect(&self) {
        let free = || {
            self.0
                .lock()
                .waiting
                .pop_front_if(|(era, _)| era.strong_count() == 0)
        };
        std::iter::from_fn(free)
            .flat_map(|(_, paths)| paths)
            .for_each(|path| crate::objects::files::delete(&path));
    }
}

/// In a fleet's catalog.
pub(crate) fn note(catalog: &Connection, paths: &[PathBuf]) -> Result<()> {
    let sql = "INSERT INTO retired (path) VALUES (?) ON CONFLICT DO NOTHING";
    paths
        .iter()
        .try_for_each(|path| execute(catalog, sql, [&*path.to_string_lossy()]))
}

impl Store {
    /// Call it after the catalog has let go of `paths`.
    pub(crate) fn retire(&self, paths: Vec<PathBuf>) {
        if self.fleet.is_none() {
            self.retired.retire(paths);
        } else if !paths.is_empty()
            && let Err(error) = self.catalog.write(|it| note(it, &paths))
        {
            tracing::warn!("some objects stay until they are swept, because {error}");
        }
    }

    /// Deletes from a fleet's buckets what was retired this long ago. False if a backup is still copying it.
    pub(crate) fn delete_retired(&self, age: Duration) -> Result<bool> {
        let Some((buckets, postgres)) = self.objects.buckets().zip(self.catalog.postgres()) else {
            return Ok(true);
        };
        if postgres.is_claimed(Work::Backup)? {
            return Ok(false);
        }
        let sql =
            "SELECT path FROM retired WHERE since <= now() - make_interval(secs => ?) LIMIT 1000";
        loop {
            let due: Vec<String> = self
                .catalog
                .read(|it| select(it, sql, [age.as_secs_f64()], |row| row.get(0)))?;
            if due.is_empty() {
                return Ok(true);
            }
            // After a tier has been moved to another bucket, what it left behind is no longer this store's.
            buckets.delete(&Vec::from_iter(
                due.iter()
                    .map(PathBuf::from)
                    .filter(|it| self.objects.key(it).is_ok()),
            ))?;
            self.catalog.write(|it| {
                due.iter()
                    .try_for_each(|path| execute(it, "DELETE FROM retired WHERE path = ?", [path]))
            })?;
        }
    }
}
