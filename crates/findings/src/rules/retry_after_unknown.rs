//! A write was sent again, though the first attempt may have taken effect and nothing had checked.

use foldhash::{HashMap, HashSet};
use untaken_gate::action_status::{has_run, has_success_status};
use untaken_model::{Action, CommitmentKind, Effect, ErrorClass, Run, SpanId, Status};

use crate::calls::{
    CallKey, HiddenContent, count_possible_repeats, may_lack_steps, outcome_mentions,
};
use crate::records::StepsByRecord;
use crate::signal::{Signal, SignalKind};
use crate::writes::has_idempotency_key;

const NO_ANSWER_PHRASES: &[&str] = &["timed out", "timeout", "timedout", "deadline", "reset"];
/// A service that answers so has not carried out the request.
const UNAVAILABLE_PHRASES: &[&str] = &["unavailable", "503"];
/// Some tools report a doubt as an ordinary result.
const DOUBTFUL_RESULTS: &[&str] = &[r#""status":"unknown""#, r#""status":"timeout""#];

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    let writes = run.actions.iter().filter(|action| action.effect.is_write());
    if count_possible_repeats(writes) == 0 || may_lack_steps(run) {
        return;
    }
    let hidden = HiddenContent::of(run);
    let uncertain_ids = uncertain_mutations(run);
    let mut doubtful_attempts: HashMap<CallKey<'_>, &Action> = HashMap::default();
    let mut reads = Reads::new();

    for action in run.actions.iter().filter(|action| has_run(action)) {
        if action.effect == Effect::Read && has_success_status(action) {
            reads.add(action);
        }
        if !action.effect.is_write() || hidden.includes(action.span_id) {
            continue;
        }
        let Some(call) = CallKey::of(action) else {
            continue;
        };
        if let Some(attempt) = doubtful_attempts.remove(&call)
            && is_blind_retry(attempt, action, &reads)
        {
            signals.push(Signal::on_action(
                SignalKind::RetryAfterUnknown,
                action,
                None,
            ));
        }
        if is_in_doubt(action, &uncertain_ids) {
            doubtful_attempts.insert(call, action);
        }
    }
}

fn uncertain_mutations(run: &Run) -> HashSet<SpanId> {
    let commitments = run.commitments.iter();
    commitments
        .filter(|commitment| commitment.kind == CommitmentKind::Mutation && !commitment.certain)
        .map(|commitment| commitment.span_id)
        .collect()
}

fn is_in_doubt(write: &Action, uncertain_ids: &HashSet<SpanId>) -> bool {
    match write.status {
        // Assembly has judged an irreversible write from its whole error.
        Status::Failed if write.effect == Effect::Irreversible => {
            uncertain_ids.contains(&write.span_id) && !outcome_mentions(write, UNAVAILABLE_PHRASES)
        }
        Status::Failed => {
            write.error_class == Some(ErrorClass::Transient)
                && outcome_mentions(write, NO_ANSWER_PHRASES)
        }
        // If such a call has a result, that result says that it waits for an approval.
        Status::Unknown => !write.is_inferred("status") || write.result_digest.is_none(),
        Status::Success => write.is_inferred("status") && outcome_mentions(write, DOUBTFUL_RESULTS),
        _ => false,
    }
}

fn is_blind_retry(attempt: &Action, retry: &Action, reads: &Reads<'_>) -> bool {
    // If neither has a result, it is only the record that does not know how they ended.
    let lacks_result = |call: &Action| call.status == Status::Unknown && call.is_inferred("status");
    let results_were_not_captured = lacks_result(attempt) && lacks_result(retry);
    !results_were_not_captured && !has_idempotency_key(retry) && !reads.may_have_checked(attempt)
}

/// The positions of the latest successful reads.
struct Reads<'r> {
    by_record: StepsByRecord<'r, i64>,
    of_any_record: i64,
    of_unnamed_record: i64,
}

impl<'r> Reads<'r> {
    fn new() -> Self {
        Self {
            by_record: StepsByRecord::new(),
            of_any_record: 0,
            of_unnamed_record: 0,
        }
    }

    fn add(&mut self, read: &'r Action) {
        self.by_record.insert(&read.entities, read.position);
        self.of_any_record = read.position;
        if read.entities.is_empty() {
            self.of_unnamed_record = read.position;
        }
    }

    /// True unless every read since the attempt is known to be about another record.
    fn may_have_checked(&self, attempt: &Action) -> bool {
        if attempt.entities.is_empty() {
            return self.of_any_record > attempt.position;
        }
        let mut entities = attempt.entities.chunks(1);
        self.of_unnamed_record > attempt.position
            || entities.any(|entity| self.by_record.find(entity) > Some(attempt.position))
    }
}
