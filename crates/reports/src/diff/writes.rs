//! Compares the writes that took effect in two runs, regardless of their order.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use untaken_model::{
    Action, ActionKind, ApprovalStatus, Effect, Index, Run, RunId, SpanId, Status, Text,
};

use super::{conclude_same, describe_incomplete_runs, lacks_arguments};

/// The writes of two runs, grouped by which of the runs made them.
#[derive(Debug, Serialize, schemars::JsonSchema)]
#[schemars(rename = "Writes")]
pub struct WriteDiff {
    /// Null if no difference was seen, but the records are too incomplete to rule one out.
    pub same: Option<bool>,
    pub only_a: Vec<WriteCall>,
    pub only_b: Vec<WriteCall>,
    pub both: Vec<WriteCall>,
    /// What could not be compared.
    pub unknown: Vec<String>,
    /// The tools that were left out, because it is not known whether they write.
    pub unknown_effects: Vec<Text>,
}

/// A write that took effect, or may have.
#[derive(Debug, Serialize, schemars::JsonSchema)]
#[schemars(rename = "Write")]
pub struct WriteCall {
    pub name: Text,
    pub args: Option<Text>,
    /// False if it is unknown whether the write took effect: it timed out, or no result was seen.
    pub certain: bool,
    pub run_id: RunId,
    pub span_id: SpanId,
    pub position: i64,
}

/// A write, with the action that it was taken from.
struct WriteAction<'r> {
    action: &'r Action,
    call: WriteCall,
}

/// Two writes are considered the same if they have the same key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct WriteKey<'r> {
    tool: &'r Text,
    args_digest: Option<&'r Text>,
    certain: bool,
}

/// The writes of each run that have one key.
#[derive(Default)]
struct MatchingWrites {
    a: Vec<WriteCall>,
    b: Vec<WriteCall>,
}

impl WriteDiff {
    /// Compares two sides, each of which is a single run or the turns of a conversation.
    pub fn new([runs_a, runs_b]: [&[Run]; 2]) -> Self {
        let writes_a = find_writes(runs_a);
        let writes_b = find_writes(runs_b);
        let tools_without_arguments: BTreeSet<&Text> = writes_a
            .iter()
            .chain(&writes_b)
            .filter(|write| lacks_arguments(write.action))
            .map(|write| &write.action.name)
            .collect();

        let mut writes_by_key: BTreeMap<WriteKey<'_>, MatchingWrites> = BTreeMap::new();
        for write in writes_a {
            let key = write.key(&tools_without_arguments);
            writes_by_key.entry(key).or_default().a.push(write.call);
        }
        for write in writes_b {
            let key = write.key(&tools_without_arguments);
            writes_by_key.entry(key).or_default().b.push(write.call);
        }

        let mut only_a = Vec::new();
        let mut only_b = Vec::new();
        let mut both = Vec::new();
        for MatchingWrites { mut a, mut b } in writes_by_key.into_values() {
            let shared = a.len().min(b.len());
            only_a.extend(a.drain(shared..));
            only_b.extend(b.drain(shared..));
            both.extend(a);
        }
        for writes in [&mut only_a, &mut only_b, &mut both] {
            writes.sort_by_key(|write| write.position);
        }

        let mut unknown = describe_incomplete_runs(runs_a, runs_b);
        for tool in tools_without_arguments {
            unknown.push(format!("the arguments of {tool} were not recorded"));
        }
        let unknown_calls_a = calls_of_unknown_effect(runs_a);
        let unknown_calls_b = calls_of_unknown_effect(runs_b);
        if unknown_calls_a != unknown_calls_b {
            unknown.push("their calls of tools of unknown effect differ".into());
        }
        let unknown_effects: BTreeSet<&Text> = unknown_calls_a
            .iter()
            .chain(&unknown_calls_b)
            .map(|call| call.tool)
            .collect();

        let has_difference = !only_a.is_empty() || !only_b.is_empty();
        Self {
            same: conclude_same(has_difference, &unknown),
            only_a,
            only_b,
            both,
            unknown,
            unknown_effects: unknown_effects.into_iter().cloned().collect(),
        }
    }
}

impl<'r> WriteAction<'r> {
    /// If any write by a tool lacks its arguments, that tool's writes can only be counted. So their
    /// keys leave out the arguments.
    fn key(&self, tools_without_arguments: &BTreeSet<&Text>) -> WriteKey<'r> {
        let tool = &self.action.name;
        let args_digest = if tools_without_arguments.contains(tool) {
            None
        } else {
            self.action.args_digest.as_ref()
        };
        WriteKey {
            tool,
            args_digest,
            certain: self.call.certain,
        }
    }
}

/// Returns the writes that took effect or may have.
fn find_writes(runs: &[Run]) -> Vec<WriteAction<'_>> {
    let mut writes = Vec::new();
    for run in runs {
        let index = Index::new(run);
        for action in &run.actions {
            if !action.effect.is_write() {
                continue;
            }
            let certain = matches!(action.status, Status::Success | Status::Partial);
            if certain || may_have_taken_effect(action, &index) {
                let call = WriteCall {
                    name: action.name.clone(),
                    args: action.args.clone(),
                    certain,
                    run_id: run.run_id,
                    span_id: action.span_id,
                    position: action.position,
                };
                writes.push(WriteAction { action, call });
            }
        }
    }
    writes
}

/// True if a write that is not known to have succeeded could still have changed something.
fn may_have_taken_effect(action: &Action, index: &Index<'_>) -> bool {
    let was_allowed_to_run = matches!(action.approval_status, None | Some(ApprovalStatus::Granted));
    if action.status == Status::Unknown && was_allowed_to_run {
        return true;
    }
    let commitments = index.commitments(action.span_id);
    commitments.iter().any(|commitment| !commitment.certain)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ToolCall<'r> {
    tool: &'r Text,
    args_digest: Option<&'r Text>,
}

/// Returns the calls of tools that may or may not write, sorted so that order does not matter.
fn calls_of_unknown_effect(runs: &[Run]) -> Vec<ToolCall<'_>> {
    let mut calls = Vec::new();
    for action in runs.iter().flat_map(|run| &run.actions) {
        let has_unknown_effect = matches!(action.effect, Effect::Unknown | Effect::Other);
        if action.kind == ActionKind::Tool && has_unknown_effect {
            calls.push(ToolCall {
                tool: &action.name,
                args_digest: action.args_digest.as_ref(),
            });
        }
    }
    calls.sort_unstable();
    calls
}
