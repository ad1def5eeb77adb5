//! Finds each model call once, however many spans report it.

use std::mem;

use foldhash::HashMap;
use untaken_dialects::{ModelCall, Step};
use untaken_model::Role;

use super::Tree;
use super::union::Groups;

/// How many earlier model spans are compared with each one. Twins start within moments of each other.
const LOOK_BACK: usize = 16;

/// One call of a model.
pub(crate) struct Turn<'a> {
    pub(crate) step: usize,
    pub(crate) call: ModelCall<'a>,
    /// Its place in its agent's loop, from 1.
    pub(crate) number: i64,
}

pub(super) fn find<'a>(steps: &mut [Step<'a>], tree: &Tree<'a>) -> Vec<Turn<'a>> {
    let models: Vec<_> = (0..steps.len())
        .filter(|&index| steps[index].role == Role::Model)
        .collect();
    let outer = |index: usize| {
        tree.nodes[index]
            .enclosing
            .filter(|&outer| steps[outer].role == Role::Model)
    };
    let mut groups = Groups::new(steps.len());
    let mut last_inner = HashMap::default();
    for (at, &index) in models.iter().enumerate() {
        let earlier = &models[at.saturating_sub(LOOK_BACK)..at];
        let is_twin = |&&other: &&usize| {
            outer(index) != Some(other) && are_twins(&steps[other], &steps[index])
        };
        earlier
            .iter()
            .find(is_twin)
            .into_iter()
            .for_each(|&twin| groups.merge_into(index, twin));
        last_inner.extend(outer(index).map(|outer| (outer, index)));
    }
    // A framework's span wraps the client's. If it wraps several, they are attempts, and its content is the last one's.
    for &index in &models {
        last_inner
            .get(&index)
            .into_iter()
            .for_each(|&inner| groups.merge_into(index, inner));
    }

    let mut numbers: HashMap<Option<usize>, i64> = HashMap::default();
    let mut turns = Vec::with_capacity(models.len());
    let (leaders, others): (Vec<_>, Vec<_>) = models
        .into_iter()
        .partition(|&index| groups.leader(index) == index);
    for step in leaders {
        let number = numbers.entry(tree.nodes[step].scope).or_default();
        *number += 1;
        let call = ModelCall {
            name: steps[step].model.name,
            ..ModelCall::default()
        };
        turns.push(Turn {
            step,
            call: mem::replace(&mut steps[step].model, call),
            number: *number,
        });
    }
    for index in others {
        let leader = groups.leader(index);
        if let Ok(at) = turns.binary_search_by_key(&leader, |turn| turn.step) {
            fill(&mut turns[at].call, &mut steps[index].model);
        }
    }
    for turn in turns.iter_mut().filter(|turn| turn.call.offered.is_empty()) {
        turn.call.offered = tree.nodes[turn.step].offered;
    }
    turns
}

/// Two instrumentations of one client. A response id is not enough, as local servers reuse theirs.
fn are_twins(earlier: &Step<'_>, later: &Step<'_>) -> bool {
    let (a, b) = (&earlier.model, &later.model);
    let same_tokens =
        a.usage.has_tokens() && (a.usage.input, a.usage.output) == (b.usage.input, b.usage.output);
    (later.start < earlier.end || later.start == earlier.start)
        && match (a.response_id.some(), b.response_id.some()) {
            (Some(a), Some(b)) => a == b && (same_tokens || earlier.scope != later.scope),
            _ => same_tokens && earlier.scope != later.scope,
        }
}

fn fill<'a>(call: &mut ModelCall<'a>, other: &mut ModelCall<'a>) {
    call.name.fill(other.name);
    call.usage.fill(other.usage);
    call.instructions.fill(other.instructions);
    call.input.fill(other.input);
    call.heard.append(&mut other.heard);
    if call.offered.is_empty() {
        call.offered = other.offered;
    }
    if call.said.as_ref().is_none_or(Vec::is_empty) && other.said.is_some() {
        call.said = other.said.take();
    }
}
