//! Updates a run's `mentions` table, which holds its search hashes: the keyed hashes of the values
//! that the run can be searched by.

use untaken_model::{Mentions, Run};

/// Adds hashes to those that the run has. The run ends up with one row of sorted, distinct hashes,
/// or with no row if there are no hashes.
pub(crate) fn add_to_run(run: &mut Run, mut hashes: Vec<i64>) {
    for mentions in run.mentions.drain(..) {
        hashes.extend(mentions.hashes);
    }
    hashes.sort_unstable();
    hashes.dedup();
    if !hashes.is_empty() {
        run.mentions.push(Mentions { hashes });
    }
}
