//! Reads the lines of Claude Code's session files.
//!
//! A reply is written as one line for each of its blocks, and each line repeats the reply's id and
//! its tokens. A tool's result is a line of the user's.

use foldhash::HashMap;
use untaken_model::{PolicySource, Status};
use untaken_privacy::Raw;

use super::{permission, usage};
use crate::coding::record::Record;
use crate::coding::report::{ModelReport, Place, Reports, Stage, ToolReport, status_of};
use crate::coding::session_file::{INTERRUPTION_PREFIX, PROMPT_EVENT};
use crate::facts::Permission;

/// The model of the replies that Claude Code writes itself, such as the message of an API's error.
const SYNTHETIC_MODEL: &str = "<synthetic>";

/// How a denial begins in older releases, which record no decision. The error of a tool that did run
/// may have the same words further on.
const DENIAL_OPENINGS: &[(PolicySource, &str)] = &[
    (PolicySource::User, "The user doesn't want to "),
    (PolicySource::Hook, "PreToolUse:"),
    (PolicySource::Rule, "Permission to use "),
    (PolicySource::Rule, "Claude requested permissions to "),
    (PolicySource::Rule, "This command requires approval"),
];

pub(super) fn report<'a>(records: &[Record<'a>], reports: &mut Reports<'a>) {
    // A model call is not timed. It began when its agent had the last input.
    let mut last_input_by_agent: HashMap<Raw<'a>, u64> = HashMap::default();
    for record in records.iter().filter(|record| record.is_line()) {
        let line = record.line;
        let mut place = record.place;
        if line.get("isSidechain").boolean() == Some(true) {
            place.sub_agent = line.get("agentId").or("".into());
        }

        if line.get("type").is("assistant") {
            let start = last_input_by_agent.get(&place.sub_agent).copied();
            read_reply(line, place, start.unwrap_or(place.start), reports);
            continue;
        }
        last_input_by_agent.insert(place.sub_agent, place.end);
        let content = line.get("message").get("content");
        if record.name == PROMPT_EVENT {
            reports.add_prompt(place, text_of(content));
        } else if text_of(content).starts_with(INTERRUPTION_PREFIX) && place.sub_agent.is_null() {
            reports.add_end(place.end, Status::Partial);
        }
        for &block in content.items() {
            if block.get("type").is("tool_result") {
                reports.tool_calls.push(read_result(line, block, place));
            }
        }
    }
}

/// An editor puts blocks with its own context before what the user typed.
fn text_of(content: Raw<'_>) -> Raw<'_> {
    if content.is_text() {
        return content;
    }
    let mut texts = content
        .items()
        .iter()
        .filter_map(|block| block.get("text").some());
    texts.next_back().unwrap_or_default()
}

fn read_reply<'a>(line: Raw<'a>, place: Place<'a>, start: u64, reports: &mut Reports<'a>) {
    let message = line.get("message");
    let content = message.get("content");
    let mut reply = ModelReport {
        place: place.starting_at(start),
        id: message.get("id").or(line.get("uuid")),
        ..ModelReport::default()
    };
    if line.get("isApiErrorMessage").boolean() == Some(true) {
        reply.error = Some(text_of(content));
        reports.model_calls.push(reply);
        return;
    }
    if message.get("model").is(SYNTHETIC_MODEL) {
        return;
    }

    let counts = message.get("usage");
    let written_to_cache = counts.get("cache_creation_input_tokens");
    reply.usage = usage(
        counts,
        counts.get("cache_read_input_tokens"),
        written_to_cache,
    );
    reply.name = message.get("model");
    reply.expects_more = message.get("stop_reason").is("tool_use");
    for &block in content.items() {
        let block_type = block.get("type");
        if block_type.is("text") {
            reply.texts.extend(block.get("text").non_empty().some());
        } else if block_type.ends_with("tool_use") {
            reply.call_ids.extend(block.get("id").some());
            reports.tool_calls.push(ToolReport {
                arguments: block.get("input"),
                ..ToolReport::new(place, Stage::Requested, block.get("id"), block.get("name"))
            });
        } else if block_type.ends_with("tool_result") {
            // The provider ran the tool, and put its result in the reply.
            reports.tool_calls.push(read_result(line, block, place));
        }
    }
    reports.model_calls.push(reply);
}

fn read_result<'a>(line: Raw<'a>, block: Raw<'a>, place: Place<'a>) -> ToolReport<'a> {
    let content = block.get("content");
    let details = line.get("toolUseResult");
    let is_error = block.get("is_error").boolean() == Some(true) || content.has("error_code");
    let goes_on = details.has("backgroundTaskId") || details.get("isAsync").boolean() == Some(true);
    let was_interrupted = details.get("interrupted").boolean() == Some(true);
    let status = if !is_error && (goes_on || was_interrupted) {
        Status::Unknown
    } else {
        status_of(!is_error)
    };

    let mut permission = recorded_permission(line.get("permissionDecision"));
    if is_error {
        let message = text_of(content);
        if message.contains("<sandbox_violations>") {
            permission = Some(Permission::inferred_denial(PolicySource::Sandbox));
        } else if permission.is_none() {
            permission = denial(line.get("toolDenialKind"), message);
        }
    }
    ToolReport {
        result: unwrap_result(content),
        status: Some(status),
        permission,
        started_agent: details.get("agentId"),
        ..ToolReport::new(place, Stage::Ended, block.get("tool_use_id"), Raw::NULL)
    }
}

fn unwrap_result(content: Raw<'_>) -> Raw<'_> {
    match content.items() {
        [only_block] => only_block.get("text").or(content),
        _ => content.or("".into()),
    }
}

/// The reason tells a rule that the user once saved from an answer that the user gave just now.
fn recorded_permission(decision: Raw<'_>) -> Option<Permission> {
    let permission = permission(decision.get("decision"), decision.get("source"))?;
    let source = match decision
        .get("reasonType")
        .among(&["rule", "mode", "hook", "classifier"])
    {
        Some("hook") => PolicySource::Hook,
        Some("classifier") => PolicySource::Reviewer,
        Some(_) => PolicySource::Rule,
        None => return Some(permission),
    };
    Some(Permission::new(!permission.is_denial(), Some(source)))
}

fn denial(kind: Raw<'_>, message: Raw<'_>) -> Option<Permission> {
    let message = message.strip_prefix("<tool_use_error>").or(message);
    for &(source, opening) in DENIAL_OPENINGS {
        if message.starts_with(opening) {
            return Some(Permission::inferred_denial(source));
        }
    }
    if kind.is_null() || kind.among(&["interrupted", "cancelled"]).is_some() {
        return None;
    }
    // `user-rejected` is also written when there was nobody to ask, so it names no source.
    let source = kind.is("permission-rule").then_some(PolicySource::Rule);
    Some(Permission::new(false, source))
}
