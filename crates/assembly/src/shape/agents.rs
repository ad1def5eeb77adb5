//! Tells hand-offs and sub-agents from plain tools.

use foldhash::HashSet;
use untaken_dialects::Step;
use untaken_model::{ActionKind, Role};

use super::{Call, Tree, Turn};

pub(super) fn mark<'a>(
    calls: &mut [Call<'a>],
    steps: &[Step<'a>],
    tree: &Tree<'a>,
    turns: &[Turn<'a>],
) {
    let agents = || (0..steps.len()).filter(|&index| steps[index].role == Role::Agent);
    let choosing = turns
        .iter()
        .filter(|turn| !turn.call.offered.is_empty())
        .map(|turn| turn.step);
    let hosts: HashSet<_> = agents()
        .chain(choosing)
        .filter_map(|index| tree.nodes[index].tool)
        .collect();
    let names = std::cell::LazyCell::new(|| {
        tree.nodes
            .iter()
            .map(|node| node.agent)
            .collect::<HashSet<_>>()
    });
    for call in calls {
        let target = call.tool.name.strip_prefix("transfer_to_");
        if call.tool.is_handoff
            || target.is("agent")
            || target.is_some() && (call.tool.result.has("assistant") || names.contains(&target))
        {
            call.kind = ActionKind::Handoff;
        } else if !hosts.is_empty() && call.steps().any(|step| hosts.contains(&step)) {
            call.kind = ActionKind::SubAgent;
        }
    }
}
