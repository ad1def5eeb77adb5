//! Recognises a sub-agent whose span is beside the tool call that started it, and not inside it.
//!
//! ```text
//! team                            an agent
//! ├─ chat                         asks for delegate_task
//! ├─ delegate_task                streams its result, and so is not the parent of the work
//! └─ billing                      the sub-agent
//! ```

use untaken_dialects::{MessagePart, SpanFacts, conventions};
use untaken_model::ActionKind;

use super::Joiner;
use crate::shape::calls::Call;

/// How many of the latest calls are searched for the one that started a sub-agent.
const SEARCH_WINDOW: usize = 32;

/// A shorter argument could be in a sub-agent's input by chance.
const MIN_TASK_BYTES: usize = 20;

impl<'a> Joiner<'_, 'a> {
    /// An agent is a sub-agent if it begins while the agent around it waits for a tool's result.
    pub(super) fn notice_delegation(&mut self, span_index: usize, earlier_calls: &mut [Call<'a>]) {
        let Some(owner) = self.tree.nodes[span_index].owner else {
            return;
        };
        if self.sub_agent_spans.contains(&owner) {
            self.sub_agent_spans.insert(span_index);
        }
        if !self.is_waiting_for_tool(owner) || !self.calls_a_model(span_index) {
            return;
        }
        self.sub_agent_spans.insert(span_index);

        let agent = &self.spans[span_index];
        let mut running_calls = Vec::new();
        for call in earlier_calls.iter_mut().rev().take(SEARCH_WINDOW) {
            if call
                .span_index
                .is_none_or(|index| self.tree.nodes[index].owner != Some(owner))
            {
                continue;
            }
            if gives_task_to(call, agent) {
                call.kind = ActionKind::SubAgent;
                return;
            }
            if call.end >= agent.end {
                running_calls.push(call);
            }
        }
        if let [only_call] = running_calls.as_mut_slice() {
            only_call.kind = ActionKind::SubAgent;
        }
    }

    /// Some instrumentations take any step with "agent" in its name for an agent.
    fn calls_a_model(&self, span_index: usize) -> bool {
        let next_turn = self
            .turns
            .partition_point(|turn| turn.span_index < span_index);
        let end = self.spans[span_index].end;
        self.turns
            .get(next_turn)
            .is_some_and(|turn| self.spans[turn.span_index].start < end)
    }

    fn is_waiting_for_tool(&self, agent_index: usize) -> bool {
        let agent_loop = self.loops_by_owner.get(&Some(agent_index));
        let Some(turn_index) = agent_loop.and_then(|agent_loop| agent_loop.latest_turn) else {
            return false;
        };
        self.turns[turn_index].output().iter().any(|part| {
            matches!(*part, MessagePart::Call { name, .. } if !conventions::has_handoff_prefix(name))
        })
    }
}

fn gives_task_to(call: &Call<'_>, agent: &SpanFacts<'_>) -> bool {
    let mut arguments = call.tool.arguments.entries();
    // An id in the arguments may be in the input too, but a task is a sentence.
    arguments.any(|(_, value)| {
        value.size() >= MIN_TASK_BYTES && value.contains(" ") && agent.input.contains_text_of(value)
    })
}
