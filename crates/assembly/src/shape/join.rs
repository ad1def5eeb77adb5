//! Joins what models asked for to what ran, and to the results that they were shown.

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use untaken_dialects::{Fault, Part, Step, ToolCall};
use untaken_model::{ActionKind, Origin, Role};
use untaken_privacy::Raw;

use super::waiting::{Key, Waiting};
use super::{Call, Tree, Turn, derived_id};
use crate::outcome::is_refusal;

/// Tools by which a framework has the model give its answer. They are replies, not actions.
pub(crate) fn is_answer_tool(name: Raw<'_>) -> bool {
    name.is("final_answer") || name.starts_with("final_result")
}

pub(super) struct Joined<'a> {
    pub(super) calls: Vec<Call<'a>>,
    pub(super) unexecuted: Vec<Unexecuted<'a>>,
    pub(super) heard: Vec<Heard<'a>>,
}

/// A call that a model asked for and that never ran.
pub(crate) struct Unexecuted<'a> {
    pub(crate) turn: usize,
    pub(crate) call_id: Raw<'a>,
    pub(crate) name: Raw<'a>,
    pub(crate) arguments: Raw<'a>,
    pub(crate) stopped_by: Option<Stopper>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stopper {
    Policy,
    Person,
}

/// A user's message, or a result from another trace.
pub(crate) struct Heard<'a> {
    pub(crate) origin: Origin,
    pub(crate) at: u64,
    pub(crate) value: Raw<'a>,
    pub(crate) call_id: Raw<'a>,
    /// The name and the arguments of the call that gave the result.
    pub(crate) name: Raw<'a>,
    pub(crate) arguments: Raw<'a>,
}

struct Request<'a> {
    turn: (usize, usize),
    id: Raw<'a>,
    name: Raw<'a>,
    arguments: Raw<'a>,
    is_claimed: bool,
    /// When a model was shown its result, the result, and whether that was marked as an error.
    answer: Option<(u64, Raw<'a>, bool)>,
}

struct Joiner<'s, 'a> {
    steps: &'s [Step<'a>],
    tree: &'s Tree<'a>,
    turns: &'s [Turn<'a>],
    arena: &'a Bump,
    requests: Vec<Request<'a>>,
    unclaimed: Waiting<'a>,
    unanswered: Waiting<'a>,
    /// For each agent's loop, its latest turn, if that turn's output was not captured.
    silent_turns: HashMap<Option<usize>, Option<usize>>,
    /// Calls that appear in a history, by id.
    retold: HashMap<Raw<'a>, (Raw<'a>, Raw<'a>)>,
    /// When each tool span began, by its call's id.
    began: HashMap<Raw<'a>, u64>,
    /// Agent spans that stand for a call.
    delegates: HashSet<usize>,
    heard: Vec<Heard<'a>>,
    /// Results that answer no request of this trace, by call id.
    loose_answers: Vec<(u64, Raw<'a>, Raw<'a>, bool)>,
}

pub(super) fn join<'a>(
    steps: &[Step<'a>],
    tree: &Tree<'a>,
    turns: &[Turn<'a>],
    mut calls: Vec<Call<'a>>,
    arena: &'a Bump,
) -> Joined<'a> {
    let mut joiner = Joiner {
        steps,
        tree,
        turns,
        arena,
        requests: Vec::new(),
        unclaimed: Waiting::default(),
        unanswered: Waiting::default(),
        silent_turns: HashMap::default(),
        retold: HashMap::default(),
        began: calls
            .iter()
            .filter_map(|call| Some((call.tool.call_id.some()?, call.start)))
            .collect(),
        delegates: HashSet::default(),
        heard: Vec::new(),
        loose_answers: Vec::new(),
    };
    let has_tool_spans = !calls.is_empty();
    let mut claims: Vec<Option<usize>> = vec![None; calls.len()];
    let (mut next_turn, mut next_call) = (0, 0);
    for (index, step) in steps.iter().enumerate() {
        if turns.get(next_turn).is_some_and(|turn| turn.step == index) {
            joiner.turn(next_turn);
            next_turn += 1;
        } else if calls
            .get(next_call)
            .is_some_and(|call| call.step == Some(index))
            && step.role == Role::Tool
        {
            claims[next_call] = joiner.claim(&mut calls[next_call], index);
            next_call += 1;
        } else if step.role == Role::Agent {
            if let Some((call, request)) = joiner.delegate(index) {
                calls.push(call);
                claims.push(Some(request));
            }
            joiner.hear(index, &step.model.heard);
        }
    }
    for (call, claim) in calls.iter_mut().zip(claims) {
        // A skewed clock can put a tool's span before the model's.
        let late = || {
            joiner
                .unclaimed
                .take(Key::Id(call.tool.call_id), |request| {
                    !joiner.requests[request].is_claimed
                })
        };
        claim
            .or_else(late)
            .into_iter()
            .for_each(|request| joiner.complete(call, request));
    }
    joiner.place_loose_answers(&mut calls);
    let unexecuted = joiner.spanless(&mut calls, has_tool_spans);
    calls.retain(|call| !is_answer_tool(call.tool.name));

    Joined {
        calls,
        unexecuted,
        heard: joiner.heard,
    }
}

impl<'a> Joiner<'_, 'a> {
    fn turn(&mut self, index: usize) {
        let turn = &self.turns[index];
        self.hear(turn.step, &turn.call.heard);
        self.silent_turns.insert(
            self.tree.nodes[turn.step].scope,
            turn.call.said.is_none().then_some(index),
        );
        for (ordinal, &part) in turn.call.said.iter().flatten().enumerate() {
            if let Part::Result { .. } = part {
                // The provider ran this tool itself, inside the model call.
                self.hear(turn.step, &[part]);
            }
            let Part::Call {
                id,
                name,
                arguments,
            } = part
            else {
                continue;
            };
            let (request, arguments) = (self.requests.len(), arguments.unfolded(self.arena));
            let handoff = name.starts_with("transfer_to_").then_some(Key::Handoff);
            let keys = [
                id.some().map(Key::Id),
                Some(Key::Arguments(name, arguments)),
                Some(Key::Name(name)),
                handoff,
            ];
            keys.into_iter()
                .flatten()
                .for_each(|key| self.unclaimed.add(key, index, request));
            self.unanswered
                .add(id.some().map_or(Key::Name(name), Key::Id), index, request);
            self.requests.push(Request {
                turn: (index, ordinal),
                id,
                name,
                arguments,
                is_claimed: false,
                answer: None,
            });
        }
    }

    fn hear(&mut self, step: usize, parts: &[Part<'a>]) {
        let (node, at) = (self.tree.nodes[step], self.steps[step].start);
        // What a sub-agent hears from "the user" is its caller's words.
        let is_delegated = node.tool.is_some()
            || [node.scope, Some(step)]
                .iter()
                .flatten()
                .any(|it| self.delegates.contains(it));
        for (&part, at) in parts.iter().zip(self.known_by(parts, at)) {
            match part {
                Part::User(value) if !is_delegated => {
                    self.heard.push(Heard {
                        origin: Origin::User,
                        at,
                        value,
                        call_id: Raw::NULL,
                        name: Raw::NULL,
                        arguments: Raw::NULL,
                    });
                }
                Part::Call {
                    id,
                    name,
                    arguments,
                } => _ = self.retold.insert(id, (name, arguments)),
                Part::Result {
                    id,
                    name,
                    value,
                    is_error,
                } => {
                    match self
                        .unanswered
                        .take(id.some().map_or(Key::Name(name), Key::Id), |_| true)
                    {
                        Some(request) => {
                            self.requests[request].answer = Some((at, value, is_error))
                        }
                        None => self.loose_answers.push((at, id, value, is_error)),
                    }
                }
                Part::User(_) | Part::Reply(_) => {}
            }
        }
    }

    /// When each part was known at the latest. A resumed run begins with a call that another trace chose, and only
    /// the history after it shows what was known before it.
    fn known_by(&self, parts: &[Part<'a>], heard_at: u64) -> Vec<u64> {
        let mut times = vec![heard_at; parts.len()];
        let mut at = heard_at;
        for (part, time) in parts.iter().zip(&mut times).rev() {
            if let Part::Call { id, .. } = *part
                && !self.unanswered.has_had(Key::Id(id))
            {
                at = at.min(self.began.get(&id).copied().unwrap_or(at));
            }
            *time = at;
        }
        times
    }

    fn take(&mut self, key: Key<'a>, id: Raw<'a>) -> Option<usize> {
        let requests = &self.requests;
        let fits =
            |it: &Request<'a>| !it.is_claimed && (id.is_null() || it.id.is_null() || it.id == id);
        let request = self
            .unclaimed
            .take(key, |request| fits(&requests[request]))?;
        self.requests[request].is_claimed = true;
        Some(request)
    }

    fn claim(&mut self, call: &mut Call<'a>, step: usize) -> Option<usize> {
        let ToolCall {
            call_id,
            name,
            arguments,
            is_handoff,
            ..
        } = call.tool;
        let keys = [
            Key::Id(call_id),
            Key::Arguments(name, arguments),
            Key::Name(name),
        ];
        let request = keys
            .into_iter()
            .chain(is_handoff.then_some(Key::Handoff))
            .find_map(|key| self.take(key, call_id));
        // With no messages to go by, a tool was chosen by the model call before it.
        call.turn = self
            .silent_turns
            .get(&self.tree.nodes[step].scope)
            .copied()
            .flatten()
            .map(|turn| (turn, 0));
        request
    }

    /// Some frameworks run a sub-agent with no tool span around it.
    fn delegate(&mut self, index: usize) -> Option<(Call<'a>, usize)> {
        let step = &self.steps[index];
        let request = self.take(Key::Name(step.agent.some()?), Raw::NULL)?;
        self.delegates.insert(index);
        let agent = self.tree.nodes[self.turns[self.requests[request].turn.0].step].agent;
        Some((
            Call {
                kind: ActionKind::SubAgent,
                agent,
                ..Call::of_step(index, step, self.tree)
            },
            request,
        ))
    }

    fn complete(&mut self, call: &mut Call<'a>, request: usize) {
        let request = &mut self.requests[request];
        request.is_claimed = true;
        call.turn = Some(request.turn);
        call.tool.call_id.fill(request.id);
        if call.tool.is_handoff || call.tool.name.is_null() {
            call.tool.name = request.name;
        }
        call.take_content(request.arguments, Raw::NULL);
        // A result with no id may be that of another call of the tool.
        call.heard_at = request
            .answer
            .filter(|_| request.id.is_some())
            .map(|(at, ..)| at);
        request
            .answer
            .into_iter()
            .for_each(|(_, value, is_error)| answer(call, value, is_error, self.arena));
    }

    /// A result with no request is that of a tool span whose request was cut, or else of another trace.
    fn place_loose_answers(&mut self, calls: &mut [Call<'a>]) {
        if self.loose_answers.is_empty() {
            return;
        }
        let ours: HashMap<_, _> = calls
            .iter()
            .enumerate()
            .map(|(index, call)| (call.tool.call_id, index))
            .collect();
        let requested: HashSet<_> = self.requests.iter().map(|request| request.id).collect();
        let unnamed = calls.iter().filter(|call| call.tool.call_id.is_null());
        let results: HashSet<_> = unnamed.map(|call| call.tool.result).collect();
        // An adapter and stock instrumentation each retell the history.
        let mut retold = HashSet::default();
        for &(at, call_id, value, is_error) in &self.loose_answers {
            if let Some(&index) = ours.get(&call_id).filter(|_| call_id.is_some()) {
                answer(&mut calls[index], value, is_error, self.arena);
                calls[index].heard_at.get_or_insert(at);
            } else if call_id.is_null() || !requested.contains(&call_id) && retold.insert(call_id) {
                let (name, arguments) = self.retold.get(&call_id).copied().unwrap_or_default();
                let arguments = arguments.unfolded(self.arena);
                let value = value.unfolded(self.arena);
                if !results.contains(&value) {
                    self.heard.push(Heard {
                        origin: Origin::History,
                        at,
                        value,
                        call_id,
                        name,
                        arguments,
                    });
                }
            }
        }
    }

    /// A run that resumes with a refusal shows it only as the last result in its first model call's history.
    fn refused_on_resuming(&self, calls: &[Call<'a>]) -> Vec<Unexecuted<'a>> {
        let Some(first) = self.turns.first() else {
            return Vec::new();
        };
        let heard = self.steps[..first.step]
            .iter()
            .flat_map(|step| &step.model.heard)
            .chain(&first.call.heard);
        let last_results = heard.rev().map_while(|part| {
            if let Part::Result { id, value, .. } = *part {
                Some((id, value))
            } else {
                None
            }
        });
        let refused = last_results.filter(|&(id, value)| {
            is_refusal(value) && calls.iter().all(|call| call.tool.call_id != id)
        });
        let unexecuted = refused.filter_map(|(call_id, _)| {
            let &(name, arguments) = self.retold.get(&call_id)?;
            Some(Unexecuted {
                turn: 0,
                call_id,
                name,
                arguments: arguments.unfolded(self.arena),
                stopped_by: Some(Stopper::Person),
            })
        });
        unexecuted.collect()
    }

    /// Adds the requests that ran without leaving a span, and returns those that did not run.
    fn spanless(&self, calls: &mut Vec<Call<'a>>, has_tool_spans: bool) -> Vec<Unexecuted<'a>> {
        let is_framework = has_tool_spans || self.steps.iter().any(|step| step.role == Role::Agent);
        let is_paused = self
            .steps
            .iter()
            .any(|step| step.fault.is_interrupt || step.role == Role::Approval);
        let verdicts = self.steps.iter().flat_map(|step| &step.verdicts);
        let stopped: HashSet<_> = verdicts
            .filter(|it| !it.outcome.is("allow"))
            .map(|it| it.call_id.or(it.name))
            .collect();
        let mut unexecuted = if is_framework {
            self.refused_on_resuming(calls)
        } else {
            Vec::new()
        };
        for request in self
            .requests
            .iter()
            .filter(|it| !it.is_claimed && it.name.is_some() && !is_answer_tool(it.name))
        {
            let Request {
                turn,
                id,
                name,
                arguments,
                ..
            } = *request;
            let was_stopped = [id, name]
                .iter()
                .any(|key| key.is_some() && stopped.contains(key))
                || is_framework
                    && request
                        .answer
                        .is_some_and(|(_, value, _)| is_refusal(value));
            let is_handoff = name.starts_with("transfer_to_");
            if was_stopped
                || request.answer.is_none() && (has_tool_spans || is_paused) && !is_handoff
            {
                let is_person = request
                    .answer
                    .is_some_and(|(_, value, _)| value.first_word().among(&["user"]).is_some());
                let stopped_by = was_stopped.then_some(if is_person {
                    Stopper::Person
                } else {
                    Stopper::Policy
                });
                unexecuted.push(Unexecuted {
                    turn: turn.0,
                    call_id: id,
                    name,
                    arguments,
                    stopped_by,
                });
                continue;
            }
            let index = self.turns[turn.0].step;
            let step = &self.steps[index];
            let mut call = Call {
                id: derived_id(step.id, turn.1),
                parent: Some(step.id),
                turn: Some(turn),
                start: step.end,
                end: request.answer.map_or(step.end, |(at, ..)| at.max(step.end)),
                agent: self.tree.nodes[index].agent,
                tool: ToolCall {
                    name,
                    call_id: id,
                    arguments,
                    ..ToolCall::default()
                },
                fault: Fault::default(),
                ..Call::default()
            };
            request
                .answer
                .into_iter()
                .for_each(|(_, value, is_error)| answer(&mut call, value, is_error, self.arena));
            calls.push(call);
        }
        unexecuted
    }
}

/// The span's own result stands, since a framework may reword an error before the model sees it.
fn answer<'a>(call: &mut Call<'a>, value: Raw<'a>, is_error: bool, arena: &'a Bump) {
    if call.tool.result.is_null() {
        call.tool.result = value.unfolded(arena);
    }
    call.is_answered |= value.is_some() || call.step.is_none();
    call.fault.is_marked |= is_error;
}
