//! The connections that the programs of one sandbox have tried, across all of those programs.

use std::collections::BTreeSet;

#[derive(Default)]
#[cfg_attr(
    not(target_os = "linux"),
    expect(dead_code, reason = "only Linux shows connections")
)]
pub(crate) struct ConnectionLog {
    /// The `Peer::key` of each peer that was denied because no live step accounted for it.
    pub(crate) denied: BTreeSet<String>,
    /// Each peer that was let through for a live step, in the form that is shown to the user.
    pub(crate) reached: BTreeSet<String>,
}
