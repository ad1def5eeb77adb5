//! Arranges merged reports as the spans that a framework would have sent: an agent's span for each
//! prompt, with the model calls and the tool calls below it.

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use untaken_model::{ClosedSet, PolicySource, Role, SpanId, Status};
use untaken_privacy::Raw;

use super::merge::{merge_model_calls, merge_prompts, merge_tool_calls};
use super::report::{EndReport, ModelReport, Place, PromptReport, Reports, ToolReport};
use super::tools::tool_facts;
use crate::facts::{MessagePart, ModelCall, SpanFacts, ToolDefinition};
use crate::tool_definitions::read_tool_definitions;

/// Returns no spans if nothing was asked or done. Each prompt's span comes before its steps.
pub(super) fn build<'a>(mut reports: Reports<'a>, arena: &'a Bump) -> Vec<SpanFacts<'a>> {
    let mut prompts = merge_prompts(reports.prompts);
    let model_calls = merge_model_calls(reports.model_calls);
    let tool_calls = merge_tool_calls(reports.tool_calls);
    reports.ends.sort_by_key(|end| end.time);

    if model_calls.is_empty() && tool_calls.is_empty() {
        prompts.retain(|prompt| !is_command(prompt.text));
    }
    if prompts.is_empty() {
        let model_starts = model_calls.iter().map(|call| call.place.start);
        let tool_starts = tool_calls.iter().map(|call| call.place.start);
        let Some(start) = model_starts.chain(tool_starts).min() else {
            return Vec::new();
        };
        // Whatever came between the prompt and the first step that was seen is missing too.
        reports.lacks_steps = true;
        let mut prompt = PromptReport::default();
        prompt.place.start = start;
        prompts.push(prompt);
    }

    let mut builder = TreeBuilder {
        arena,
        spans: Vec::new(),
        used_ids: HashSet::default(),
        parsed_definitions: HashMap::default(),
    };
    let mut remaining = Steps {
        model_calls: &model_calls,
        tool_calls: &tool_calls,
        ends: &reports.ends,
    };
    for (index, prompt) in prompts.iter().enumerate() {
        let next_start = prompts.get(index + 1).map(|next| next.place.start);
        builder.add_prompt(prompt, &remaining.take_before(next_start));
    }
    builder.spans[0].lacks_steps = reports.lacks_steps;
    if reports.has_next_prompt && builder.spans[0].run_status == Some(Status::Open) {
        builder.spans[0].run_status = Some(Status::Partial);
    }
    builder.spans
}

/// Whether a prompt is a command to the program, such as `/clear`, which no model may ever see.
fn is_command(prompt: Raw<'_>) -> bool {
    ["/", "<command-", "<bash-input>"]
        .iter()
        .any(|start| prompt.starts_with(start))
}

/// Each list is in order of time.
struct Steps<'s, 'a> {
    model_calls: &'s [ModelReport<'a>],
    tool_calls: &'s [ToolReport<'a>],
    ends: &'s [EndReport],
}

impl Steps<'_, '_> {
    fn take_before(&mut self, limit: Option<u64>) -> Self {
        let is_before = |time: u64| limit.is_none_or(|limit| time < limit);
        Self {
            model_calls: take_while(&mut self.model_calls, |call| is_before(call.place.start)),
            tool_calls: take_while(&mut self.tool_calls, |call| is_before(call.place.start)),
            ends: take_while(&mut self.ends, |end| is_before(end.time)),
        }
    }

    /// Few agents record that they have finished. An agent has, if the last thing that happened is
    /// a reply that asks for no tool, or a person's refusal.
    fn status(&self) -> Status {
        if let Some(end) = self.ends.iter().find(|end| end.status != Status::Success) {
            return end.status;
        }
        let is_main = |place: Place<'_>| place.sub_agent.is_null();
        let last_reply = self.model_calls.iter().rfind(|call| is_main(call.place));
        let last_call = self.tool_calls.iter().rfind(|call| is_main(call.place));
        let unanswered_call = last_call
            .filter(|call| last_reply.is_none_or(|reply| call.place.start > reply.place.start));

        if unanswered_call.is_none() && last_reply.is_some_and(|reply| reply.error.is_some()) {
            Status::Failed
        } else if !self.ends.is_empty() {
            Status::Success
        } else if let Some(call) = unanswered_call {
            if is_refused_by_user(call) {
                Status::Partial
            } else {
                Status::Open
            }
        } else if last_reply.is_some_and(|reply| !reply.expects_more && reply.call_ids.is_empty()) {
            Status::Success
        } else {
            Status::Open
        }
    }
}

fn take_while<'s, T>(items: &mut &'s [T], is_taken: impl FnMut(&T) -> bool) -> &'s [T] {
    let (taken, rest) = items.split_at(items.partition_point(is_taken));
    *items = rest;
    taken
}

fn is_refused_by_user(call: &ToolReport<'_>) -> bool {
    call.permission.is_some_and(|permission| {
        permission.is_denial() && permission.source == Some(PolicySource::User)
    })
}

struct TreeBuilder<'a> {
    arena: &'a Bump,
    spans: Vec<SpanFacts<'a>>,
    used_ids: HashSet<SpanId>,
    parsed_definitions: HashMap<Raw<'a>, &'a [ToolDefinition<'a>]>,
}

/// The indexes of the spans that one prompt's steps can hang from.
struct Parents<'a> {
    root: usize,
    sub_agents: HashMap<Raw<'a>, usize>,
}

impl<'a> TreeBuilder<'a> {
    fn add_prompt(&mut self, prompt: &PromptReport<'a>, steps: &Steps<'_, 'a>) {
        let mut parents = Parents {
            root: self.add_root(prompt, steps),
            sub_agents: HashMap::default(),
        };
        for (call, output) in steps.model_calls.iter().zip(outputs(steps)) {
            let facts = self.model_facts(call, output);
            self.add_step(facts, call.place, &mut parents);
        }
        let mut starters = Vec::new();
        for call in steps.tool_calls {
            let index = self.add_step(tool_facts(call), call.place, &mut parents);
            starters.push((call.started_agent, index));
        }
        for (agent, starter) in starters {
            if let Some(&index) = parents.sub_agents.get(&agent) {
                self.spans[index].parent = Some(self.spans[starter].id);
                // An agent that runs in the background outlives the call that started it.
                self.spans[starter].end = self.spans[starter].end.max(self.spans[index].end);
            }
        }
    }

    fn add_root(&mut self, prompt: &PromptReport<'a>, steps: &Steps<'_, 'a>) -> usize {
        let status = steps.status();
        let mut root = SpanFacts {
            name: "prompt".into(),
            role: Role::Agent,
            run_status: Some(status),
            ..SpanFacts::default()
        };
        root.failure.has_failed = status == Status::Failed;
        let texts = prompt.text.non_empty().some().map(MessagePart::UserText);
        root.model.new_input_parts.extend(texts);

        let mut place = prompt.place;
        for end in steps.ends {
            root.model.usage.fill(end.usage);
            place.end = place.end.max(end.time);
        }
        self.add_span(root, place)
    }

    fn model_facts(
        &mut self,
        call: &ModelReport<'a>,
        output: Vec<MessagePart<'a>>,
    ) -> SpanFacts<'a> {
        let offered_tools = *self
            .parsed_definitions
            .entry(call.tool_definitions)
            .or_insert_with(|| read_tool_definitions(call.tool_definitions, self.arena));
        let mut facts = SpanFacts {
            name: "chat".into(),
            role: Role::Model,
            model: ModelCall {
                name: call.name,
                usage: call.usage,
                offered_tools,
                tool_definitions: call.tool_definitions,
                instructions: call.instructions,
                // A coding agent always has instructions, so its messages alone are not its prompt.
                input: call.instructions.some().map_or(Raw::NULL, |_| call.input),
                output_parts: (!output.is_empty()).then_some(output),
                ..ModelCall::default()
            },
            ..SpanFacts::default()
        };
        if let Some(error) = call.error {
            facts.failure.has_failed = true;
            facts.failure.has_error_status = true;
            facts.failure.text = error;
        }
        facts
    }

    /// Adds a step below its prompt or its sub-agent, and stretches their spans to cover it.
    fn add_step(
        &mut self,
        facts: SpanFacts<'a>,
        mut place: Place<'a>,
        parents: &mut Parents<'a>,
    ) -> usize {
        let mut parent = parents.root;
        self.stretch(parent, place);
        if place.parent.is_none() && place.sub_agent.is_some() {
            parent = self.sub_agent_span(place, parents);
            self.stretch(parent, place);
        }
        place.parent.get_or_insert(self.spans[parent].id);
        self.add_span(facts, place)
    }

    fn sub_agent_span(&mut self, first_step: Place<'a>, parents: &mut Parents<'a>) -> usize {
        if let Some(&index) = parents.sub_agents.get(&first_step.sub_agent) {
            return index;
        }
        let facts = SpanFacts {
            name: "sub-agent".into(),
            role: Role::Agent,
            ..SpanFacts::default()
        };
        let place = Place {
            span_id: None,
            parent: Some(self.spans[parents.root].id),
            ..first_step
        };
        let index = self.add_span(facts, place);
        parents.sub_agents.insert(first_step.sub_agent, index);
        index
    }

    fn stretch(&mut self, index: usize, place: Place<'_>) {
        let span = &mut self.spans[index];
        span.start = span.start.min(place.start);
        span.end = span.end.max(place.end);
    }

    fn add_span(&mut self, mut facts: SpanFacts<'a>, place: Place<'a>) -> usize {
        facts.id = match place.span_id {
            Some(id) => id,
            None => self.new_id(facts.role, place.start),
        };
        facts.parent = place.parent;
        facts.start = place.start;
        facts.end = place.end.max(place.start);
        self.spans.push(facts);
        self.spans.len() - 1
    }

    /// Makes an id from when a step began, so that it stays the same when later steps arrive.
    fn new_id(&mut self, role: Role, start: u64) -> SpanId {
        let mut hasher = blake3::Hasher::new();
        hasher.update(role.as_str().as_bytes());
        hasher.update(&start.to_le_bytes());
        // Steps that begin together are told apart by their position.
        let mut id = span_id_of(&hasher);
        while !self.used_ids.insert(id) {
            id = span_id_of(hasher.update(&(self.spans.len() as u64).to_le_bytes()));
        }
        id
    }
}

fn span_id_of(hasher: &blake3::Hasher) -> SpanId {
    let mut id = SpanId::default();
    hasher.finalize_xof().fill(&mut id.0);
    id
}

/// What each model call is known to have said and asked for.
fn outputs<'a>(steps: &Steps<'_, 'a>) -> Vec<Vec<MessagePart<'a>>> {
    let mut outputs = Vec::new();
    let mut requester_by_id = HashMap::default();
    for (index, reply) in steps.model_calls.iter().enumerate() {
        let mut seen_texts = HashSet::default();
        let mut parts = Vec::new();
        for &text in &reply.texts {
            if seen_texts.insert(text) {
                parts.push(MessagePart::ModelText(text));
            }
        }
        outputs.push(parts);
        requester_by_id.extend(reply.call_ids.iter().map(|&id| (id, index)));
    }

    for call in steps.tool_calls {
        let listed_by = requester_by_id.get(&call.call_id).copied();
        let Some(index) = listed_by.or_else(|| preceding_reply_with_text(steps, call)) else {
            continue;
        };
        outputs[index].push(MessagePart::Call {
            id: call.call_id,
            name: call.name,
            arguments: call.arguments,
        });
    }
    outputs
}

/// Assembly credits a call to the model call before it, unless that one has some output. A reply of
/// which only the text was recorded must therefore be given its calls here.
fn preceding_reply_with_text(steps: &Steps<'_, '_>, call: &ToolReport<'_>) -> Option<usize> {
    let replies = steps.model_calls;
    let index = replies
        .partition_point(|reply| reply.place.start <= call.place.start)
        .checked_sub(1)?;
    let reply = &replies[index];
    (!reply.texts.is_empty() && reply.call_ids.is_empty()).then_some(index)
}
