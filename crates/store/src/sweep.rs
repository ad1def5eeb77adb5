//! Deletes the objects that the catalog never took, or has let go of. A crash leaves some, and so does a failed write.

use crate::error::Result;
use crate::{Store, catalog};

impl Store {
    /// The caller holds `settling`, or is the only one with the store, so no segment is half written.
    pub(crate) fn sweep(&self) -> Result<()> {
        let _no_batch_is_half_written = self.appends.writing.lock();
        let known = self.catalog.read(|it| catalog::object_paths(it, &self.objects))?;
        let strays = self.objects.others(&known.into_iter().collect())?;
        if !strays.is_empty() {
            // A commit that failed may be in the catalog's log all the same, and come back after a crash. The next
            // commit takes its place.
            let sweeps: Option<u64> = self.catalog.read(|it| catalog::setting(it, "sweeps"))?;
            self.catalog.write(|it| catalog::set(it, "sweeps", &(sweeps.unwrap_or(0) + 1)))?;
            self.retired.retire(strays);
        }
        Ok(())
    }
}
