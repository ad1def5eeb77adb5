//! Checks each record by itself, so that a bad one costs nothing else, and groups the good ones by run.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;

use bytes::Bytes;
use prost::Message;
use serde::de::IgnoredAny;
use untaken_codec::loss::Loss;
use untaken_codec::proto::{AnyValue, KeyValue, LogRecord, Resource, Span, Value};
use untaken_codec::{Bundle, Group, MAX_NESTING, Rejection, loss};
use untaken_model::{RunId, SpanId, Tenant};
use untaken_vocabulary::attribute;

use crate::limits::Limits;
use crate::otlp::Signal;

/// How many records were refused for each reason.
#[derive(Clone, Debug, Default)]
pub struct Rejections(BTreeMap<Rejection, u64>);

impl Rejections {
    pub fn add(&mut self, rejection: Rejection, count: u64) {
        if count > 0 {
            *self.0.entry(rejection).or_default() += count;
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        other
            .iter()
            .for_each(|(rejection, count)| self.add(rejection, count));
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Rejection, u64)> {
        self.0.iter().map(|(&rejection, &count)| (rejection, count))
    }
}

impl fmt::Display for Rejections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each: Vec<_> = self
            .iter()
            .map(|(rejection, count)| format!("{count} rejected because {rejection}"))
            .collect();
        f.write_str(&each.join("; "))
    }
}

/// Checked records, by run.
pub struct Batch {
    limits: Limits,
    runs: BTreeMap<RunId, (Bundle, bool)>,
    bytes: usize,
    /// Kept to reuse its buffers.
    span: Span,
    pub rejections: Rejections,
    /// Records that were rejected and have been reported. The store has yet to count them.
    pub rejected_earlier: u64,
}

#[derive(Message)]
#[prost(skip_debug)]
struct Wire {
    #[prost(message, repeated, tag = "1")]
    groups: Vec<Group>,
    #[prost(uint32, tag = "2")]
    rejected_earlier: u32,
    /// The run of each group.
    #[prost(bytes = "vec", repeated, tag = "3")]
    run_ids: Vec<Vec<u8>>,
}

fn groups_of(
    (run_id, (bundle, _)): (RunId, (Bundle, bool)),
) -> impl Iterator<Item = (RunId, Group)> {
    bundle.groups.into_iter().map(move |group| (run_id, group))
}

/// The resource and the scope that a record was sent under.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub(crate) resource: Bytes,
    pub(crate) scope: Bytes,
}

impl Batch {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            runs: BTreeMap::new(),
            bytes: 0,
            span: Span::default(),
            rejections: Rejections::default(),
            rejected_earlier: 0,
        }
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// The size of the accepted records.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn run_ids(&self) -> impl Iterator<Item = RunId> {
        self.runs.keys().copied()
    }

    /// Each run's records, and whether its root span is among them.
    pub fn into_runs(self) -> impl Iterator<Item = (RunId, Bundle, bool)> {
        self.runs
            .into_iter()
            .map(|(run_id, (bundle, has_root))| (run_id, bundle, has_root))
    }

    /// Parts it by each resource's `untaken.tenant`. `own` takes the records that name none, and the rejections.
    pub fn by_tenant(
        mut self,
        own: &Tenant,
        may_write: impl Fn(&Tenant) -> bool,
    ) -> BTreeMap<Tenant, Self> {
        let mark = memchr::memmem::Finder::new(attribute::TENANT);
        let mut parts = BTreeMap::new();
        if self
            .runs
            .values()
            .flat_map(|(bundle, _)| &bundle.groups)
            .any(|it| mark.find(&it.resource).is_some())
        {
            let limits = self.limits;
            let whole = std::mem::replace(&mut self, Self::new(limits));
            (self.rejections, self.rejected_earlier) = (whole.rejections, whole.rejected_earlier);
            for (run_id, group) in whole.runs.into_iter().flat_map(groups_of) {
                match tenant_of(&group.resource)
                    .unwrap_or_else(|| Some(own.clone()))
                    .filter(&may_write)
                {
                    Some(tenant) if tenant == *own => self.add_group(Some(run_id), group),
                    Some(tenant) => parts
                        .entry(tenant)
                        .or_insert_with(|| Self::new(limits))
                        .add_group(Some(run_id), group),
                    None => {
                        let origin = Origin::default();
                        group
                            .spans
                            .iter()
                            .for_each(|span| self.refuse(&origin, Rejection::Tenant, span, false));
                        group
                            .logs
                            .iter()
                            .for_each(|log| self.refuse(&origin, Rejection::Tenant, log, true));
                    }
                }
            }
        }
        parts.insert(own.clone(), self);
        parts
    }

    /// For a request that is refused whole.
    pub fn keep_only_losses(&mut self) {
        for (bundle, has_root) in self.runs.values_mut() {
            for group in &mut bundle.groups {
                group.spans.clear();
                group.logs.clear();
            }
            *has_root = false;
        }
        self.rejections = Rejections::default();
    }

    /// Takes `untaken.tenant` out of each resource, so that every record goes to the tenant that it is sent to.
    pub fn forget_tenants(&mut self) {
        for group in self
            .runs
            .values_mut()
            .flat_map(|(bundle, _)| &mut bundle.groups)
        {
            if tenant_of(&group.resource).is_some()
                && let Ok(mut resource) = Resource::decode(group.resource.clone())
            {
                resource
                    .attributes
                    .retain(|attribute| attribute.key != attribute::TENANT.as_bytes());
                group.resource = resource.encode_to_vec().into();
            }
        }
    }

    /// The form in which `untaken import` hands a batch to a server.
    pub fn into_wire(self) -> Vec<u8> {
        let (run_ids, groups) = self
            .runs
            .into_iter()
            .flat_map(groups_of)
            .map(|(id, group)| (id.0.to_vec(), group))
            .unzip();
        Wire {
            groups,
            run_ids,
            rejected_earlier: u32::try_from(self.rejected_earlier).unwrap_or(u32::MAX),
        }
        .encode_to_vec()
    }

    /// Checks every record again, since the sender may have had other limits.
    pub fn from_wire(wire: Bytes, limits: Limits) -> Option<Self> {
        let Wire {
            groups,
            rejected_earlier,
            run_ids,
        } = Wire::decode(wire).ok()?;
        let mut batch = Self {
            rejected_earlier: rejected_earlier.into(),
            ..Self::new(limits)
        };
        for (at, group) in groups.into_iter().enumerate() {
            batch.add_group(run_ids.get(at).and_then(|id| RunId::from_bytes(id)), group);
        }
        Some(batch)
    }

    fn add_group(
        &mut self,
        run_id: Option<RunId>,
        Group {
            resource,
            scope,
            spans,
            logs,
            losses,
        }: Group,
    ) {
        let origin = Origin { resource, scope };
        spans
            .into_iter()
            .for_each(|span| self.add_span(&origin, span));
        logs.into_iter().for_each(|log| self.add_log(&origin, log));
        if let Some(run_id) = run_id.filter(|_| !losses.is_empty()) {
            self.group(run_id, &origin, false, 0).losses.extend(losses);
        }
    }

    pub(crate) fn add_span(&mut self, origin: &Origin, encoded: Bytes) {
        match self.check_span(encoded.clone()) {
            Ok((run_id, is_root)) => self
                .group(run_id, origin, is_root, encoded.len())
                .spans
                .push(encoded),
            Err(rejection) => self.refuse(origin, rejection, &encoded, false),
        }
    }

    pub(crate) fn add_log(&mut self, origin: &Origin, encoded: Bytes) {
        match check_log(encoded.clone()) {
            Ok(run_id) => self
                .group(run_id, origin, false, encoded.len())
                .logs
                .push(encoded),
            Err(rejection) => self.refuse(origin, rejection, &encoded, true),
        }
    }

    /// Counts a record as rejected, and leaves a loss on its run. `record` is its protobuf or its JSON.
    pub(crate) fn refuse(
        &mut self,
        origin: &Origin,
        rejection: Rejection,
        record: &[u8],
        is_log: bool,
    ) {
        self.rejections.add(rejection, 1);
        if matches!(rejection, Rejection::TraceId | Rejection::UntiedLog) {
            return;
        }
        // A span begins with its trace id, whatever is wrong with the rest.
        let leading = record
            .strip_prefix(b"\x0a\x10")
            .and_then(|rest| RunId::from_bytes(rest.get(..16)?));
        if let Some(run_id) =
            leading.or_else(|| loss::traces(record).next().map(|trace| trace.run_id))
        {
            self.group(run_id, origin, false, 0)
                .losses
                .push(Loss::of_record(rejection, record, is_log));
        }
    }

    /// A transcript has no trace id, so its loss is a run of its own.
    pub(crate) fn refuse_transcript(&mut self, text: &[u8]) {
        let holds = |key: &[u8]| memchr::memmem::find(text, key).is_some();
        if holds(b"\"messages\"")
            && holds(b"\"role\"")
            && let Some(run_id) = RunId::from_bytes(&blake3::hash(text).as_bytes()[..16])
        {
            self.group(run_id, &Origin::default(), false, 0)
                .losses
                .push(Loss::refused(Rejection::Transcript, None, false));
        }
    }

    /// Leaves a loss on each run that has a record in a body which is refused whole. It holds little of the body at a
    /// time, and stops where that cannot be read.
    pub fn refuse_body(&mut self, rejection: Rejection, signal: Signal, mut body: impl Read) {
        const STRIDE: u64 = 256 << 10;
        const MOST_RECORDS: usize = 100_000;
        let mut window = Vec::new();
        let mut seen = foldhash::HashSet::default();
        while seen.len() < MOST_RECORDS && signal != Signal::Metrics {
            let read = std::io::copy(&mut body.by_ref().take(STRIDE), &mut window);
            let is_last = !matches!(read, Ok(STRIDE));

            let found =
                loss::traces(&window).filter(|trace| seen.insert((trace.run_id, trace.span_id)));
            for trace in found {
                let loss = Loss::refused(rejection, trace.span_id, signal == Signal::Logs);
                self.group(trace.run_id, &Origin::default(), false, 0)
                    .losses
                    .push(loss);
            }
            if is_last {
                break;
            }
            // Ids at the very end may be cut short, so they are read again with what follows.
            window.drain(..window.len() - loss::LONGEST_IDS);
        }
    }

    fn group(&mut self, run_id: RunId, origin: &Origin, is_root: bool, bytes: usize) -> &mut Group {
        let (Bundle { groups, .. }, has_root) = self.runs.entry(run_id).or_default();
        *has_root |= is_root;
        self.bytes += bytes;
        if groups
            .last()
            .is_none_or(|last| last.resource != origin.resource || last.scope != origin.scope)
        {
            self.bytes += origin.resource.len() + origin.scope.len();
            groups.push(Group {
                resource: origin.resource.clone(),
                scope: origin.scope.clone(),
                ..Group::default()
            });
        }
        let last = groups.len() - 1;
        &mut groups[last]
    }

    fn check_span(&mut self, encoded: Bytes) -> Result<(RunId, bool), Rejection> {
        let span = &mut self.span;
        span.clear();
        span.merge(encoded).map_err(undecodable)?;
        let run_id = RunId::from_bytes(&span.trace_id).ok_or(Rejection::TraceId)?;
        SpanId::from_bytes(&span.span_id).ok_or(Rejection::SpanId)?;
        if !matches!(span.parent_span_id.len(), 0 | 8) {
            return Err(Rejection::ParentId);
        }
        check_nesting(
            span.attributes
                .iter()
                .chain(span.events.iter().flat_map(|event| &event.attributes)),
        )?;
        let limit = self.limits.candidates;
        let candidates = span
            .attributes
            .iter()
            .find(|it| it.key == attribute::DECISION_CANDIDATES.as_bytes());
        let count = match candidates.and_then(KeyValue::value) {
            Some(Value::Array(array)) => array.values.len(),
            Some(Value::Text(json)) if json.len() > limit => {
                serde_json::from_slice::<Vec<IgnoredAny>>(json).map_or(0, |it| it.len())
            }
            _ => 0,
        };
        if count > limit {
            return Err(Rejection::TooManyCandidates(limit));
        }
        Ok((run_id, SpanId::from_bytes(&span.parent_span_id).is_none()))
    }
}

/// `None` if it names no tenant, and `Some(None)` if what it names is not one.
fn tenant_of(resource: &Bytes) -> Option<Option<Tenant>> {
    let attributes = Resource::decode(resource.clone()).ok()?.attributes;
    Some(
        match attributes
            .iter()
            .find(|it| it.key == attribute::TENANT.as_bytes())?
            .value()
        {
            Some(Value::Text(name)) => String::from_utf8_lossy(name).parse().ok(),
            _ => None,
        },
    )
}

fn check_log(encoded: Bytes) -> Result<RunId, Rejection> {
    let log = LogRecord::decode(encoded).map_err(undecodable)?;
    check_nesting(log.attributes.iter().chain([&KeyValue {
        key: Bytes::new(),
        value: log.body,
    }]))?;
    let is_untied = log.trace_id.iter().all(|&byte| byte == 0);
    RunId::from_bytes(&log.trace_id).ok_or(if is_untied {
        Rejection::UntiedLog
    } else {
        Rejection::TraceId
    })
}

fn undecodable(error: prost::DecodeError) -> Rejection {
    // prost keeps the kind of its errors private.
    if error.to_string().ends_with("recursion limit reached") {
        Rejection::TooDeep
    } else {
        Rejection::Malformed
    }
}

fn check_nesting<'v>(mut attributes: impl Iterator<Item = &'v KeyValue>) -> Result<(), Rejection> {
    fn depth(value: &AnyValue) -> usize {
        match &value.value {
            Some(Value::Array(array)) => 1 + array.values.iter().map(depth).max().unwrap_or(0),
            Some(Value::Map(map)) => {
                1 + map
                    .values
                    .iter()
                    .flat_map(|it| &it.value)
                    .map(depth)
                    .max()
                    .unwrap_or(0)
            }
            _ => 0,
        }
    }
    if attributes.any(|it| it.value.as_ref().is_some_and(|it| depth(it) > MAX_NESTING)) {
        Err(Rejection::TooDeep)
    } else {
        Ok(())
    }
}
