//! Masks the values in a stored run that the current privacy rules hide.
//!
//! This works on the stored summaries, so it does not need the run's payloads.

use bumpalo::Bump;
use untaken_model::{Run, Text};
use untaken_privacy::{Context, Keys, PrivacyRules, Raw, Summariser, SummaryLimits};

use super::state::{remove_inferred_facts, texts_that_states_repeat};
use crate::mentions;

/// A stored summary has already been cut to size, so these limits are too high to cut it again.
const NO_LIMITS: SummaryLimits = SummaryLimits {
    max_bytes: usize::MAX,
    max_depth: 64,
};

/// Masks whatever these rules hide and the run's rows still show.
pub fn mask_stored_run(run: &mut Run, rules: &PrivacyRules, keys: &Keys) {
    let arena = Bump::new();
    let mut summariser = Summariser::new(keys, rules);
    scan_stored_run(run, &mut summariser, &arena);
    let shown_before = texts_that_states_repeat(run);
    if !summariser.keeps_error_messages() {
        remove_error_messages(run);
    }

    // Privacy rules can depend on the tool. A row's name is visited before its arguments and its
    // result, so the latest name is that of the tool which they belong to.
    let mut tool_name = Text::default();
    run.edit_texts(|column, text| {
        if matches!(column, "name" | "action") && !text.contains(' ') {
            tool_name = text.clone();
        } else if let Some(masked) = mask_text(column, text, &tool_name, &summariser, &arena) {
            *text = masked;
        }
    });

    if texts_that_states_repeat(run) != shown_before {
        remove_inferred_facts(run);
    }

    // A span's name that has several words may quote a sensitive value.
    for span in &mut run.spans {
        if span.name.contains(' ') {
            span.name = summariser.stored_line(&span.name);
        }
    }
    mentions::add_to_run(run, summariser.into_search_hashes());
}

fn remove_error_messages(run: &mut Run) {
    for action in &mut run.actions {
        // A result that is only an error's text has the same wording.
        if action.error_message.take().is_some()
            && action
                .result_summary
                .as_ref()
                .is_some_and(|summary| summary.starts_with('"'))
        {
            action.result_summary = Some(Text::const_new("\"<text>\""));
        }
    }
}

/// Shows the summariser the developer's names and the run's content, so that a value which is
/// sensitive in one column is masked in all of them.
fn scan_stored_run(run: &Run, summariser: &mut Summariser<'_>, arena: &Bump) {
    for action in &run.actions {
        summariser.notice_developer_name(action.name.as_str().into());
        if let Some(agent) = &action.agent {
            summariser.notice_developer_name(agent.as_str().into());
        }
    }
    for candidate in run.options() {
        summariser.notice_developer_name(candidate.name.as_str().into());
    }
    if let Some(workflow) = &run.overview.workflow {
        summariser.notice_developer_name(workflow.as_str().into());
    }
    if let Some(service) = &run.overview.service {
        summariser.notice_developer_name(service.as_str().into());
    }

    for action in &run.actions {
        if let Some(arguments) = &action.args {
            summariser.notice(parse_json(arguments, arena), &action.name);
        }
        if let Some(result) = &action.result_summary {
            summariser.notice(parse_json(result, arena), &action.name);
        }
    }
    if let Some(session) = &run.overview.session {
        summariser.notice_session(session.as_str().into());
    }
}

/// Returns the masked form of a column's text, or `None` if the text stays as it is.
fn mask_text(
    column: &str,
    text: &str,
    tool_name: &str,
    summariser: &Summariser<'_>,
    arena: &Bump,
) -> Option<Text> {
    if let Some(value) = stored_json(column, text, arena) {
        let context = Context {
            tool: tool_name,
            is_stored: true,
            ..Context::default()
        };
        return summariser.summary(value, context, NO_LIMITS);
    }
    match column {
        "session" | "thread" => summariser.session(text.into()),
        // A reference that contains `<` is already masked.
        "entities" if !text.contains('<') => summariser.entity_ref(text.into()),
        "rationale" | "state_summary" | "text" | "result_summary" | "error_message" => {
            Some(summariser.stored_line(text))
        }
        _ => None,
    }
}

/// Parses a column that holds a summary as a JSON object, array or string. Returns `None` for any
/// other text, such as a line of prose that the sender wrote as its own summary.
fn stored_json<'a>(column: &str, text: &str, arena: &'a Bump) -> Option<Raw<'a>> {
    let may_hold_json = matches!(
        column,
        "args" | "proposed_args" | "result_summary" | "attributes" | "fields"
    );
    if !may_hold_json {
        return None;
    }
    let value = parse_json(text, arena);
    let is_json_string = value.is_text() && text.starts_with('"');
    (value.is_map() || value.is_list() || is_json_string).then_some(value)
}

/// Copies the text into the arena first, so that the value does not borrow from the run.
fn parse_json<'a>(text: &str, arena: &'a Bump) -> Raw<'a> {
    let copy: &str = arena.alloc_str(text);
    Raw::from(copy).json(arena)
}
