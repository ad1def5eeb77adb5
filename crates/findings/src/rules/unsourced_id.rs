//! A write named a record whose id nothing had given to the agent.
//!
//! Only assembly sees the prompts, so it does the search, and notes the argument on the action. A
//! write that waits for an approval counts too, since the run that resumes it cannot be judged.

use untaken_model::{Aspect, Run};

use crate::calls::may_lack_steps;
use crate::signal::{Signal, SignalKind};

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    // A stored run can gain gaps after it was assembled.
    let has_any = run
        .actions
        .iter()
        .any(|action| action.unsourced_argument.is_some());
    if !has_any || may_lack_steps(run) || run.has_gap_hiding(Aspect::Sources) {
        return;
    }
    for action in &run.actions {
        if let Some(argument) = &action.unsourced_argument
            && action.effect.is_write()
        {
            signals.push(Signal::on_attempt(
                SignalKind::UnsourcedId,
                action,
                Some(argument),
            ));
        }
    }
}
