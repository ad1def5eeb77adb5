//! From a run's shape to its rows. Each module adds what it is named for.

mod actions;
mod approvals;
mod commitments;
mod constraints;
mod decisions;
mod envelopes;
mod experiments;
mod gaps;
mod influences;
mod interrupts;
mod offers;
mod overview;
mod plan;
mod spans;
mod state;
mod verdicts;

use foldhash::HashMap;
use untaken_codec::Records;
use untaken_dialects::{Evaluation, Step};
use untaken_model::{ClosedSet, GapKind, Mentions, Origin, Run, RunId, SpanId, Text, Time};
use untaken_privacy::{Keys, Raw, Summariser};
use untaken_vocabulary::{attribute, payload};

use self::gaps::Gaps;
use crate::shape::Shape;
use crate::{Rules, notes};

struct Builder<'b, 'a> {
    shape: &'b Shape<'a>,
    rules: &'b Rules,
    summariser: &'b Summariser<'b>,
    /// For each step that reports a call, that call's index, which is also its action's.
    call_of_step: HashMap<usize, usize>,
    gaps: Gaps,
    run: Run,
}

pub(crate) fn build(
    run_id: RunId,
    shape: &Shape<'_>,
    records: &Records,
    evaluations: &[Evaluation<'_>],
    rules: &Rules,
    keys: &Keys,
) -> Run {
    let mut summariser = Summariser::new(keys, &rules.privacy);
    notice(shape, &mut summariser);
    untaken_dialects::search::index(records, &mut summariser, shape.arena);
    let calls = shape.calls.iter().enumerate();
    let mut builder = Builder {
        shape,
        rules,
        summariser: &summariser,
        call_of_step: calls
            .flat_map(|(index, call)| call.steps().map(move |step| (step, index)))
            .collect(),
        gaps: Gaps::default(),
        run: Run {
            run_id,
            ..Run::default()
        },
    };
    builder.spans();
    builder.actions();
    builder.decisions();
    let is_waiting = builder.approvals();
    builder.stopped_calls();
    builder.states();
    builder.influences();
    builder.commitments();
    builder.experiments();
    builder.overview(is_waiting);
    builder.gaps(&records.losses);
    let mut run = builder.run;
    notes::add(&mut run, notes::read(evaluations, Some(shape), &summariser));
    let mentions = Some(Mentions {
        hashes: summariser.into_mentions(),
    })
    .filter(|it| !it.hashes.is_empty());
    Run {
        mentions: mentions.into_iter().collect(),
        ..run
    }
}

/// Shows the summariser all of the run's content before any of it is summarised.
pub(crate) fn notice(shape: &Shape<'_>, summariser: &mut Summariser<'_>) {
    notice_own_names(shape, summariser);
    for call in &shape.calls {
        let tool = summariser.name(call.tool.name).unwrap_or_default();
        summariser.notice_arguments(call.tool.arguments, &tool);
        summariser.notice(call.tool.result, &tool);
    }
    shape
        .unexecuted
        .iter()
        .for_each(|call| summariser.notice_arguments(call.arguments, ""));
    shape
        .heard
        .iter()
        .flat_map(|heard| [heard.value, heard.arguments])
        .for_each(|value| summariser.notice(value, ""));
    shape
        .heard
        .iter()
        .filter(|heard| heard.origin == Origin::User)
        .for_each(|heard| summariser.notice_message(heard.value));
    for step in &shape.steps {
        summariser.notice_person(step.user);
        summariser.notice_session(step.session);
        summariser.notice_session(step.thread);
        summariser.notice_attributes(step.unknown);
        if step.role != untaken_model::Role::Tool {
            summariser.notice(step.tool.arguments, "");
            summariser.notice(step.tool.result, "");
        }
        if step.own.is_some() {
            summariser.notice(step.input, "");
            summariser.notice_message(step.input);
            for name in [payload::STATE, payload::PROPOSED] {
                summariser.notice(step.own.get(name).unfolded(shape.arena), "");
            }
            summariser.notice_person(step.own.get(attribute::PRINCIPAL));
            list(step.own.get(attribute::ENTITY_REFS), shape)
                .iter()
                .for_each(|&it| summariser.notice_entity_ref(it));
            summariser.notice_entity_ref(step.own.get(attribute::MUTATION_ID));
        }
    }
    // Last, so that one who is also a customer can be found as that.
    shape
        .steps
        .iter()
        .for_each(|step| summariser.notice_approver(step.own.get(attribute::APPROVAL_APPROVER)));
    shape
        .steps
        .iter()
        .filter_map(|step| step.resume)
        .for_each(|resume| summariser.notice_approver(resume.approver));
}

/// The names that the developer gave to things, and the words of each agent's instructions.
fn notice_own_names(shape: &Shape<'_>, summariser: &mut Summariser<'_>) {
    for step in &shape.steps {
        for name in [
            step.service,
            step.workflow,
            step.agent,
            step.tool.name,
            step.model.name,
        ] {
            summariser.notice_own_name(name);
        }
        let candidates = step
            .own
            .get(attribute::DECISION_CANDIDATES)
            .json(shape.arena);
        candidates
            .items()
            .iter()
            .for_each(|candidate| summariser.notice_own_name(candidate.get("name")));
    }
    shape
        .calls
        .iter()
        .for_each(|call| summariser.notice_own_name(call.tool.name));
    for turn in shape.turns.iter().filter(|turn| turn.number == 1) {
        turn.call
            .offered
            .iter()
            .for_each(|offer| summariser.notice_own_name(offer.name));
        turn.call
            .instruction_texts(shape.arena)
            .into_iter()
            .for_each(|text| summariser.notice_own_words(text));
    }
}

/// An attribute that should be an array, and may be JSON text or a single value.
fn list<'a>(value: Raw<'a>, shape: &Shape<'a>) -> &'a [Raw<'a>] {
    match value.json(shape.arena) {
        list if list.is_list() || list.is_null() => list.items(),
        single => std::slice::from_ref(shape.arena.alloc(single)),
    }
}

fn started_at(step: &Step<'_>) -> Option<Time> {
    step.has_clock().then_some(Time(step.start as i64))
}

fn duration_ns(step: &Step<'_>) -> Option<i64> {
    (step.has_clock() && !step.is_missing)
        .then(|| (step.end - step.start).try_into().ok())
        .flatten()
}

fn milliseconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / 1e6
}

impl Builder<'_, '_> {
    /// A value of a closed set. One outside the set reads `other`, is counted, and is noted in `others` as it was sent.
    fn member<S: ClosedSet>(
        &mut self,
        value: Raw<'_>,
        name: &str,
        span: SpanId,
        others: &mut Option<Text>,
    ) -> Option<S> {
        value.some()?.member_of().or_else(|| {
            let sent = self.summariser.label(value).unwrap_or_default();
            let note = compact_str::format_compact!("{name}={sent}");
            self.gaps
                .add_at(GapKind::UnknownValue, span, Some(note.clone()));
            *others = Some(
                others
                    .take()
                    .map_or(note.clone(), |earlier| earlier + "; " + &note),
            );
            S::parse("other")
        })
    }

    /// One of our own attributes that is a value of a closed set.
    fn own_member<S: ClosedSet>(
        &mut self,
        own: Raw<'_>,
        name: &str,
        span: SpanId,
        others: &mut Option<Text>,
    ) -> Option<S> {
        self.member(own.get(name), name, span, others)
    }

    /// One of our own attributes that is an authored line.
    fn own_line(&mut self, own: Raw<'_>, name: &'static str, span: SpanId) -> Option<Text> {
        let line = self.summariser.line(own.get(name))?;
        if line.was_cut {
            self.gaps
                .add_at(GapKind::LineCut, span, Some(Text::const_new(name)));
        }
        Some(line.text)
    }

    /// The step that an attribute names. If it never arrived, that is a gap.
    fn named_step(&mut self, id: Raw<'_>) -> Option<(SpanId, Option<usize>)> {
        let id = id.span_id()?;
        let step = self.shape.tree.find(id);
        if step.is_none() {
            self.gaps.add_at(GapKind::SpanMissing, id, None);
        }
        Some((id, step))
    }
}
