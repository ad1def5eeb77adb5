//! Runs every dialect over each span of a run.

use std::sync::LazyLock;

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use memchr::memmem::Finder;
use untaken_codec::Records;
use untaken_codec::proto::{LogRecord, Span, Status};
use untaken_model::{Role, SpanId};
use untaken_privacy::Raw;

use crate::attributes::{self, Attributes, text};
use crate::events::{self, Event};
use crate::history::History;
use crate::messages::{self, Speaker};
use crate::reading::Reading;
use crate::{
    Offer, Step, Withheld, adk, genai, langchain, mcp, offers, openinference, openllmetry, own,
    pydantic, vercel,
};

const DIALECTS: [fn(&mut Reading<'_>); 10] = [
    own::read,
    openllmetry::read,
    openinference::read,
    vercel::read,
    genai::read,
    adk::read,
    pydantic::read,
    mcp::read,
    events::read,
    langchain::read,
];

/// A record that any dialect reads as an interrupt holds one of these.
const INTERRUPT_MARKS: [&str; 3] = ["Interrupt", "ApprovalRequired", "\"approvals\""];

/// A quick test on encoded bytes. It is true for every record that a dialect reads as an interrupt.
pub fn may_mark_interrupt(bytes: &[u8]) -> bool {
    static FINDERS: LazyLock<[Finder<'static>; 3]> =
        LazyLock::new(|| INTERRUPT_MARKS.map(Finder::new));
    FINDERS.iter().any(|finder| finder.find(bytes).is_some())
}

/// What each span says, in order of their start.
pub fn translate<'a>(records: &'a Records, arena: &'a Bump) -> Vec<Step<'a>> {
    let mut translator = Translator {
        arena,
        history: History::default(),
        offers: HashMap::default(),
    };
    let logs_of = |id: SpanId| {
        let from = records
            .logs
            .partition_point(|log| SpanId::from_bytes(&log.span_id) < Some(id));
        let count = records.logs[from..].partition_point(|log| log.span_id == id.0[..]);
        &records.logs[from..from + count]
    };
    let origins: Vec<_> = (records.origins.iter())
        .map(|(resource, scope)| {
            (
                attributes::map(&resource.attributes, arena),
                text(&scope.name, arena),
            )
        })
        .collect();
    let mut steps = Vec::with_capacity(records.spans.len());
    for record in &records.spans {
        let (span, (resource, scope)) = (&record.span, origins[record.origin]);
        let mut step = Step {
            id: record.id,
            parent: SpanId::from_bytes(&span.parent_span_id),
            start: span.start,
            end: span.end.max(span.start),
            name: text(&span.name, arena).into(),
            scope: scope.into(),
            service: resource.get("service.name"),
            release: resource.get("service.version"),
            dropped: dropped(span, logs_of(record.id)),
            has_remote_parent: record.has_remote_parent,
            differing_copies: record.differing_copies,
            ..Step::default()
        };
        if let Some(status) = span
            .status
            .as_ref()
            .filter(|status| status.code == Status::ERROR)
        {
            step.fault.in_status = true;
            step.fault.is_marked = true;
            step.fault.text = Raw::from(text(&status.message, arena)).non_empty();
        }
        let events = span.events.iter().map(|event| Event::of_span(event, arena));
        let events = events.chain(
            logs_of(record.id)
                .iter()
                .map(|log| Event::of_log(log, arena)),
        );
        let step = steps.push_mut(translator.read(
            step,
            Attributes::new(&span.attributes, arena),
            events.collect(),
        ));
        // A process that serves one conversation may name it once, on its resource.
        step.session.fill(resource.get("session.id"));
        step.user.fill(resource.get("user.id"));
    }
    if !records.logs.is_empty() {
        let arrived: HashSet<_> = records.spans.iter().map(|record| Some(record.id)).collect();
        let by_span = records.logs.chunk_by(|a, b| a.span_id == b.span_id);
        let mut strays: Vec<_> = by_span
            .filter(|logs| !arrived.contains(&SpanId::from_bytes(&logs[0].span_id)))
            .collect();
        strays.sort_by_key(|logs| (logs[0].time, logs[0].observed_time));
        steps.extend(
            strays
                .into_iter()
                .filter_map(|logs| translator.read_strays(logs)),
        );
        steps.sort_by_key(|step| step.start);
    }
    steps
}

/// How many attributes and events the sender's limits dropped from a span and its log records.
fn dropped(span: &Span, logs: &[LogRecord]) -> u32 {
    let of_events = span.events.iter().map(|event| event.dropped_attributes);
    let of_logs = logs.iter().map(|log| log.dropped_attributes);
    of_events
        .chain(of_logs)
        .chain([span.dropped_attributes, span.dropped_events])
        .fold(0, u32::saturating_add)
}

struct Translator<'a> {
    arena: &'a Bump,
    history: History<'a>,
    /// The same definitions come with every model call.
    offers: HashMap<Raw<'a>, &'a [Offer<'a>]>,
}

impl<'a> Translator<'a> {
    fn read(
        &mut self,
        step: Step<'a>,
        attributes: Attributes<'a>,
        events: Vec<Event<'a>>,
    ) -> Step<'a> {
        let arena = self.arena;
        let null = Raw::NULL;
        let mut span = Reading {
            arena,
            attributes,
            events,
            step,
            role: None,
            input: null,
            output: null,
            offers: null,
        };
        events::merge_attributes(&mut span);
        span.step.hidden = span.attributes.take_redacted();
        DIALECTS.iter().for_each(|read| read(&mut span));

        let Reading {
            mut step,
            attributes,
            input,
            output,
            offers,
            role,
            ..
        } = span;
        step.role = role.unwrap_or_default();
        step.unknown = attributes.into_rest(arena);
        if matches!(step.role, Role::Model | Role::Agent) {
            step.model.input = input;
            step.model.heard = self.history.news(input, arena);
            if offers.is_some() {
                step.model.offered = self
                    .offers
                    .entry(offers)
                    .or_insert_with(|| offers::read(offers, arena));
            }
        }
        if step.role == Role::Model {
            // Text that does not parse was cut by the sender's limit on length, and is as good as absent.
            let output = output.json(arena);
            step.model.said = output
                .some()
                .filter(|output| !output.is_text())
                .map(|output| messages::parts(output, Speaker::Model, arena));
            step.cut.extend(
                (input.is_cut_json() && !input.ends_with("]") && input.json(arena).is_text())
                    .then_some(Withheld::Input),
            );
            step.cut
                .extend(output.is_cut_json().then_some(Withheld::Output));
        }
        if matches!(step.role, Role::Tool | Role::Observation | Role::Approval) {
            let (result, is_error) = self.history.unwrap(step.tool.result, arena);
            step.tool.result = result.unfolded(arena);
            step.tool.arguments = step.tool.arguments.unfolded(arena);
            step.fault.is_marked |= is_error;
            step.cut
                .extend(step.tool.arguments.is_cut_json().then_some(Withheld::Input));
            let is_closed = step.tool.result.ends_with("}") || step.tool.result.ends_with("]");
            step.cut
                .extend((step.tool.result.is_cut_json() && !is_closed).then_some(Withheld::Output));
        }
        step
    }

    /// Log records whose span has not arrived count if they tell of a model call or a verdict.
    fn read_strays(&mut self, logs: &'a [LogRecord]) -> Option<Step<'a>> {
        let events: Vec<_> = logs
            .iter()
            .map(|log| Event::of_log(log, self.arena))
            .collect();
        let (start, end) = (events.first()?.time, events.last()?.time);
        let id = SpanId::from_bytes(&logs.first()?.span_id).unwrap_or_default();
        let step = Step {
            id,
            is_missing: true,
            start,
            end: end.max(start),
            ..Step::default()
        };
        Some(self.read(step, Attributes::default(), events))
            .filter(|it| it.role != Role::Other || !it.verdicts.is_empty())
    }
}
