//! A record was written after an attempt to read it had failed, and no read had succeeded since.

use untaken_gate::action_status::has_success_status;
use untaken_model::{Action, Aspect, Effect, Run, Status};

use crate::calls::{HiddenContent, may_lack_steps};
use crate::records::StepsByRecord;
use crate::signal::{Signal, SignalKind};
use crate::tool_name::ToolName;
use crate::writes::{effective_writes, is_effective_write};

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    if !run.actions.iter().any(is_failed_read) || effective_writes(run).next().is_none() {
        return;
    }
    if may_lack_steps(run) || run.has_gap_hiding(Aspect::Order) {
        return;
    }
    let hidden = HiddenContent::of(run);
    let mut failed_reads: StepsByRecord<'_, &Action> = StepsByRecord::new();
    let mut observations = run.observations.iter().peekable();

    for action in &run.actions {
        while let Some(seen) = observations.next_if(|seen| seen.after_position < action.position) {
            failed_reads.remove(&seen.entities);
        }
        if is_failed_read(action) {
            failed_reads.insert(&action.entities, action);
        } else if is_effective_write(action) {
            // It is right to tell someone that the read failed, or to create what was not found.
            if ToolName::read(&action.name).only_tells_of(&action.entities) {
                continue;
            }
            if creates_record(action) {
                failed_reads.remove(&action.entities);
            } else if let Some(read) = failed_reads.find(&action.entities) {
                let kind = SignalKind::WriteAfterFailedRead;
                signals.push(Signal::on_action(kind, action, Some(&read.name)));
            }
        } else if has_success_status(action) {
            // A call whose content is hidden may have read any record.
            if action.args.is_none() || hidden.includes(action.span_id) {
                failed_reads = StepsByRecord::new();
            }
            failed_reads.remove(&action.entities);
        }
    }
}

fn is_failed_read(action: &Action) -> bool {
    action.effect == Effect::Read && action.status == Status::Failed && !action.entities.is_empty()
}

fn creates_record(write: &Action) -> bool {
    let name = ToolName::read(&write.name);
    write.effect == Effect::Reversible && (name.creates || name.stores)
}
