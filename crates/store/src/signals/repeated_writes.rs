//! Matches the writes of a conversation's runs with each other.

use std::collections::BTreeSet;

use foldhash::HashMap;
use untaken_findings::across_runs::repeated_write::{ConversationWrite, find_repeats};
use untaken_findings::{FindingRun, SignalKind, Subject};
use untaken_model::RunId;

use super::writer::SignalWriter;
use crate::catalog::conversation_writes;
use crate::error::Result;

/// Later writes of a topic are not compared, so that one endless conversation cannot slow settling.
const MAX_WRITES_OF_TOPIC: usize = 1000;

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
    for topic in changed {
        judge(writer, topic)?;
    }
    Ok(())
}

fn judge(writer: &mut SignalWriter<'_>, topic: i64) -> Result<()> {
    let stored =
        conversation_writes::first_of_topic(writer.tx, writer.tenant, topic, MAX_WRITES_OF_TOPIC)?;
    let writes: Vec<_> = stored.iter().map(|stored| &stored.write).collect();
    for (stored, is_repeat) in stored.iter().zip(find_repeats(&writes)) {
        if is_repeat != stored.is_repeat {
            conversation_writes::set_is_repeat(writer.tx, writer.tenant, &stored.write, is_repeat)?;
            update_signal(writer, &stored.write)?;
        }
    }
    Ok(())
}

/// A run has one signal for a tool, however many of its calls are repeats.
fn update_signal(writer: &mut SignalWriter<'_>, changed: &ConversationWrite) -> Result<()> {
    let workflow = changed.workflow.as_deref().unwrap_or_default();
    let subject = Subject {
        kind: SignalKind::RepeatedWrite,
        name: changed.name.clone(),
        detail: None,
    };
    writer.retract(workflow, &subject, changed.run_id)?;

    let first =
        conversation_writes::first_repeat(writer.tx, writer.tenant, changed.run_id, &changed.name)?;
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
