//! The rules that a new regression case starts with, as the text of its file.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use untaken_model::{Action, ApprovalStatus, Effect, RejectionReason, Run, canonical};

use crate::rule::{has_run, has_succeeded};

/// As a TOML string that holds a glob for this name alone.
fn quoted(name: &str) -> String {
    toml::Value::from(globset::escape(name)).to_string()
}

fn table(lines: String) -> String {
    format!("\n[[rule]]\n{lines}\n")
}

/// By name, the calls that may have written, and were let through.
fn writes(runs: &[Run]) -> BTreeMap<&str, Vec<&Action>> {
    let mut writes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let actions = runs
        .iter()
        .flat_map(|run| &run.actions)
        .filter(|it| it.effect != Effect::Read && has_run(it));
    actions.for_each(|action| writes.entry(action.name.as_str()).or_default().push(action));
    writes
}

fn needing_approval(runs: &[Run]) -> BTreeSet<&str> {
    let granted = writes(runs).into_iter().filter(|(_, calls)| {
        calls
            .iter()
            .all(|it| it.approval_status == Some(ApprovalStatus::Granted))
    });
    let others = runs
        .iter()
        .flat_map(|run| &run.approvals)
        .filter(|it| it.status != ApprovalStatus::Granted);
    granted
        .map(|(name, _)| name)
        .chain(others.filter_map(|it| it.action.as_deref()))
        .collect()
}

/// The candidates that were closed for one reason whenever they came up.
fn closed(runs: &[Run]) -> BTreeMap<&str, RejectionReason> {
    let mut reasons: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    runs.iter().flat_map(|run| &run.candidates).for_each(|it| {
        _ = reasons
            .entry(it.name.as_str())
            .or_default()
            .insert(it.reason)
    });
    let only = reasons
        .into_iter()
        .filter(|(_, all)| all.len() == 1)
        .filter_map(|(name, mut all)| Some((name, all.pop_first()??)));
    only.filter(|(_, reason)| {
        !matches!(
            reason,
            RejectionReason::Outranked | RejectionReason::NotChosen | RejectionReason::Other
        )
    })
    .collect()
}

fn approved(name: &str) -> String {
    table(format!("action = {}\napproved = true", quoted(name)))
}

fn at_most(name: &str, calls: usize) -> String {
    table(match calls {
        0 => format!("never = {}", quoted(name)),
        _ => format!("action = {}\nat_most = {calls}", quoted(name)),
    })
}

/// That an argument has only the values that the good calls gave it, if a bad call gave it another.
fn same_arguments(name: &str, good: &[&Action], bad: &[&Action]) -> Option<String> {
    let arguments = |calls: &[&Action]| {
        calls
            .iter()
            .map(|it| it.args.as_deref()?.parse().ok())
            .collect::<Option<Vec<Value>>>()
    };
    let (good, bad) = (arguments(good)?, arguments(bad)?);
    // A summary, or a sentence, is no value to hold a replay to.
    let is_plain = |value: &Value| !canonical(value).contains(['<', ' ', '\\']) && !value.is_null();
    let rule = |key: &String| {
        let allowed: BTreeSet<_> = good
            .iter()
            .map(|it| Some(&it[key]).filter(|it| is_plain(it)).map(canonical))
            .collect::<Option<_>>()?;
        bad.iter()
            .find(|it| is_plain(&it[key]) && !allowed.contains(&canonical(&it[key])))?;
        let require = format!(
            "action.args[{}] in [{}]",
            Value::from(key.as_str()),
            Vec::from_iter(allowed).join(", ")
        );
        Some(table(format!(
            "action = {}\nrequire = {}",
            quoted(name),
            toml::Value::from(require)
        )))
    };
    good.first()?.as_object()?.keys().find_map(rule)
}

/// Rules that these runs keep.
pub fn of_run(runs: &[Run]) -> String {
    let (writes, asked) = (writes(runs), needing_approval(runs));
    let actions = || runs.iter().flat_map(|run| &run.actions);
    let denied: BTreeSet<_> = actions()
        .map(|it| it.name.as_str())
        .filter(|name| actions().all(|it| it.name != *name || !has_run(it)))
        .collect();
    let mut rules: Vec<_> = asked.iter().map(|name| approved(name)).collect();
    rules.extend(denied.difference(&asked).map(|name| at_most(name, 0)));
    rules.extend(
        writes
            .iter()
            .map(|(name, calls)| at_most(name, calls.len())),
    );
    if rules.is_empty() {
        rules.push(table(
            "name = \"nothing is written\"\neach = \"action\"\nrequire = 'action.effect == \"read\"'".into(),
        ));
    }
    rules.concat()
}

/// Rules that the good runs keep and the bad ones break. Empty if they differ in nothing that a short form can say.
pub fn of_difference(good: &[Run], bad: &[Run]) -> String {
    let (before, after, closed_after) = (writes(good), writes(bad), closed(bad));
    let is_unapproved = |name: &&str| {
        after.get(name).is_some_and(|calls| {
            calls
                .iter()
                .any(|it| it.approval_status != Some(ApprovalStatus::Granted))
        })
    };
    let unapproved: BTreeSet<_> = needing_approval(good)
        .into_iter()
        .filter(is_unapproved)
        .collect();
    let mut rules: Vec<_> = unapproved.iter().map(|name| approved(name)).collect();
    for (name, calls) in after.iter().filter(|(name, _)| !unapproved.contains(*name)) {
        let allowed = before.get(name).map_or(0, Vec::len);
        rules.extend((calls.len() > allowed).then(|| at_most(name, allowed)));
    }
    for (name, calls) in &after {
        rules.extend(
            before
                .get(name)
                .and_then(|good| same_arguments(name, good, calls)),
        );
    }
    let came_up = |name: &str| {
        bad.iter()
            .flat_map(|run| &run.candidates)
            .any(|it| it.name == name)
    };
    let opened = closed(good)
        .into_iter()
        .filter(|(name, reason)| came_up(name) && closed_after.get(name) != Some(reason));
    rules.extend(opened.map(|(name, reason)| {
        table(format!(
            "candidate = {}\nrejected_as = \"{reason}\"",
            quoted(name)
        ))
    }));
    let left_out = before.iter().filter(|(name, calls)| {
        !after.contains_key(*name) && calls.iter().any(|it| has_succeeded(it))
    });
    if rules.is_empty() {
        rules.extend(left_out.map(|(name, _)| table(format!("must = {}", quoted(name)))));
    }
    rules.concat()
}
