//! Says which writes may or may not have taken effect, and which reads could have settled that.

use foldhash::HashSet;
use untaken_model::{Action, CommitmentKind, Effect, ErrorClass, Run, SpanId, Status};

use crate::calls::outcome_mentions;
use crate::records::StepsByRecord;

const NO_ANSWER_PHRASES: &[&str] = &["timed out", "timeout", "timedout", "deadline", "reset"];
/// A service that answers so has not carried out the request.
const UNAVAILABLE_PHRASES: &[&str] = &["unavailable", "503"];
/// Some tools report a doubt as an ordinary result.
const DOUBTFUL_RESULTS: &[&str] = &[r#""status":"unknown""#, r#""status":"timeout""#];

pub(crate) fn uncertain_mutations(run: &Run) -> HashSet<SpanId> {
    let commitments = run.commitments.iter();
    commitments
        .filter(|commitment| commitment.kind == CommitmentKind::Mutation && !commitment.certain)
        .map(|commitment| commitment.span_id)
        .collect()
}

pub(crate) fn is_in_doubt(write: &Action, uncertain_ids: &HashSet<SpanId>) -> bool {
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

/// True if it may be only the record that does not know how the call ended.
pub(crate) fn lacks_result(call: &Action) -> bool {
    call.status == Status::Unknown && call.is_inferred("status")
}

/// The positions of the latest successful reads.
pub(crate) struct Reads<'r> {
    by_record: StepsByRecord<'r, i64>,
    of_any_record: i64,
    of_unnamed_record: i64,
}

impl<'r> Reads<'r> {
    pub(crate) fn new() -> Self {
        Self {
            by_record: StepsByRecord::new(),
            of_any_record: 0,
            of_unnamed_record: 0,
        }
    }

    pub(crate) fn add(&mut self, read: &'r Action) {
        self.by_record.insert(&read.entities, read.position);
        self.of_any_record = read.position;
        if read.entities.is_empty() {
            self.of_unnamed_record = read.position;
        }
    }

    /// True unless every read since the attempt is known to be about another record.
    pub(crate) fn may_have_checked(&self, attempt: &Action) -> bool {
        self.may_have_checked_since(attempt, attempt.position)
    }

    /// The same, for the reads after a position.
    pub(crate) fn may_have_checked_since(&self, attempt: &Action, position: i64) -> bool {
        if attempt.entities.is_empty() {
            return self.of_any_record > position;
        }
        let mut entities = attempt.entities.chunks(1);
        self.of_unnamed_record > position
            || entities.any(|entity| self.by_record.find(entity) > Some(position))
    }
}
