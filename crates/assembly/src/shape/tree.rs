//! Links each span to its parent, and records what the span inherits from its ancestors.
//!
//! Nothing here is recursive, because a tree can be as deep as it has spans.

use foldhash::HashMap;
use untaken_dialects::{SpanFacts, ToolDefinition};
use untaken_model::{Role, SpanId};
use untaken_privacy::Raw;

/// The tree of a run's spans. A span is identified by its index in the run's list of spans.
pub(crate) struct Tree<'a> {
    /// One node for each span.
    pub(crate) nodes: Vec<Node<'a>>,
    /// All spans sorted by depth, so that each comes after its parent.
    pub(crate) top_down: Vec<usize>,
    /// The spans whose link to their parent was removed because it formed a cycle.
    pub(crate) cut_from_cycles: Vec<usize>,
    index_by_id: HashMap<SpanId, usize>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Node<'a> {
    pub(crate) parent: Option<usize>,
    /// The nearest ancestor that is an agent, a model call or a tool call.
    pub(crate) enclosing_operation: Option<usize>,
    /// The nearest ancestor that is an agent or a tool call. Spans that have the same owner belong
    /// to one agent's loop.
    pub(crate) owner: Option<usize>,
    /// The nearest ancestor that is a tool call.
    pub(crate) enclosing_tool: Option<usize>,
    pub(crate) is_under_decision: bool,
    /// The name of the agent, from the span itself or from the nearest ancestor that names one.
    pub(crate) agent: Raw<'a>,
    /// The tools that the enclosing agent's span lists. Some dialects list them nowhere else.
    pub(crate) agent_tools: &'a [ToolDefinition<'a>],
}

impl<'a> Tree<'a> {
    pub(crate) fn new(spans: &[SpanFacts<'a>]) -> Self {
        let index_by_id: HashMap<SpanId, usize> = spans
            .iter()
            .enumerate()
            .map(|(index, span)| (span.id, index))
            .collect();
        let mut parents: Vec<Option<usize>> = spans
            .iter()
            .map(|span| index_by_id.get(&span.parent?).copied())
            .collect();

        let depths = Depths::measure(&mut parents);
        let mut top_down: Vec<usize> = (0..spans.len()).collect();
        top_down.sort_by_key(|&index| depths.by_span[index]);

        let mut nodes = vec![Node::default(); spans.len()];
        for &index in &top_down {
            let mut node = match parents[index] {
                Some(parent) => Node::child_of(parent, nodes[parent], spans[parent].role),
                None => Node::default(),
            };
            node.take_agent_from(&spans[index]);
            nodes[index] = node;
        }
        Self {
            nodes,
            top_down,
            cut_from_cycles: depths.cut_from_cycles,
            index_by_id,
        }
    }

    /// The index of the span with this id, if the span has arrived.
    pub(crate) fn index_of(&self, id: SpanId) -> Option<usize> {
        self.index_by_id.get(&id).copied()
    }
}

impl<'a> Node<'a> {
    /// A node with everything that a child inherits from its parent.
    fn child_of(parent_index: usize, parent_node: Self, parent_role: Role) -> Self {
        let parent = Some(parent_index);
        let mut node = Self {
            parent,
            ..parent_node
        };
        match parent_role {
            Role::Agent => {
                node.enclosing_operation = parent;
                node.owner = parent;
            }
            Role::Model => node.enclosing_operation = parent,
            Role::Tool => {
                node.enclosing_operation = parent;
                node.owner = parent;
                node.enclosing_tool = parent;
                // A model that is called inside a tool is not offered the agent's tools.
                node.agent_tools = &[];
            }
            Role::Decision => node.is_under_decision = true,
            _ => {}
        }
        node
    }

    /// Replaces the inherited agent and its tools, if the node's own span has its own.
    fn take_agent_from(&mut self, span: &SpanFacts<'a>) {
        let lists_tools = !span.model.offered_tools.is_empty();
        if span.role == Role::Agent && (lists_tools || span.agent != self.agent) {
            self.agent_tools = span.model.offered_tools;
        }
        self.agent = span.agent.or(self.agent);
    }
}

struct Depths {
    by_span: Vec<usize>,
    cut_from_cycles: Vec<usize>,
}

impl Depths {
    /// Finds the depth of every span, and removes from `parents` the links that form cycles.
    ///
    /// From each span, it climbs until it passes a root or reaches a span whose depth is known, and
    /// then numbers the path on the way back down. If the climb meets its own path, there is a
    /// cycle. The earliest span of the cycle then becomes a root, and the climb starts again.
    fn measure(parents: &mut [Option<usize>]) -> Self {
        const UNKNOWN: usize = usize::MAX;
        const ON_PATH: usize = usize::MAX - 1;

        let mut depths = vec![UNKNOWN; parents.len()];
        let mut cut_from_cycles = Vec::new();
        let mut path = Vec::new();
        let mut start = 0;
        while start < parents.len() {
            let mut current = Some(start);
            while let Some(span) = current
                && depths[span] == UNKNOWN
            {
                depths[span] = ON_PATH;
                path.push(span);
                current = parents[span];
            }

            if let Some(revisited) = current
                && depths[revisited] == ON_PATH
            {
                let cycle = path.iter().copied().skip_while(|&span| span != revisited);
                let earliest = cycle.min().unwrap_or(revisited);
                parents[earliest] = None;
                cut_from_cycles.push(earliest);
                for span in path.drain(..) {
                    depths[span] = UNKNOWN;
                }
                continue;
            }

            let mut depth = current.map_or(0, |ancestor| depths[ancestor] + 1);
            while let Some(span) = path.pop() {
                depths[span] = depth;
                depth += 1;
            }
            start += 1;
        }
        Self {
            by_span: depths,
            cut_from_cycles,
        }
    }
}
