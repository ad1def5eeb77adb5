//! Digests calls without the fields that differ on every call, so that a fresh key or timestamp
//! does not hide a repeat.

use foldhash::HashMap;
use untaken_model::{Action, Text};
use untaken_privacy::{PerCallField, Raw, RecordReference, Summariser};

use super::RunBuilder;
use super::unsourced_ids::flows_of;
use crate::data_flow::{ArgumentFlow, innermost_key};

/// Each field is compared with each omitted key, so their number is limited.
const MAX_OMITTED_KEYS: usize = 16;

impl<'a> RunBuilder<'_, 'a> {
    /// `flows` must be in the order of their calls.
    pub(super) fn add_stable_digests(&mut self, flows: &[ArgumentFlow<'a>]) {
        let calls = &self.shape.calls;
        for (index, action) in self.run.actions.iter_mut().enumerate() {
            if action.args_digest.is_some() {
                let arguments = calls[index].tool.arguments;
                digest_arguments(action, arguments, flows_of(index, flows), self.summariser);
            }
        }
        for index in repeated_calls(&self.run.actions) {
            self.run.actions[index].stable_result_digest =
                digest_result(calls[index].tool.result, self.summariser);
        }
    }
}

fn digest_arguments<'a>(
    action: &mut Action,
    arguments: Raw<'a>,
    flows: &[ArgumentFlow<'a>],
    summariser: &Summariser<'_>,
) {
    let mut omitted = Vec::new();
    PerCallField::find_all(arguments, &mut |kind, key, value| {
        if omitted.len() == MAX_OMITTED_KEYS || value.non_empty().is_null() {
            return;
        }
        match kind {
            PerCallField::IdempotencyKey => action.idempotency_digest = summariser.digest(value),
            PerCallField::Nonce => {}
            PerCallField::RequestId if !may_name_record(key, &action.name, arguments, flows) => {}
            // A time that the caller gives is part of what it asks for.
            PerCallField::RequestId | PerCallField::Timing => return,
        }
        omitted.push(key);
    });
    if !omitted.is_empty() {
        action.stable_args_digest = summariser.digest_without(arguments, &omitted);
    }
}

/// A `request_id` names a record if the tool is about requests, if the agent was given the id, or
/// if no other argument says which record the call is about.
fn may_name_record<'a>(
    key: Raw<'a>,
    tool: &str,
    arguments: Raw<'a>,
    flows: &[ArgumentFlow<'a>],
) -> bool {
    let was_given = flows.iter().any(|flow| innermost_key(flow.path) == key);
    let names_other_record = arguments
        .entries()
        .any(|(other, value)| other != key && RecordReference::new(other, value).is_some());
    was_given || !names_other_record || tool.to_ascii_lowercase().contains("request")
}

/// The indexes of the actions whose tool and arguments another action shares. Results are large,
/// and only these are worth a second digest.
fn repeated_calls(actions: &[Action]) -> Vec<usize> {
    let mut indexes = Vec::new();
    if actions.len() < 2 {
        return indexes;
    }
    // The first index is taken once it has been listed.
    let mut first_by_call: HashMap<(&Text, &Text), Option<usize>> = HashMap::default();
    for (index, action) in actions.iter().enumerate() {
        let Some(digest) = action
            .stable_args_digest
            .as_ref()
            .or(action.args_digest.as_ref())
        else {
            continue;
        };
        let first = first_by_call
            .entry((&action.name, digest))
            .or_insert(Some(index));
        if *first != Some(index) {
            indexes.extend(first.take());
            indexes.push(index);
        }
    }
    indexes
}

fn digest_result(result: Raw<'_>, summariser: &Summariser<'_>) -> Option<Text> {
    let mut omitted = Vec::new();
    PerCallField::find_all(result, &mut |_kind, key, _value| omitted.push(key));
    omitted.truncate(MAX_OMITTED_KEYS);
    // The time is all that a clock has to tell.
    let has_more = result
        .entries()
        .any(|(key, _value)| !omitted.contains(&key));
    if omitted.is_empty() || !has_more {
        return None;
    }
    summariser.digest_without(result, &omitted)
}
