//! Merges the reports of each step, so that a step counts once however many records tell of it.

use foldhash::HashMap;
use untaken_model::{PolicySource, Status};
use untaken_privacy::Raw;

use super::report::{Channel, ModelReport, Place, PromptReport, Stage, ToolReport};
use crate::facts::Permission;

/// Two channels give times for the end of one model call that differ by less than this.
const SAME_END_NS: u64 = 1_000_000_000;

/// A report with no id is compared with this many neighbouring steps.
const SEARCH_WINDOW: usize = 32;

/// Times are rounded to milliseconds, so a call's span can start just after the log of its end.
const ROUNDING_NS: u64 = 2_000_000;

/// Returns one report for each prompt, in order of time.
///
/// A session is split into one run for each prompt, so a run's reports are usually all of one. Only
/// an application's trace can hold several, each with a span of its own.
pub(super) fn merge_prompts(mut reports: Vec<PromptReport<'_>>) -> Vec<PromptReport<'_>> {
    reports.sort_by_key(|report| (report.place.start, report.place.channel));
    let mut prompts: Vec<PromptReport<'_>> = Vec::new();
    for report in reports {
        match prompts.last_mut() {
            Some(prompt) if prompt.place.span_id.is_none() || report.place.span_id.is_none() => {
                prompt.place.merge(report.place);
                prompt.text.fill(report.text);
            }
            _ => prompts.push(report),
        }
    }
    prompts
}

/// Returns one report for each model call, in order of their start.
///
/// The channels share no id for a model call. They do agree on its input tokens, which grow from
/// each call to the next. A call with no count is recognised by when it ended.
pub(super) fn merge_model_calls(reports: Vec<ModelReport<'_>>) -> Vec<ModelReport<'_>> {
    let mut calls: Vec<MergedModelCall<'_>> = Vec::new();
    let mut uncounted = Vec::new();
    let mut counted_so_far: HashMap<(Channel, i64), usize> = HashMap::default();
    let mut index_by_count: HashMap<(i64, usize), usize> = HashMap::default();
    for report in merge_within_channels(reports) {
        let Some(input) = report.usage.input else {
            uncounted.push(report);
            continue;
        };
        let occurrence = counted_so_far
            .entry((report.place.channel, input))
            .or_default();
        *occurrence += 1;
        let index = *index_by_count
            .entry((input, *occurrence))
            .or_insert(calls.len());
        add_model_report(&mut calls, index, report);
    }

    calls.sort_by_key(|call| call.report.place.end);
    let counted = calls.len();
    uncounted.sort_by_key(|report| report.place.end);
    for report in uncounted {
        let index = call_with_same_end(&calls, counted, report.place).unwrap_or(calls.len());
        add_model_report(&mut calls, index, report);
    }

    let mut merged: Vec<_> = calls.into_iter().map(|call| call.report).collect();
    merged.sort_by_key(|call| call.place.start);
    merged
}

struct MergedModelCall<'a> {
    report: ModelReport<'a>,
    channels: Vec<Channel>,
}

fn merge_within_channels(reports: Vec<ModelReport<'_>>) -> Vec<ModelReport<'_>> {
    let mut merged: Vec<ModelReport<'_>> = Vec::new();
    let mut index_by_id = HashMap::default();
    for report in reports {
        let mut index = merged.len();
        if report.id.is_some() {
            let key = (report.place.channel, report.id);
            index = *index_by_id.entry(key).or_insert(index);
        }
        let Some(call) = merged.get_mut(index) else {
            merged.push(report);
            continue;
        };
        call.expects_more = report.expects_more;
        call.texts.extend_from_slice(&report.texts);
        call.call_ids.extend_from_slice(&report.call_ids);
        call.absorb(report);
    }
    merged
}

/// An `index` past the end adds a new call.
fn add_model_report<'a>(
    calls: &mut Vec<MergedModelCall<'a>>,
    index: usize,
    report: ModelReport<'a>,
) {
    let channel = report.place.channel;
    if let Some(call) = calls.get_mut(index) {
        call.channels.push(channel);
        call.report.absorb(report);
    } else {
        let channels = vec![channel];
        calls.push(MergedModelCall { report, channels });
    }
}

/// The first `counted` calls have tokens, and are sorted by their end. So are the rest.
fn call_with_same_end(
    calls: &[MergedModelCall<'_>],
    counted: usize,
    place: Place<'_>,
) -> Option<usize> {
    let distance = |index: &usize| calls[*index].report.place.end.abs_diff(place.end);
    let middle = calls[..counted].partition_point(|call| call.report.place.end < place.end);
    let near_counted = middle.saturating_sub(SEARCH_WINDOW)..counted.min(middle + SEARCH_WINDOW);
    let latest_uncounted = calls.len().saturating_sub(SEARCH_WINDOW).max(counted)..calls.len();
    near_counted
        .chain(latest_uncounted)
        .filter(|index| !calls[*index].channels.contains(&place.channel))
        .filter(|index| distance(index) < SAME_END_NS)
        .min_by_key(distance)
}

impl ModelReport<'_> {
    fn absorb(&mut self, other: Self) {
        self.place.merge(other.place);
        self.id.fill(other.id);
        self.name.fill(other.name);
        // A line that was written while the reply streamed has the output tokens so far.
        self.usage.output = self.usage.output.max(other.usage.output);
        self.usage.fill(other.usage);
        self.tool_definitions.fill(other.tool_definitions);
        self.instructions.fill(other.instructions);
        self.input.fill(other.input);
        if self.texts.is_empty() {
            self.texts = other.texts;
        }
        if self.call_ids.is_empty() {
            self.call_ids = other.call_ids;
        }
        self.expects_more |= other.expects_more;
        self.error = self.error.or(other.error);
    }
}

/// Returns one report for each tool call, in order of their start.
pub(super) fn merge_tool_calls(reports: Vec<ToolReport<'_>>) -> Vec<ToolReport<'_>> {
    let mut groups: Vec<Vec<ToolReport<'_>>> = Vec::new();
    let mut without_id = Vec::new();
    let mut index_by_id: HashMap<Raw<'_>, usize> = HashMap::default();
    for report in reports {
        if report.call_id.is_null() {
            without_id.push(report);
            continue;
        }
        let index = *index_by_id.entry(report.call_id).or_insert(groups.len());
        add_tool_report(&mut groups, index, report);
    }

    groups.sort_by_key(|group| group[0].place.start);
    let identified = groups.len();
    for report in without_id {
        let index = call_like(&groups, identified, &report).unwrap_or(groups.len());
        add_tool_report(&mut groups, index, report);
    }

    let mut calls: Vec<_> = groups.into_iter().map(merge_tool_reports).collect();
    // A file's line with a result names no tool. Alone, it ends a call of the prompt before.
    calls.retain(|call| call.name.is_some() || call.place.channel != Channel::File);
    calls.sort_by_key(|call| call.place.start);
    calls
}

/// An `index` past the end adds a new call.
fn add_tool_report<'a>(
    groups: &mut Vec<Vec<ToolReport<'a>>>,
    index: usize,
    report: ToolReport<'a>,
) {
    match groups.get_mut(index) {
        Some(group) => group.push(report),
        None => groups.push(vec![report]),
    }
}

/// Finds the call that a report with no id is about. It is a call of the same tool that had begun
/// by then, and that has no such report yet. Equal arguments decide, and then the nearest time.
///
/// The first `identified` groups have ids, and are sorted by their start.
fn call_like(
    groups: &[Vec<ToolReport<'_>>],
    identified: usize,
    report: &ToolReport<'_>,
) -> Option<usize> {
    let latest_start = report.place.end.saturating_add(ROUNDING_NS);
    let begun = groups[..identified].partition_point(|group| group[0].place.start <= latest_start);
    let latest_identified = begun.saturating_sub(SEARCH_WINDOW)..begun;
    let latest_others = groups.len().saturating_sub(SEARCH_WINDOW).max(identified)..groups.len();

    let is_repeat = |other: &ToolReport<'_>| {
        other.place.channel == report.place.channel
            && other.stage >= report.stage
            && other.name.is_some()
    };
    let is_open = |index: &usize| {
        let group = &groups[*index];
        group.iter().any(|other| other.name == report.name) && !group.iter().any(is_repeat)
    };
    let difference = |index: &usize| {
        let group = &groups[*index];
        let has_same_arguments = report.arguments.is_some()
            && group
                .iter()
                .any(|other| other.arguments == report.arguments);
        let distances = group
            .iter()
            .map(|other| other.place.end.abs_diff(report.place.end));
        (!has_same_arguments, distances.min())
    };
    latest_identified
        .chain(latest_others)
        .filter(is_open)
        .min_by_key(difference)
}

/// The most detailed channel wins a conflict, and within a channel the latest stage.
fn merge_tool_reports(mut reports: Vec<ToolReport<'_>>) -> ToolReport<'_> {
    drop_overruled_sandbox_denial(&mut reports);
    reports.sort_by_key(|report| (report.place.channel, report.stage));
    let mut call = reports.pop().unwrap_or_default();
    // A report of a request has the time of the model's reply, not of the call itself.
    let is_timed = |report: &ToolReport<'_>| {
        report.stage > Stage::Requested || report.place.channel != Channel::Log
    };
    for other in reports.into_iter().rev() {
        if !is_timed(&call) {
            call.place = other.place;
        } else if is_timed(&other) {
            call.place.merge(other.place);
        }
        call.absorb(other);
    }
    call
}

/// A command that the sandbox stopped may be run again outside it, as part of the same call.
fn drop_overruled_sandbox_denial(reports: &mut [ToolReport<'_>]) {
    let has_status = |status| reports.iter().any(|report| report.status == Some(status));
    if !has_status(Status::Success) || has_status(Status::Failed) {
        return;
    }
    for report in reports {
        report
            .permission
            .take_if(|permission| permission.source == Some(PolicySource::Sandbox));
    }
}

impl ToolReport<'_> {
    /// Fills in what this report lacks, apart from its place.
    pub(super) fn absorb(&mut self, other: Self) {
        self.stage = self.stage.max(other.stage);
        self.call_id.fill(other.call_id);
        self.name.fill(other.name);
        self.is_mcp |= other.is_mcp;
        let lacks_arguments = self.arguments.is_null()
            || (self.has_partial_arguments && !other.has_partial_arguments);
        if lacks_arguments && other.arguments.is_some() {
            self.arguments = other.arguments;
            self.has_partial_arguments = other.has_partial_arguments;
        }
        self.result.fill(other.result);
        // A record may call a command a success because it ran, while another has its exit code.
        if self.status.is_none() || other.status == Some(Status::Failed) {
            self.status = other.status;
        }
        self.error_type.fill(other.error_type);
        self.error_text.fill(other.error_text);
        if weight(other.permission) > weight(self.permission) {
            self.permission = other.permission;
        }
        self.started_agent.fill(other.started_agent);
    }
}

/// A call can be allowed by one guard and stopped by the next, so a denial outweighs the rest.
fn weight(permission: Option<Permission>) -> impl Ord {
    permission.map(|permission| {
        (
            permission.is_denial(),
            permission.source.is_some(),
            !permission.is_inferred,
        )
    })
}
