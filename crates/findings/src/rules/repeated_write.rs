//! The same write took effect twice.

use foldhash::HashSet;
use untaken_model::Run;

use crate::signal::{Signal, SignalKind};
use crate::writes::once_only_writes;

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    let mut made = HashSet::default();
    for write in once_only_writes(run) {
        let is_new = made.insert((&write.name, &write.args_digest));
        if !is_new {
            signals.push(Signal::on_action(SignalKind::RepeatedWrite, write, None));
        }
    }
}
