//! Reads what a decision model, a guardrail or an evaluator concluded.
//!
//! No convention fixes the output of a guardrail or an evaluator, so only forms that have one
//! meaning are read. A bare `true` from a guardrail may mean "passed" or "tripped", and is not.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use untaken_model::PolicyOutcome;
use untaken_privacy::Raw;
use untaken_vocabulary::payload;

use crate::raw_values::new_map;

/// Flags that are true if a guardrail let the content through.
#[rustfmt::skip]
const PASSED_FLAGS: &[&str] = &[
    "passed", "pass", "allowed", "valid", "is_valid", "validation_passed", "safe", "is_safe",
];
/// Flags that are true if a guardrail objected.
#[rustfmt::skip]
const BLOCKED_FLAGS: &[&str] = &[
    "blocked", "is_blocked", "denied", "flagged", "triggered", "tripwire_triggered",
    "tripwireTriggered",
];
const VERDICT_KEYS: &[&str] = &[
    "action", "decision", "verdict", "outcome", "result", "status",
];
const ALLOW_WORDS: &[&str] = &["allow", "allowed", "pass", "passed", "safe", "permit"];
#[rustfmt::skip]
const DENY_WORDS: &[&str] = &[
    "deny", "denied", "block", "blocked", "fail", "reject", "rejected", "unsafe",
];
#[rustfmt::skip]
const TRANSFORM_WORDS: &[&str] = &[
    "transform", "modify", "modified", "redact", "redacted", "mask", "masked", "anonymized",
];
const EXPLANATION_KEYS: &[&str] = &["explanation", "reason", "comment"];
/// A longer output is an explanation, and not a label.
const MAX_LABEL_BYTES: usize = 32;

/// One question that a decision model answered.
#[derive(Clone, Copy)]
pub struct ScoredChoice<'a> {
    pub question: Raw<'a>,
    pub options: &'a [ScoredOption<'a>],
    /// The option that the model chose. Null if it only gave probabilities.
    pub choice: Raw<'a>,
    pub confidence: Option<f64>,
}

#[derive(Clone, Copy)]
pub struct ScoredOption<'a> {
    pub name: Raw<'a>,
    pub probability: Option<f64>,
}

/// What a guardrail said of some content.
#[derive(Clone, Copy)]
pub struct GuardrailVerdict<'a> {
    /// `None` if the span does not show it.
    pub outcome: Option<PolicyOutcome>,
    pub explanation: Raw<'a>,
}

/// A score or a label that a span reports.
#[derive(Clone, Copy)]
pub struct SpanEvaluation<'a> {
    pub subject: EvaluatedSubject,
    /// A map with the attributes of an evaluation event.
    pub attributes: Raw<'a>,
}

#[derive(Clone, Copy)]
pub enum EvaluatedSubject {
    Run,
    ReportingSpan,
    /// The call that the reporting span ran inside, or else the run.
    EnclosingCall,
}

/// Reads `{"questions": {NAME: {"criteria": …}}}` and `{"answers": {NAME: {"choice": …}}}`.
pub(crate) fn read_choices<'a>(
    request: Raw<'a>,
    response: Raw<'a>,
    arena: &'a Bump,
) -> &'a [ScoredChoice<'a>] {
    let questions = request.json(arena).get("questions");
    let criteria_by_question: foldhash::HashMap<Raw<'a>, Raw<'a>> = questions
        .entries()
        .map(|(name, question)| (name, question.get("criteria")))
        .collect();

    let mut choices = ArenaVec::new_in(arena);
    for (question, answer) in response.json(arena).get("answers").entries() {
        let criteria = criteria_by_question.get(&question).copied();
        let options = read_options(criteria.unwrap_or_default(), answer, arena);
        if !options.is_empty() {
            choices.push(ScoredChoice {
                question,
                options,
                choice: answer.get("choice"),
                confidence: answer.get("confidence").float(),
            });
        }
    }
    choices.into_bump_slice()
}

fn read_options<'a>(criteria: Raw<'a>, answer: Raw<'a>, arena: &'a Bump) -> &'a [ScoredOption<'a>] {
    let mut options = ArenaVec::new_in(arena);
    let mut add = |name, probability| options.push(ScoredOption { name, probability });
    let probabilities = answer.get("probabilities");
    // The answer to a question of yes or no is the probability of yes.
    if let Some(probability) = answer.get("noul").float() {
        add("yes".into(), Some(probability));
        add("no".into(), Some(1.0 - probability));
    } else if probabilities.size() > 0 {
        for (name, probability) in probabilities.entries() {
            add(name, probability.float());
        }
    } else if answer.has("choice") {
        for (name, _) in criteria.entries() {
            add(name, None);
        }
    }
    options.into_bump_slice()
}

/// `error` is the message of the span's error. A guardrail that crashed gave no verdict, but some
/// report a block as an error.
pub(crate) fn read_guardrail_verdict<'a>(
    output: Raw<'a>,
    error: Raw<'a>,
    arena: &'a Bump,
) -> GuardrailVerdict<'a> {
    let output = output.json(arena);
    let mut outcome = outcome_of_output(output);
    if error.contains_any_near_start(&["tripwire", "blocked by"]) {
        outcome = Some(PolicyOutcome::Deny);
    }
    GuardrailVerdict {
        outcome,
        explanation: output.any(EXPLANATION_KEYS),
    }
}

/// If the output has several verdicts, the strictest counts.
fn outcome_of_output(output: Raw<'_>) -> Option<PolicyOutcome> {
    let outcome_of_passing = |has_passed| {
        if has_passed {
            PolicyOutcome::Allow
        } else {
            PolicyOutcome::Deny
        }
    };
    let passed = PASSED_FLAGS
        .iter()
        .filter_map(|key| output.get(key).boolean());
    let blocked = BLOCKED_FLAGS
        .iter()
        .filter_map(|key| output.get(key).boolean());
    let of_flags = passed
        .chain(blocked.map(|is_blocked| !is_blocked))
        .map(outcome_of_passing);
    let words = VERDICT_KEYS.iter().map(|key| output.get(key));
    let of_words = words.chain([output]).filter_map(outcome_of_word);
    of_flags.chain(of_words).reduce(PolicyOutcome::graver)
}

fn outcome_of_word(word: Raw<'_>) -> Option<PolicyOutcome> {
    let words_by_outcome = [
        (PolicyOutcome::Allow, ALLOW_WORDS),
        (PolicyOutcome::Deny, DENY_WORDS),
        (PolicyOutcome::Transform, TRANSFORM_WORDS),
    ];
    for (outcome, words) in words_by_outcome {
        if word.among(words).is_some() {
            return Some(outcome);
        }
    }
    None
}

/// Reads a number, a word, or an object with a score or a label. Returns `None` for anything else.
pub(crate) fn read_evaluation<'a>(
    default_name: Raw<'a>,
    output: Raw<'a>,
    subject: EvaluatedSubject,
    arena: &'a Bump,
) -> Option<SpanEvaluation<'a>> {
    let output = output.json(arena);
    let value = output.any(&["score", "value"]).or(output);
    let score = value.float();
    let is_word = value.is_text() && value.size() <= MAX_LABEL_BYTES && !value.contains(" ");
    let mut label = output.get("label");
    if let Some(has_passed) = output.any(&["passed", "passing"]).boolean() {
        label.fill(if has_passed { "pass" } else { "fail" }.into());
    }
    if let Some(is_true) = value.boolean() {
        label.fill(if is_true { "true" } else { "false" }.into());
    } else if is_word && score.is_none() {
        label.fill(value.non_empty());
    }
    if score.is_none() && label.is_null() {
        return None;
    }

    let name = output.any(&["name", "key"]).or(default_name);
    let fields = [
        (payload::EVALUATION_NAME, name),
        (
            payload::EVALUATION_SCORE,
            score.map_or(Raw::NULL, Raw::from),
        ),
        (payload::EVALUATION_LABEL, label),
        (
            payload::EVALUATION_EXPLANATION,
            output.any(EXPLANATION_KEYS),
        ),
    ];
    Some(SpanEvaluation {
        subject,
        attributes: new_map(fields, arena),
    })
}
