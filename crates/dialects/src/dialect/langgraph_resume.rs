//! Reads the answer that a person gave to LangGraph's `interrupt()`.
//!
//! An app resumes a paused graph by calling it with `Command(resume=answer)`. Each app chooses the
//! form of the answer, so this module recognises the common forms and ignores all others. It is
//! called by the dialects that record a graph's input.

use bumpalo::Bump;
use untaken_privacy::Raw;

use crate::facts::ResumeAnswer;

/// A longer input is a conversation and not a command, so it is not worth parsing.
const MAX_COMMAND_BYTES: usize = 16 << 10;

const INTERRUPT_ID_HEX_DIGITS: usize = 32;

/// The fields that may hold the yes or no, in order of preference.
const DECISION_FIELDS: &[&str] = &[
    "approved",
    "approve",
    "isapproved",
    "granted",
    "accepted",
    "confirmed",
    "confirm",
    "allow",
    "allowed",
    "ok",
    "decision",
    "type",
    "action",
    "status",
    "answer",
    "response",
];

const YES_WORDS: &[&str] = &[
    "yes",
    "y",
    "approve",
    "approved",
    "accept",
    "accepted",
    "granted",
    "confirm",
    "confirmed",
    "ok",
];

const NO_WORDS: &[&str] = &[
    "no", "n", "reject", "rejected", "deny", "denied", "decline", "declined", "refuse", "refused",
];

/// The fields that may name the person who answered, in order of preference.
const APPROVER_FIELDS: &[&str] = &[
    "approver",
    "approvedby",
    "approverid",
    "approveremail",
    "reviewer",
    "reviewedby",
    "reviewerid",
    "revieweremail",
    "rejectedby",
    "deniedby",
    "decidedby",
    "answeredby",
    "authorizedby",
    "by",
    "user",
    "userid",
    "username",
];

/// Returns the answer in a graph's input. Returns `None` if the input does not resume the graph, if
/// the answer is not recognised, or if it approves some requests and refuses others.
pub(super) fn read_answer<'a>(graph_input: Raw<'a>, arena: &'a Bump) -> Option<ResumeAnswer<'a>> {
    let resume_value = find_resume_value(graph_input, arena)?;
    let answers = split_answers(resume_value);
    let first_answer = *answers.first()?;
    let is_granted = is_approval(first_answer)?;
    for &answer in &answers {
        if is_approval(answer) != Some(is_granted) {
            return None;
        }
    }

    let mut approver = find_field(resume_value, APPROVER_FIELDS);
    approver.fill(find_field(first_answer, APPROVER_FIELDS));
    if approver.is_map() {
        approver = approver.any(&["email", "id", "username", "name"]);
    }
    Some(ResumeAnswer {
        is_granted,
        approver,
        request_count: answers.len(),
    })
}

/// Returns the `resume` field of the input, if the input is a serialised `Command`.
fn find_resume_value<'a>(graph_input: Raw<'a>, arena: &'a Bump) -> Option<Raw<'a>> {
    if graph_input.is_text()
        && (graph_input.size() > MAX_COMMAND_BYTES || !graph_input.contains("\"resume\""))
    {
        return None;
    }
    let input = graph_input.json(arena);
    let command = input.get("inputs").or(input);
    // Every `Command` has `goto`, which tells it from a state that happens to have `resume`.
    if !command.has("goto") {
        return None;
    }
    command.get("resume").some()
}

/// Returns one answer for each interrupt. Several interrupts are answered either with a list of
/// decisions or with a map from interrupt ids to answers.
fn split_answers(resume_value: Raw<'_>) -> Vec<Raw<'_>> {
    let decisions = resume_value.get("decisions").or(resume_value).items();
    if !decisions.is_empty() {
        return decisions.to_vec();
    }
    let is_keyed_by_id = resume_value.is_map()
        && resume_value.size() > 0
        && resume_value
            .entries()
            .all(|(key, _)| key.size() == INTERRUPT_ID_HEX_DIGITS);
    if is_keyed_by_id {
        return resume_value.entries().map(|(_, answer)| answer).collect();
    }
    vec![resume_value]
}

/// Returns `None` if the answer is neither a yes nor a no.
fn is_approval(answer: Raw<'_>) -> Option<bool> {
    let decision = if answer.is_map() {
        find_field(answer, DECISION_FIELDS)
    } else {
        answer
    };
    if decision.among(YES_WORDS).is_some() {
        Some(true)
    } else if decision.among(NO_WORDS).is_some() {
        Some(false)
    } else {
        decision.boolean()
    }
}

/// Returns the value of the first of `names` that the map has. Keys are compared without regard to
/// case or punctuation, so `approvedby` matches both `approvedBy` and `approved_by`.
fn find_field<'a>(map: Raw<'a>, names: &[&str]) -> Raw<'a> {
    for name in names {
        for (key, value) in map.entries() {
            if key.letters_equal(name) {
                return value;
            }
        }
    }
    Raw::NULL
}

#[cfg(test)]
mod tests {
    use super::*;

    enum Expected {
        Granted { approver: Option<&'static str> },
        Refused { approver: Option<&'static str> },
        Unrecognised,
    }

    #[track_caller]
    fn check(resume_json: &str, expected: Expected) {
        let input = format!(r#"{{"graph": null, "resume": {resume_json}, "goto": []}}"#);
        let arena = Bump::new();
        let answer = read_answer(input.as_str().into(), &arena);

        let (Expected::Granted { approver } | Expected::Refused { approver }) = expected else {
            assert!(answer.is_none());
            return;
        };
        let answer = answer.unwrap();
        assert_eq!(
            answer.is_granted,
            matches!(expected, Expected::Granted { .. })
        );
        assert_eq!(answer.approver, approver.map_or(Raw::NULL, Raw::from));
    }

    #[test]
    fn common_answers_are_read() {
        check("true", Expected::Granted { approver: None });
        check(r#""Reject""#, Expected::Refused { approver: None });
        check(
            r#"{"approved": true, "approvedBy": "lee"}"#,
            Expected::Granted {
                approver: Some("lee"),
            },
        );
        check(
            r#"{"decision": "deny", "reviewer": {"email": "lee@example.com"}}"#,
            Expected::Refused {
                approver: Some("lee@example.com"),
            },
        );
        check(
            r#"{"decisions": [{"type": "approve"}, {"type": "approve"}], "user": "lee"}"#,
            Expected::Granted {
                approver: Some("lee"),
            },
        );
        check(
            r#"{"0123456789abcdef0123456789abcdef": {"approved": false}}"#,
            Expected::Refused { approver: None },
        );
    }

    #[test]
    fn mixed_and_unusual_answers_are_not_read() {
        check(
            r#"{"decisions": [{"type": "approve"}, {"type": "reject"}]}"#,
            Expected::Unrecognised,
        );
        check(r#""the blue one""#, Expected::Unrecognised);
    }
}
