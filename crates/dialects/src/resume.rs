//! The answer that a person gave to LangGraph's `interrupt()`. Its form is the app's own, so only the usual ones are read.

use bumpalo::Bump;
use untaken_privacy::Raw;

use crate::Resume;

/// A graph's input is otherwise the whole conversation, which is not worth parsing for this.
const LONGEST: usize = 16 << 10;

/// The length of one, in hex.
const INTERRUPT_ID: usize = 32;

const VERDICTS: &[&str] = &[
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
const YES: &[&str] = &[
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
const NO: &[&str] = &[
    "no", "n", "reject", "rejected", "deny", "denied", "decline", "declined", "refuse", "refused",
];
const APPROVERS: &[&str] = &[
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

/// `input` is that of a span, which for a resumed graph is a `Command`.
pub(super) fn read<'a>(input: Raw<'a>, arena: &'a Bump) -> Option<Resume<'a>> {
    if input.is_text() && (input.size() > LONGEST || !input.contains("\"resume\"")) {
        return None;
    }
    let input = input.json(arena);
    let command = input.get("inputs").or(input);
    let value = command
        .get("resume")
        .some()
        .filter(|_| command.has("goto"))?;
    // Several interrupts are answered by a list of decisions, or by their ids.
    let is_by_id = value.is_map()
        && value.size() > 0
        && value.entries().all(|(key, _)| key.size() == INTERRUPT_ID);
    let answers: Vec<_> = match value.get("decisions").or(value).items() {
        [] if is_by_id => value.entries().map(|(_, answer)| answer).collect(),
        [] => vec![value],
        list => list.to_vec(),
    };
    let is_granted = verdict(answers[0])?;
    if answers
        .iter()
        .any(|&answer| verdict(answer) != Some(is_granted))
    {
        return None;
    }
    let approver = field(value, APPROVERS).or(field(answers[0], APPROVERS));
    let approver = if approver.is_map() {
        approver.any(&["email", "id", "username", "name"])
    } else {
        approver
    };
    Some(Resume {
        is_granted,
        approver,
        answers: answers.len(),
    })
}

/// The first of these fields, whatever its case and its marks.
fn field<'a>(object: Raw<'a>, names: &[&str]) -> Raw<'a> {
    let named = |name: &&str| object.entries().find(|(key, _)| key.is_spelt(name));
    names
        .iter()
        .find_map(named)
        .map_or(Raw::NULL, |(_, value)| value)
}

fn verdict(answer: Raw<'_>) -> Option<bool> {
    let said = if answer.is_map() {
        field(answer, VERDICTS)
    } else {
        answer
    };
    said.boolean()
        .or(said.among(YES).map(|_| true))
        .or(said.among(NO).map(|_| false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_answers_are_read_and_no_other() {
        for (value, expected) in [
            ("true", Some((true, ""))),
            (r#""Reject""#, Some((false, ""))),
            (
                r#"{"approved": true, "approvedBy": "lee"}"#,
                Some((true, "lee")),
            ),
            (
                r#"{"decision": "deny", "reviewer": {"email": "lee@example.com"}}"#,
                Some((false, "lee@example.com")),
            ),
            (
                r#"{"decisions": [{"type": "approve"}, {"type": "approve"}], "user": "lee"}"#,
                Some((true, "lee")),
            ),
            (
                r#"{"0123456789abcdef0123456789abcdef": {"approved": false}}"#,
                Some((false, "")),
            ),
            (
                r#"{"decisions": [{"type": "approve"}, {"type": "reject"}]}"#,
                None,
            ),
            (r#""the blue one""#, None),
        ] {
            let (input, arena) = (
                format!(r#"{{"graph": null, "resume": {value}, "goto": []}}"#),
                Bump::new(),
            );
            let found = read(input.as_str().into(), &arena);
            assert_eq!(
                found.as_ref().map(|resume| resume.is_granted),
                expected.map(|(is_granted, _)| is_granted),
                "{value}"
            );
            let name = expected.map_or("", |(_, name)| name);
            assert!(
                found.is_none_or(|resume| resume.approver.is(name)
                    || name.is_empty() && resume.approver.is_null())
            );
        }
    }
}
