//! Which results fed which arguments. Coming earlier, or being in the prompt, earns a result nothing: one of its
//! distinctive values must reappear.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use untaken_dialects::{Part, Step};
use untaken_model::{Origin, Role, SpanId};
use untaken_privacy::{Raw, Segment, ValueId, ValueIndex};

use crate::shape::{Shape, is_answer_tool};

/// Past this many sources a value is a constant of the domain, and listing all would grow with the run's square.
const MAX_SOURCES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    /// By index in the shape's `heard`, `calls` and `steps`.
    Heard(usize),
    Call(usize),
    Observation(usize),
    /// What the run was started with, where no user's message was captured.
    Input,
}

/// One argument and where its value came from, the earliest source first.
pub(crate) struct Flow<'a> {
    /// The action; or for a call that never ran, the model call that asked for it.
    pub(crate) user: SpanId,
    pub(crate) path: &'a [Segment<'a>],
    pub(crate) sources: &'a [Source],
    pub(crate) is_capped: bool,
}

pub(crate) struct Flows<'a> {
    pub(crate) arguments: Vec<Flow<'a>>,
    /// The sources that a reply quotes.
    pub(crate) quoted: Vec<Source>,
}

/// A call, as something that uses values.
struct User<'a> {
    id: SpanId,
    arguments: Raw<'a>,
    start: u64,
    calls_before: usize,
    /// The model call whose output shows it.
    turn: Option<usize>,
}

fn users<'a>(shape: &Shape<'a>) -> Vec<User<'a>> {
    let ran = shape.calls.iter().enumerate().map(|(index, call)| {
        let turn = call
            .turn
            .map(|(turn, _)| turn)
            .filter(|&turn| shape.turns[turn].call.said.is_some());
        User {
            id: call.id,
            arguments: call.tool.arguments,
            start: call.start,
            calls_before: index,
            turn,
        }
    });
    // A call that was refused on resuming was asked for in another trace.
    let has_asked = |turn: usize| {
        shape.turns[turn]
            .call
            .said
            .iter()
            .flatten()
            .any(|part| matches!(part, Part::Call { .. }))
    };
    let held = shape
        .unexecuted
        .iter()
        .filter(|call| has_asked(call.turn))
        .map(|call| {
            let Step { id, start, .. } = shape.steps[shape.turns[call.turn].step];
            User {
                id,
                arguments: call.arguments,
                start,
                calls_before: shape.calls_before(start),
                turn: Some(call.turn),
            }
        });
    ran.chain(held).collect()
}

struct Content<'a> {
    source: Source,
    available_at: u64,
    value: Raw<'a>,
    /// What was asked for. A result that repeats its own argument is not where that value came from.
    echo: Raw<'a>,
    is_message: bool,
}

pub(crate) fn trace<'a>(shape: &Shape<'a>) -> Flows<'a> {
    let mut index = ValueIndex::default();
    let (arena, users, mut wanted) = (shape.arena, users(shape), ArenaVec::new_in(shape.arena));
    for user in &users {
        user.arguments.leaves(&mut |path, leaf| {
            let key = path.iter().rev().find_map(|it| {
                if let Segment::Field(key) = it {
                    Some(*key)
                } else {
                    None
                }
            });
            let mut values = ArenaVec::new_in(arena);
            index.add(key.unwrap_or_default(), leaf, &mut |value| {
                values.push(value)
            });
            if !values.is_empty() {
                wanted.push((user, &*arena.alloc_slice_copy(path), values));
            }
        });
    }
    let mut replies = Vec::new();
    for turn in &shape.turns {
        for part in turn.call.said.iter().flatten() {
            let reply = match *part {
                Part::Reply(text) => text,
                Part::Call {
                    name, arguments, ..
                } if is_answer_tool(name) => arguments.json(shape.arena),
                _ => continue,
            };
            let at = shape.steps[turn.step].start;
            reply.leaves(&mut |_, text| {
                index.add_ids_in(text, &mut |value| replies.push((at, value)))
            });
        }
    }

    // What came after the last call and the last reply fed nothing, and need not be searched.
    let last_use = users
        .iter()
        .map(|user| user.start)
        .chain(replies.iter().map(|&(at, _)| at))
        .max()
        .unwrap_or(0);
    let mut contents = contents(shape);
    contents.retain(|content| content.available_at <= last_use);
    let holders = holders(&index, &contents, arena);
    let before = |value: ValueId, time: u64| {
        let holders = &holders[value];
        &holders[..holders.partition_point(|&content| contents[content].available_at <= time)]
    };
    let mut found = Vec::new();
    let arguments = wanted.into_iter().filter_map(|(user, path, values)| {
        // Calls that were chosen together cannot have seen each other's results.
        let could_feed = |&content: &usize| match contents[content].source {
            Source::Call(call) => {
                call < user.calls_before
                    && shape.calls[call]
                        .turn
                        .is_none_or(|(turn, _)| Some(turn) != user.turn)
            }
            _ => true,
        };
        let mut is_capped = false;
        for all in values.into_iter().map(|value| before(value, user.start)) {
            let latest = &all[all.len().saturating_sub(MAX_SOURCES - 1)..];
            is_capped |= all.len() > MAX_SOURCES;
            found.extend(
                all.first()
                    .into_iter()
                    .chain(latest)
                    .copied()
                    .filter(could_feed),
            );
        }
        found.sort_unstable();
        let mut sources = ArenaVec::from_iter_in(
            found.drain(..).map(|content| contents[content].source),
            arena,
        );
        // The user is one source, however many of their messages hold the value.
        let mut has_user = false;
        sources.dedup();
        sources
            .retain(|&source| !is_user(shape, source) || !std::mem::replace(&mut has_user, true));
        (!sources.is_empty()).then_some(Flow {
            user: user.id,
            path,
            sources: sources.into_bump_slice(),
            is_capped,
        })
    });
    let quoted = replies
        .into_iter()
        .filter_map(|(at, value)| Some(contents[*before(value, at).first()?].source));
    Flows {
        quoted: quoted.collect(),
        arguments: arguments.collect(),
    }
}

pub(crate) fn is_user(shape: &Shape<'_>, source: Source) -> bool {
    matches!(source, Source::Heard(index) if shape.heard[index].origin == Origin::User)
        || source == Source::Input
}

/// Everything that a value could have come from, in the order that it became available.
fn contents<'a>(shape: &Shape<'a>) -> Vec<Content<'a>> {
    let content = |source, available_at, value, echo| Content {
        source,
        available_at,
        value,
        echo,
        is_message: is_user(shape, source),
    };
    let heard = shape
        .heard
        .iter()
        .enumerate()
        .map(|(index, it)| content(Source::Heard(index), it.at, it.value, it.arguments));
    let calls = shape.calls.iter().enumerate();
    let calls = calls.map(|(index, it)| {
        content(
            Source::Call(index),
            shape.answered_at(it),
            it.tool.result,
            it.tool.arguments,
        )
    });
    let observations = shape
        .steps
        .iter()
        .enumerate()
        .filter(|(_, step)| step.role == Role::Observation);
    let observations = observations.map(|(index, step)| {
        content(
            Source::Observation(index),
            step.end,
            step.tool.result,
            Raw::NULL,
        )
    });
    let mut contents: Vec<_> = heard
        .chain(calls)
        .chain(observations)
        .filter(|content| content.value.is_some())
        .collect();
    if !contents.iter().any(|content| content.is_message) {
        let started = shape
            .tree
            .top_down
            .iter()
            .map(|&index| &shape.steps[index])
            .find(|step| step.input.is_some());
        contents.extend(started.map(|step| {
            content(
                Source::Input,
                step.start,
                step.input.unfolded(shape.arena),
                Raw::NULL,
            )
        }));
    }
    contents.sort_by_key(|content| content.available_at);
    contents
}

/// For each value, the contents that hold it, in order.
fn holders<'a>(
    index: &ValueIndex,
    contents: &[Content<'_>],
    arena: &'a Bump,
) -> Vec<ArenaVec<'a, usize>> {
    let mut holders = vec![ArenaVec::new_in(arena); index.count()];
    let mut last_seen_in = vec![usize::MAX; index.count()];
    for (at, content) in contents.iter().enumerate() {
        index.find_in_message(content.echo, &mut |value| last_seen_in[value] = at);
        let mut found = |value: ValueId| {
            if std::mem::replace(&mut last_seen_in[value], at) != at {
                holders[value].push(at);
            }
        };
        match content.is_message {
            true => content
                .value
                .leaves(&mut |_, text| index.find_in_message(text, &mut found)),
            false => index.find_in_result(content.value, &mut found),
        }
    }
    holders
}
