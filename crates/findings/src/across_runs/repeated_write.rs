//! A write that had taken effect was made again in a later run of the conversation, and had not been
//! undone in between. Or one whose outcome was unknown was sent again in a later run, with no read in
//! either run that could have settled it.

use foldhash::{HashMap, HashSet};
use untaken_gate::action_status::{has_run, has_success_status};
use untaken_model::{Action, Effect, Run, RunId, SpanId, Text, Time};

use crate::calls::{arguments_digest, may_lack_steps};
use crate::doubts::{Reads, is_in_doubt, lacks_result, uncertain_mutations};
use crate::rules::can_have_signals;
use crate::tool_name::ToolName;
use crate::writes::{idempotency_key, once_only_writes};

/// A write that a later run could repeat, or that could undo one. Whatever could point to a person is
/// a keyed hash.
#[derive(Clone, Debug, PartialEq)]
pub struct ConversationWrite {
    /// Of the conversation and the kind of record, which `book_room` and `cancel_room` share.
    pub topic_hash: i64,
    pub began_at: Time,
    pub run_id: RunId,
    pub position: i64,
    pub workflow: Option<Text>,
    pub name: Text,
    pub span_id: SpanId,
    pub effect: Effect,
    /// Of the tool and its arguments. `None` for a write that may rightly be made twice.
    pub args_hash: Option<i64>,
    /// Of the id that the model gave the call, or else of its position.
    pub call_hash: i64,
    /// Of its idempotency key, or else of the id that the changed system gave it.
    pub mutation_hash: Option<i64>,
    /// When the call ran, if it certainly did so in this run. A run that is interrupted, and a
    /// transcript that repeats earlier turns, may show a call that another run shows too.
    pub executed_at: Option<Time>,
    pub took_effect: bool,
    /// Its outcome is unknown, and its run certainly read nothing afterwards that could tell.
    pub leaves_doubt: bool,
    /// Its run certainly read nothing beforehand that could tell of an earlier attempt.
    pub is_unchecked: bool,
}

/// Which rules fire on a write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WriteVerdict {
    pub is_repeat: bool,
    pub is_blind_retry: bool,
}

/// A write that took effect, or may have.
struct Attempt<'r> {
    write: &'r Action,
    leaves_doubt: bool,
    is_unchecked: bool,
}

impl ConversationWrite {
    fn is_same_call(&self, other: &Self) -> bool {
        if self.mutation_hash.is_some() && self.mutation_hash == other.mutation_hash {
            return true;
        }
        match (self.executed_at, other.executed_at) {
            // Some providers number their calls afresh in each turn, so the ids say nothing here.
            (Some(time), Some(other_time)) => time == other_time,
            _ => self.call_hash == other.call_hash,
        }
    }
}

/// `hash` is keyed, and tells its parts apart. A run outside any conversation has none.
pub fn conversation_writes(
    run: &Run,
    began_at: Time,
    hash: impl Fn(&[&str]) -> i64,
) -> Vec<ConversationWrite> {
    let overview = &run.overview;
    let mut writes = Vec::new();
    let Some(conversation) = overview.session.as_ref().or(overview.thread.as_ref()) else {
        return writes;
    };
    if !can_have_signals(run) || !run.actions.iter().any(|action| action.effect.is_write()) {
        return writes;
    }

    let once_only: HashSet<i64> = once_only_writes(run).map(|write| write.position).collect();
    let span_ids: HashSet<SpanId> = run.spans.iter().map(|span| span.span_id).collect();
    for attempt in attempts(run) {
        let write = attempt.write;
        let took_effect = has_success_status(write);
        let tool = ToolName::read(&write.name);
        // Nothing would tell such a call from its continuation in the run that resumes this one.
        let may_be_unfinished = overview.interrupted && write.call_id.is_none();
        let mut args_hash = None;
        if let Some(digest) = arguments_digest(write)
            && once_only.contains(&write.position)
            && !may_be_unfinished
        {
            args_hash = Some(hash(&[conversation, &write.name, digest]));
        } else if !took_effect || (!tool.removes && !tool.creates) {
            continue;
        }

        let has_run_here = span_ids.contains(&write.span_id) && !overview.interrupted;
        writes.push(ConversationWrite {
            topic_hash: hash(&[conversation, &tool.noun]),
            began_at,
            run_id: run.run_id,
            position: write.position,
            workflow: overview.workflow.clone(),
            name: write.name.clone(),
            span_id: write.span_id,
            effect: write.effect,
            args_hash,
            call_hash: hash(&[conversation, &call_name(write)]),
            mutation_hash: idempotency_key(write)
                .or(write.mutation_id.as_ref())
                .map(|id| hash(&[conversation, id])),
            executed_at: if has_run_here { write.started_at } else { None },
            took_effect,
            leaves_doubt: attempt.leaves_doubt,
            is_unchecked: attempt.is_unchecked,
        });
    }
    writes
}

fn attempts(run: &Run) -> Vec<Attempt<'_>> {
    let has_every_step = !may_lack_steps(run);
    let uncertain_ids = uncertain_mutations(run);
    let mut reads = Reads::new();
    let mut attempts = Vec::new();
    for action in run.actions.iter().filter(|action| has_run(action)) {
        if action.effect == Effect::Read && has_success_status(action) {
            reads.add(action);
        }
        if !action.effect.is_write() {
            continue;
        }
        // A call with no result may be one that the next run resumes.
        let is_doubtful = is_in_doubt(action, &uncertain_ids) && !lacks_result(action);
        if is_doubtful || has_success_status(action) {
            attempts.push(Attempt {
                write: action,
                leaves_doubt: is_doubtful && has_every_step,
                is_unchecked: has_every_step && !reads.may_have_checked_since(action, 0),
            });
        }
    }
    for attempt in &mut attempts {
        attempt.leaves_doubt = attempt.leaves_doubt && !reads.may_have_checked(attempt.write);
    }
    attempts
}

fn call_name(write: &Action) -> Text {
    write
        .call_id
        .clone()
        .unwrap_or_else(|| write.position.to_string().into())
}

/// Judges each of these writes, which have one topic and are in order.
pub fn find_repeats(writes: &[&ConversationWrite]) -> Vec<WriteVerdict> {
    let mut earlier_by_call: HashMap<_, Vec<&ConversationWrite>> = HashMap::default();
    // The writes that stand, each with its run and whether it removed something.
    let mut standing: HashMap<i64, (RunId, bool)> = HashMap::default();
    // The same for the writes in doubt.
    let mut doubtful: HashMap<i64, (RunId, bool)> = HashMap::default();
    let mut verdicts = Vec::new();
    for &write in writes {
        let removes = ToolName::read(&write.name).removes;
        let earlier = earlier_by_call
            .entry((&write.name, write.args_hash))
            .or_default();
        if earlier
            .iter()
            .any(|other| other.run_id != write.run_id && other.is_same_call(write))
        {
            // An attempt that is sent again under its key settles the doubt.
            if let Some(hash) = write.args_hash
                && write.took_effect
                && !write.leaves_doubt
                && doubtful.remove(&hash).is_some()
            {
                standing.entry(hash).or_insert((write.run_id, removes));
            }
            verdicts.push(WriteVerdict::default());
            continue;
        }
        earlier.push(write);

        if write.took_effect {
            standing.retain(|_args_hash, (_run_id, has_removed)| *has_removed == removes);
            doubtful.retain(|_args_hash, (_run_id, has_removed)| *has_removed == removes);
        }
        let mut verdict = WriteVerdict::default();
        if let Some(hash) = write.args_hash {
            let is_of_other_run = |(run_id, _removes): (RunId, bool)| run_id != write.run_id;
            let attempt = doubtful.remove(&hash);
            verdict.is_blind_retry = write.is_unchecked && attempt.is_some_and(is_of_other_run);
            if write.took_effect {
                let first = standing.entry(hash).or_insert((write.run_id, removes));
                verdict.is_repeat = is_of_other_run(*first);
            }
            if write.leaves_doubt {
                doubtful.insert(hash, (write.run_id, removes));
            }
        }
        verdicts.push(verdict);
    }
    verdicts
}
