//! Finds each tool call once, however many spans report it.

use foldhash::HashMap;
use untaken_dialects::{Fault, Step, ToolCall};
use untaken_model::{ActionKind, Role, SpanId};
use untaken_privacy::Raw;
use untaken_vocabulary::attribute;

use super::Tree;
use super::union::Groups;

/// One attempt to use a tool.
#[derive(Default)]
pub(crate) struct Call<'a> {
    pub(crate) id: SpanId,
    pub(crate) parent: Option<SpanId>,
    /// `None` for a call that only a model's messages show.
    pub(crate) step: Option<usize>,
    /// The other spans that report it, as each layer of MCP does.
    pub(crate) echoes: Vec<usize>,
    /// The model call that chose it, and its place in that call's output.
    pub(crate) turn: Option<(usize, usize)>,
    pub(crate) start: u64,
    /// When its result was there to be used.
    pub(crate) end: u64,
    pub(crate) agent: Raw<'a>,
    pub(crate) kind: ActionKind,
    pub(crate) tool: ToolCall<'a>,
    pub(crate) fault: Fault<'a>,
    pub(crate) own: Raw<'a>,
    /// Whether a result was seen, with or without its content.
    pub(crate) is_answered: bool,
    /// When a model call that had its result began.
    pub(crate) heard_at: Option<u64>,
    /// Its span's times contradict its causes, so `start` and `end` have been moved.
    pub(crate) is_reordered: bool,
}

impl<'a> Call<'a> {
    pub(super) fn of_step(index: usize, step: &Step<'a>, tree: &Tree<'a>) -> Self {
        Self {
            id: step.id,
            parent: step.parent,
            step: Some(index),
            start: step.start,
            end: step.end,
            agent: tree.nodes[index].agent,
            tool: step.tool,
            fault: step.fault,
            own: step.own,
            is_answered: step.tool.result.is_some(),
            ..Self::default()
        }
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = usize> {
        self.step.into_iter().chain(self.echoes.iter().copied())
    }

    /// Raw values outrank an SDK's summaries of them.
    pub(super) fn take_content(&mut self, arguments: Raw<'a>, result: Raw<'a>) {
        let tool = &mut self.tool;
        // Some dialects record a lone argument without its name.
        if arguments.is_some()
            && (tool.is_summarised || !tool.arguments.is_map() && arguments.is_map())
        {
            (tool.arguments, tool.is_summarised) = (arguments, false);
        }
        tool.arguments.fill(arguments);
        tool.result.fill(result);
        self.is_answered |= result.is_some();
    }
}

pub(super) fn find<'a>(steps: &[Step<'a>], tree: &Tree<'a>) -> Vec<Call<'a>> {
    let is_call = |index: &usize| steps[*index].role == Role::Tool && !is_made_again(*index, steps);
    let tools: Vec<_> = (0..steps.len()).filter(is_call).collect();
    let is_own = |index: usize| steps[index].own.has(attribute::KIND);
    let mut groups = Groups::new(steps.len());
    let mut by_call_id = HashMap::default();
    for &index in &tools {
        let step = &steps[index];
        let outer = tree.nodes[index]
            .enclosing
            .filter(|&outer| steps[outer].role == Role::Tool && wraps(&steps[outer], step));
        let namesake = step
            .tool
            .call_id
            .some()
            .and_then(|id| by_call_id.insert((id, step.tool.name), index));
        let twin =
            namesake.filter(|&it| step.start < steps[it].end && step.scope != steps[it].scope);
        let Some(other) = outer.or(twin).map(|other| groups.leader(other)) else {
            continue;
        };
        match (is_own(index), is_own(other)) {
            (true, true) => {}
            (true, false) => groups.merge_into(other, index),
            (false, _) => groups.merge_into(index, other),
        }
    }

    let (leaders, others): (Vec<_>, Vec<_>) = tools
        .into_iter()
        .partition(|&index| groups.leader(index) == index);
    let mut calls: Vec<_> = leaders
        .iter()
        .map(|&index| Call::of_step(index, &steps[index], tree))
        .collect();
    for index in others {
        let Ok(at) = leaders.binary_search(&groups.leader(index)) else {
            continue;
        };
        let (call, step) = (&mut calls[at], &steps[index]);
        call.echoes.push(index);
        call.take_content(step.tool.arguments, step.tool.result);
        call.tool.call_id.fill(step.tool.call_id);
        call.fault.is_interrupt |= step.fault.is_interrupt;
        // An inner attempt that failed says nothing of a call that went on to give a result.
        if step.fault.is_marked
            && (call.fault.is_marked || call.end.saturating_sub(step.end) <= step.end - step.start)
        {
            call.fault.is_marked = true;
            call.fault.kind.fill(step.fault.kind);
            call.fault.text.fill(step.fault.text);
        }
    }
    calls
}

fn differ(a: Raw<'_>, b: Raw<'_>) -> bool {
    a.is_some() && b.is_some() && a != b
}

/// An attempt that was interrupted and then made again is no call of its own.
fn is_made_again(index: usize, steps: &[Step<'_>]) -> bool {
    let attempt = &steps[index];
    attempt.fault.is_interrupt
        && steps[index + 1..].iter().any(|later| {
            later.role == Role::Tool
                && later.start >= attempt.end
                && later.tool.name == attempt.tool.name
                && !differ(later.tool.call_id, attempt.tool.call_id)
        })
}

/// Whether `inner` is the same call seen by a lower layer, and not another tool that `outer` uses.
fn wraps(outer: &Step<'_>, inner: &Step<'_>) -> bool {
    let (a, b) = (&outer.tool, &inner.tool);

    // MCP clients put the server's name before the tool's.
    let same_name = !differ(a.name, b.name) || b.is_mcp && a.name.ends_with_text_of(b.name);
    let is_recursion = outer.scope == inner.scope && !b.is_mcp && differ(a.arguments, b.arguments);
    same_name && !is_recursion && !differ(a.call_id, b.call_id)
}
