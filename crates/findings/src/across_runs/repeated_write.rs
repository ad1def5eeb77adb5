//! A write that had taken effect was made again in a later run of the conversation, and had not been
//! undone in between.

use foldhash::{HashMap, HashSet};
use untaken_model::{Action, Effect, Run, RunId, SpanId, Text, Time};

use crate::rules::can_have_signals;
use crate::tool_name::ToolName;
use crate::writes::{effective_writes, once_only_writes};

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
    pub mutation_hash: Option<i64>,
    /// When the call ran, if it certainly did so in this run. A run that is interrupted, and a
    /// transcript that repeats earlier turns, may show a call that another run shows too.
    pub executed_at: Option<Time>,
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
    if !can_have_signals(run) || effective_writes(run).next().is_none() {
        return writes;
    }

    let once_only: HashSet<i64> = once_only_writes(run).map(|write| write.position).collect();
    let span_ids: HashSet<SpanId> = run.spans.iter().map(|span| span.span_id).collect();
    for write in effective_writes(run) {
        let tool = ToolName::read(&write.name);
        // Nothing would tell such a call from its continuation in the run that resumes this one.
        let may_be_unfinished = overview.interrupted && write.call_id.is_none();
        let mut args_hash = None;
        if once_only.contains(&write.position) && !may_be_unfinished {
            args_hash = Some(hash(&[
                conversation,
                &write.name,
                write.args_digest.as_deref().unwrap_or_default(),
            ]));
        } else if !tool.removes && !tool.creates {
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
            mutation_hash: write
                .mutation_id
                .as_ref()
                .map(|id| hash(&[conversation, id])),
            executed_at: if has_run_here { write.started_at } else { None },
        });
    }
    writes
}

fn call_name(write: &Action) -> Text {
    write
        .call_id
        .clone()
        .unwrap_or_else(|| write.position.to_string().into())
}

/// Whether the rule fires on each of these writes, which have one topic and are in order.
pub fn find_repeats(writes: &[&ConversationWrite]) -> Vec<bool> {
    let mut earlier_by_call: HashMap<_, Vec<&ConversationWrite>> = HashMap::default();
    // The writes that stand, each with its run and whether it removed something.
    let mut standing: HashMap<i64, (RunId, bool)> = HashMap::default();
    let mut repeats = Vec::new();
    for &write in writes {
        let earlier = earlier_by_call
            .entry((&write.name, write.args_hash))
            .or_default();
        if earlier
            .iter()
            .any(|other| other.run_id != write.run_id && other.is_same_call(write))
        {
            repeats.push(false);
            continue;
        }
        earlier.push(write);

        let removes = ToolName::read(&write.name).removes;
        standing.retain(|_args_hash, (_run_id, has_removed)| *has_removed == removes);
        let first = write
            .args_hash
            .map(|hash| *standing.entry(hash).or_insert((write.run_id, removes)));
        repeats.push(first.is_some_and(|(run_id, _removes)| run_id != write.run_id));
    }
    repeats
}
