//! Keeps a value masked when its run is assembled again under rules that would show it.
//!
//! Each new row is compared with the earlier version of the same row. Wherever the earlier row has
//! a mask, such as `<text 14B #3f61e5c0>`, and the new row has a plain value, the mask is put back.

use std::hash::Hash;

use foldhash::HashMap;
use serde_json::{Map, Value};
use untaken_model::{
    Action, Approval, Candidate, Decision, Note, Observation, Run, Span, Status, Text,
};
use untaken_privacy::{big_int, is_summary};

use super::state::{remove_inferred_facts, texts_that_states_repeat};

/// The length of a currency code, such as `EUR`.
const CURRENCY_CODE_LENGTH: usize = 3;

/// What to do with numbers and currency codes that the earlier row masked.
#[derive(Clone, Copy, PartialEq)]
enum Amounts {
    KeepMasked,
    Reveal,
}

/// Masks in `run` whatever was masked in `earlier`, which is the previous version of the same run.
pub fn keep_earlier_masks(run: &mut Run, earlier: &Run) {
    let shown_before = texts_that_states_repeat(run);
    restore_rows(run, earlier);
    if texts_that_states_repeat(run) != shown_before {
        remove_inferred_facts(run);
    }
}

fn restore_rows(run: &mut Run, earlier: &Run) {
    let span_id = |action: &Action| action.span_id;
    for (new, old) in pair_rows(&mut run.actions, &earlier.actions, span_id) {
        restore_action(new, old);
    }

    let span_id = |observation: &Observation| observation.span_id;
    for (new, old) in pair_rows(&mut run.observations, &earlier.observations, span_id) {
        restore_column(&mut new.result_summary, &old.result_summary);
        remove_newly_visible_entities(&mut new.entities, &old.entities);
    }

    let approval_key = |approval: &Approval| {
        (
            approval.action.clone(),
            approval.requested_at,
            approval.approval_ref.clone(),
        )
    };
    for (new, old) in pair_rows(&mut run.approvals, &earlier.approvals, approval_key) {
        restore_column(&mut new.args, &old.args);
    }

    let decision_id = |decision: &Decision| decision.decision_id;
    for (new, old) in pair_rows(&mut run.decisions, &earlier.decisions, decision_id) {
        restore_column(&mut new.rationale, &old.rationale);
        restore_column(&mut new.state_summary, &old.state_summary);
        if let Some(entities) = &mut new.entities {
            remove_newly_visible_entities(entities, old.entities.as_deref().unwrap_or_default());
        }
    }

    let candidate_key = |candidate: &Candidate| (candidate.decision_id, candidate.name.clone());
    for (new, old) in pair_rows(&mut run.candidates, &earlier.candidates, candidate_key) {
        restore_column(&mut new.fields, &old.fields);
        restore_column(&mut new.constraint_actual, &old.constraint_actual);
    }

    let span_id = |span: &Span| span.span_id;
    for (new, old) in pair_rows(&mut run.spans, &earlier.spans, span_id) {
        restore_column(&mut new.attributes, &old.attributes);
        restore_line(&mut new.name, &old.name);
    }

    let note_key = |note: &Note| (note.noted_at, note.span_id, note.name.clone());
    for (new, old) in pair_rows(&mut run.notes, &earlier.notes, note_key) {
        restore_column(&mut new.text, &old.text);
    }

    restore_column(&mut run.overview.session, &earlier.overview.session);
    restore_column(&mut run.overview.thread, &earlier.overview.thread);
}

/// Pairs each new row with the old row that has the same key. New rows with no match are skipped.
fn pair_rows<'r, Row, Key: Eq + Hash>(
    new_rows: &'r mut [Row],
    old_rows: &'r [Row],
    key_of: impl Fn(&Row) -> Key,
) -> impl Iterator<Item = (&'r mut Row, &'r Row)> {
    let old_by_key: HashMap<Key, &Row> = old_rows.iter().map(|row| (key_of(row), row)).collect();
    new_rows.iter_mut().filter_map(move |new| {
        let old = *old_by_key.get(&key_of(new))?;
        Some((new, old))
    })
}

fn restore_action(new: &mut Action, old: &Action) {
    // If the old row has no digest, the raw arguments had not arrived. Any masks in that row were
    // made by the sender, and not by the earlier rules.
    if old.args_digest.is_some()
        && let Some(new_args) = &mut new.args
        && let Some(old_args) = &old.args
    {
        // If the action is now known to be a write, its amounts are evidence and may be shown.
        let amounts = if new.effect.is_write() && !old.effect.is_write() {
            Amounts::Reveal
        } else {
            Amounts::KeepMasked
        };
        restore_text(new_args, old_args, amounts);
    }
    restore_column(&mut new.proposed_args, &old.proposed_args);
    restore_column(&mut new.result_summary, &old.result_summary);
    restore_column(&mut new.rationale, &old.rationale);
    if !new.is_inferred("state_summary") {
        restore_column(&mut new.state_summary, &old.state_summary);
    }
    if old.status == Status::Failed && old.error_message.is_none() {
        new.error_message = None;
    }
    restore_column(&mut new.error_message, &old.error_message);
    restore_column(&mut new.policy_checks, &old.policy_checks);
    restore_column(&mut new.mutation_id, &old.mutation_id);
    if old.args_digest.is_some() && old.result_digest.is_some() {
        remove_newly_visible_entities(&mut new.entities, &old.entities);
    }
}

/// Keeps only the entities that the old row also had, and those that are masked.
fn remove_newly_visible_entities(new: &mut Vec<Text>, old: &[Text]) {
    new.retain(|entity| old.contains(entity) || entity.contains('<'));
}

fn restore_column(new: &mut Option<Text>, old: &Option<Text>) {
    if let Some(new) = new
        && let Some(old) = old
    {
        restore_text(new, old, Amounts::KeepMasked);
    }
}

/// Restores the masks in a text, which holds either JSON or a line of prose.
fn restore_text(new: &mut Text, old: &Text, amounts: Amounts) {
    if new == old {
        return;
    }
    if let Some(mut new_value) = big_int::parse(new)
        && let Some(old_value) = big_int::parse(old)
    {
        restore_value(&mut new_value, &old_value, amounts);
        *new = big_int::to_string(&new_value).into();
    } else {
        restore_line(new, old);
    }
}

/// Keeps the old line if it has more masks than the new line.
fn restore_line(new: &mut Text, old: &Text) {
    if count_masks(old) > count_masks(new) {
        new.clone_from(old);
    }
}

/// Every mask begins with `<`.
fn count_masks(text: &str) -> usize {
    text.matches('<').count()
}

fn restore_value(new: &mut Value, old: &Value, amounts: Amounts) {
    match (new, old) {
        (Value::Array(new), Value::Array(old)) => restore_array(new, old, amounts),
        (Value::Object(new), Value::Object(old)) => restore_object(new, old, amounts),
        (Value::String(new), Value::String(old))
            if !is_summary(old) && count_masks(old) > count_masks(new) =>
        {
            new.clone_from(old);
        }
        (new, Value::String(old_mask)) if is_summary(old_mask) => {
            let is_still_masked = new.as_str().is_some_and(is_summary);
            let may_be_shown = amounts == Amounts::Reveal && is_amount(new, old_mask);
            if !is_still_masked && !may_be_shown {
                *new = old_mask.as_str().into();
            }
        }
        _ => {}
    }
}

/// Whether the value behind `old_mask` is a number or looks like a currency code.
fn is_amount(value: &Value, old_mask: &str) -> bool {
    let has_currency_length = value
        .as_str()
        .is_some_and(|text| text.len() == CURRENCY_CODE_LENGTH);
    old_mask.starts_with("<number ") || (old_mask.starts_with("<text ") && has_currency_length)
}

fn restore_array(new: &mut Vec<Value>, old: &[Value], amounts: Amounts) {
    for (new_item, old_item) in new.iter_mut().zip(old) {
        restore_value(new_item, old_item, amounts);
    }
    // An array that was cut to fit ends with a marker such as `<12 more>`. Plain values can be
    // shorter than masks, so the new summary may include items that the old one left out. Those
    // items are left out again.
    if let Some(marker) = old.last()
        && marker.as_str().is_some_and(|text| text.ends_with(" more>"))
    {
        new.truncate(old.len() - 1);
        new.push(marker.clone());
    }
}

fn restore_object(new: &mut Map<String, Value>, old: &Map<String, Value>, amounts: Amounts) {
    // If the old object masked a key, or was cut and so has the key `<more>`, then a plain key that
    // only the new object has may be one that was hidden.
    let old_hides_keys = old.keys().any(|key| is_summary(key));
    if old_hides_keys {
        new.retain(|key, _| old.contains_key(key) || is_summary(key));
    }
    for (key, old_value) in old {
        if let Some(new_value) = new.get_mut(key) {
            restore_value(new_value, old_value, amounts);
        } else if is_summary(key) {
            new.insert(key.clone(), old_value.clone());
        }
    }
}
