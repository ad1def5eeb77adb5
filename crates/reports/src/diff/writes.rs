//! The writes that took effect in two runs, in any order.

use std::collections::BTreeMap;

use serde::Serialize;
use untaken_model::{
    Action, ActionKind, ApprovalStatus, Effect, Index, Run, RunId, SpanId, Status, Text,
};

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Writes {
    /// Null if no difference was seen, but the records are too poor to rule one out.
    pub same: Option<bool>,
    pub only_a: Vec<Write>,
    pub only_b: Vec<Write>,
    pub both: Vec<Write>,
    /// What could not be compared.
    pub unknown: Vec<String>,
    /// The tools that were left out, because nothing says whether they write.
    pub unknown_effects: Vec<Text>,
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Write {
    pub name: Text,
    pub args: Option<Text>,
    /// False if it may have taken effect: it timed out, or its result was not seen.
    pub certain: bool,
    pub run_id: RunId,
    pub span_id: SpanId,
    pub position: i64,
}

pub(super) fn lacks_arguments(action: &Action) -> bool {
    action.args_digest.is_none() && action.kind == ActionKind::Tool
}

fn writes(run: &Run) -> impl Iterator<Item = (&Action, Write)> {
    let index = Index::new(run);
    run.actions
        .iter()
        .filter(|it| it.effect.is_write())
        .filter_map(move |action| {
            let certain = match action.status {
                Status::Success | Status::Partial => true,
                Status::Unknown
                    if action
                        .approval_status
                        .is_none_or(|it| it == ApprovalStatus::Granted) =>
                {
                    false
                }
                _ if index
                    .commitments(action.span_id)
                    .iter()
                    .any(|it| !it.certain) =>
                {
                    false
                }
                _ => return None,
            };
            let Action {
                name,
                args,
                span_id,
                position,
                ..
            } = action.clone();
            Some((
                action,
                Write {
                    name,
                    args,
                    certain,
                    run_id: run.run_id,
                    span_id,
                    position,
                },
            ))
        })
}

impl Writes {
    pub fn new(sides: [&[Run]; 2]) -> Self {
        let all = || sides.into_iter().flatten().flat_map(|run| &run.actions);
        // Where any call of a tool lacks its arguments, its calls can only be counted.
        let blind: std::collections::BTreeSet<_> = sides
            .into_iter()
            .flatten()
            .flat_map(writes)
            .filter(|it| lacks_arguments(it.0))
            .map(|it| &it.0.name)
            .collect();
        let mut alike: BTreeMap<_, [Vec<Write>; 2]> = BTreeMap::new();
        for (side, runs) in sides.into_iter().enumerate() {
            for (action, write) in runs.iter().flat_map(writes) {
                let digest = action
                    .args_digest
                    .as_ref()
                    .filter(|_| !blind.contains(&action.name));
                alike
                    .entry((&action.name, digest, write.certain))
                    .or_default()[side]
                    .push(write);
            }
        }
        let [mut only_a, mut only_b, mut both] = [const { Vec::new() }; 3];
        for [mut a, mut b] in alike.into_values() {
            let shared = a.len().min(b.len());
            only_a.extend(a.drain(shared..));
            only_b.extend(b.drain(shared..));
            both.extend(a);
        }
        [&mut only_a, &mut only_b, &mut both]
            .into_iter()
            .for_each(|list| list.sort_by_key(|it| it.position));

        let mut unknown = super::doubts(sides);
        unknown.extend(
            blind
                .iter()
                .map(|name| format!("the arguments of {name} were not recorded")),
        );
        let is_unsaid = |it: &&Action| {
            it.kind == ActionKind::Tool && matches!(it.effect, Effect::Unknown | Effect::Other)
        };
        let unknown_effects: std::collections::BTreeSet<_> =
            all().filter(is_unsaid).map(|it| it.name.clone()).collect();
        let [a, b] = sides.map(|runs| {
            let mut calls = Vec::from_iter(
                runs.iter()
                    .flat_map(|run| &run.actions)
                    .filter(is_unsaid)
                    .map(|it| (&it.name, &it.args_digest)),
            );
            calls.sort_unstable();
            calls
        });
        unknown.extend((a != b).then(|| "their calls of tools of unknown effect differ".into()));
        let is_alike = only_a.is_empty() && only_b.is_empty();
        let same = (!is_alike || unknown.is_empty()).then_some(is_alike);
        Self {
            same,
            only_a,
            only_b,
            both,
            unknown,
            unknown_effects: unknown_effects.into_iter().collect(),
        }
    }
}
