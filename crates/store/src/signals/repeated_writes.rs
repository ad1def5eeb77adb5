//! Matches the writes of a conversation's runs with each other.

use std::collections::BTreeSet;

use foldhash::HashMap;
use untaken_findings::across_runs::repeated_write::{
    ConversationWrite, WriteVerdict, find_repeats,
};
use untaken_findings::{FindingRun, SignalKind, Subject};
use untaken_model::RunId;

use super::writer::SignalWriter;
use crate::catalog::conversation_writes::{self, StoredWrite};
use crate::error::Result;

/// Later writes of a topic are not compared, so that one endless conversation cannot slow settling.
const MAX_WRITES_OF_TOPIC: usize = 1000;
const TOPICS_PER_READ: usize = 64;

/// Removes the writes of some runs and adds others, and judges each topic that this changes.
pub(super) fn update(
    writer: &mut SignalWriter<'_>,
    removed: &[RunId],
    added: &[ConversationWrite],
) -> Result<()> {
    let SignalWriter { tx, tenant, .. } = *writer;
    let mut changed = BTreeSet::from_iter(conversation_writes::take_of_runs(tx, tenant, removed)?);

    // A topic that is new needs judging only if two of its runs make the same write.
    let mut first_runs = HashMap::default();
    let mut topics = Vec::new();
    for write in added {
        if let Some(args_hash) = write.args_hash
            && *first_runs.entry(args_hash).or_insert(write.run_id) != write.run_id
        {
            changed.insert(write.topic_hash);
        }
        topics.push(write.topic_hash);
    }
    topics.sort_unstable();
    topics.dedup();
    changed.extend(conversation_writes::known_topics(tx, tenant, &topics)?);

    conversation_writes::insert(tx, tenant, added)?;
    for topics in Vec::from_iter(changed).chunks(TOPICS_PER_READ) {
        let stored = conversation_writes::first_of_topics(tx, tenant, topics, MAX_WRITES_OF_TOPIC)?;
        for of_topic in stored.chunk_by(|one, next| one.write.topic_hash == next.write.topic_hash) {
            judge(writer, of_topic)?;
        }
    }
    Ok(())
}

/// `stored` are the writes of one topic, in order.
fn judge(writer: &mut SignalWriter<'_>, stored: &[StoredWrite]) -> Result<()> {
    let writes: Vec<_> = stored.iter().map(|stored| &stored.write).collect();
    for (stored, verdict) in stored.iter().zip(find_repeats(&writes)) {
        if verdict == stored.verdict {
            continue;
        }
        conversation_writes::set_verdict(writer.tx, writer.tenant, &stored.write, verdict)?;
        if verdict.is_repeat != stored.verdict.is_repeat {
            update_signal(
                writer,
                &stored.write,
                SignalKind::RepeatedWrite,
                |verdict| verdict.is_repeat,
            )?;
        }
        if verdict.is_blind_retry != stored.verdict.is_blind_retry {
            update_signal(
                writer,
                &stored.write,
                SignalKind::RetryAfterUnknown,
                |verdict| verdict.is_blind_retry,
            )?;
        }
    }
    Ok(())
}

/// A run has one signal of a kind for a tool, however many of its calls the rule fires on.
fn update_signal(
    writer: &mut SignalWriter<'_>,
    changed: &ConversationWrite,
    kind: SignalKind,
    fires: impl Fn(WriteVerdict) -> bool,
) -> Result<()> {
    let workflow = changed.workflow.as_deref().unwrap_or_default();
    let subject = Subject::of_tool(kind, &changed.name, None);
    writer.retract(workflow, &subject, changed.run_id)?;

    let flagged =
        conversation_writes::flagged(writer.tx, writer.tenant, changed.run_id, &changed.name)?;
    let first = flagged.into_iter().find(|stored| fires(stored.verdict));
    let Some(write) = first.map(|stored| stored.write) else {
        return Ok(());
    };
    let run = FindingRun {
        run_id: write.run_id,
        began_at: write.began_at,
        span_id: Some(write.span_id),
    };
    writer.add_derived(workflow, &subject, run, write.effect)
}
