//! Parents and children. Nothing here recurses, since a tree may be as deep as it has spans.

use foldhash::HashMap;
use untaken_dialects::{Offer, Step};
use untaken_model::{Role, SpanId};
use untaken_privacy::Raw;

pub(crate) struct Tree<'a> {
    pub(crate) nodes: Vec<Node<'a>>,
    /// Every step, each after its parent, and the shallower first.
    pub(crate) top_down: Vec<usize>,
    /// The steps whose link to their parent was cut because it closed a loop.
    pub(crate) cycles: Vec<usize>,
    by_id: HashMap<SpanId, usize>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Node<'a> {
    pub(crate) parent: Option<usize>,
    /// The nearest agent, model or tool span above.
    pub(crate) enclosing: Option<usize>,
    /// The nearest agent or tool span above: steps that share it belong to one agent's loop.
    pub(crate) scope: Option<usize>,
    /// The nearest tool span above.
    pub(crate) tool: Option<usize>,
    pub(crate) is_under_decision: bool,
    pub(crate) agent: Raw<'a>,
    /// The tools that the enclosing agent lists, for dialects that list them nowhere else.
    pub(crate) offered: &'a [Offer<'a>],
}

impl<'a> Tree<'a> {
    pub(super) fn new(steps: &[Step<'a>]) -> Self {
        let by_id: HashMap<_, _> = steps
            .iter()
            .enumerate()
            .map(|(index, step)| (step.id, index))
            .collect();
        let mut parents: Vec<_> = steps
            .iter()
            .map(|step| by_id.get(&step.parent?).copied())
            .collect();
        let (depths, cycles) = depths(&mut parents);
        let mut top_down: Vec<_> = (0..steps.len()).collect();
        top_down.sort_by_key(|&index| depths[index]);

        let mut nodes = vec![Node::default(); steps.len()];
        for &index in &top_down {
            let step = &steps[index];
            let mut node = parents[index].map_or_else(Node::default, |parent| {
                let (above, role) = (nodes[parent], steps[parent].role);
                let nearest = |is_one: bool, further| if is_one { Some(parent) } else { further };
                Node {
                    parent: Some(parent),
                    enclosing: nearest(
                        matches!(role, Role::Agent | Role::Model | Role::Tool),
                        above.enclosing,
                    ),
                    scope: nearest(matches!(role, Role::Agent | Role::Tool), above.scope),
                    tool: nearest(role == Role::Tool, above.tool),
                    is_under_decision: above.is_under_decision || role == Role::Decision,
                    offered: if role == Role::Tool {
                        &[]
                    } else {
                        above.offered
                    },
                    agent: above.agent,
                }
            });
            if step.role == Role::Agent
                && (!step.model.offered.is_empty() || step.agent != node.agent)
            {
                node.offered = step.model.offered;
            }
            node.agent = step.agent.or(node.agent);
            nodes[index] = node;
        }
        Self {
            nodes,
            top_down,
            cycles,
            by_id,
        }
    }

    pub(crate) fn find(&self, id: SpanId) -> Option<usize> {
        self.by_id.get(&id).copied()
    }
}

/// Each step's depth, and where a loop had to be cut to give it one.
fn depths(parents: &mut [Option<usize>]) -> (Vec<usize>, Vec<usize>) {
    const UNSEEN: usize = usize::MAX;
    const ON_PATH: usize = usize::MAX - 1;
    let (mut depths, mut cycles, mut path) = (vec![UNSEEN; parents.len()], Vec::new(), Vec::new());
    let mut start = 0;
    while start < parents.len() {
        let mut at = Some(start);
        while let Some(step) = at.filter(|&step| depths[step] == UNSEEN) {
            depths[step] = ON_PATH;
            path.push(step);
            at = parents[step];
        }
        if let Some(again) = at.filter(|&step| depths[step] == ON_PATH) {
            let earliest = path
                .iter()
                .copied()
                .skip_while(|&step| step != again)
                .min()
                .unwrap_or(again);
            parents[earliest] = None;
            cycles.push(earliest);
            path.drain(..).for_each(|step| depths[step] = UNSEEN);
            continue;
        }
        let base = at.map_or(0, |step| depths[step] + 1);
        path.drain(..)
            .rev()
            .enumerate()
            .for_each(|(below, step)| depths[step] = base + below);
        start += 1;
    }
    (depths, cycles)
}
