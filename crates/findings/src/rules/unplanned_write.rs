//! The run declared a plan, and made a call that may write and is not in it.

use untaken_gate::action_status::{has_run, is_unplanned, may_write};
use untaken_model::{Action, Aspect, Run};
use untaken_vocabulary::attribute;

use crate::calls::may_lack_steps;
use crate::signal::{Signal, SignalKind};

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    if !run.actions.iter().any(is_unplanned_write) || may_lack_steps(run) || is_plan_cut(run) {
        return;
    }
    // No tool can match a plan that is written in sentences.
    let plan = &run.overview.plan;
    if !plan.is_empty() && plan.iter().all(|step| step.contains(' ')) {
        return;
    }
    for action in run
        .actions
        .iter()
        .filter(|action| is_unplanned_write(action))
    {
        signals.push(Signal::on_attempt(SignalKind::UnplannedWrite, action, None));
    }
}

fn is_unplanned_write(action: &Action) -> bool {
    is_unplanned(action) && may_write(action) && has_run(action)
}

fn is_plan_cut(run: &Run) -> bool {
    run.gaps.iter().any(|gap| {
        gap.kind.hides().contains(&Aspect::Content)
            && gap.detail.as_deref() == Some(attribute::PLAN)
    })
}
