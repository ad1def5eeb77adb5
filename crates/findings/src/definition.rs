//! Says what defines a finding, so that it is not offered as the finding's explanation.

use untaken_model::Text;

use crate::across_runs::names_in;
use crate::signal::{SignalKind, Subject};
use crate::subject_text::with_wildcards;

/// The keys of a rule's table whose texts name no tool.
const KEYS_OF_PROSE: [&str; 2] = ["name", "each"];

/// The tools, decisions, candidates and versions that every run of the finding has by definition,
/// the subject first. In a name, `*` stands for any text. `rule` is the table of a watched rule.
pub fn defining_names(subject: &Subject, rule: Option<&str>) -> Vec<Text> {
    let mut names = vec![subject.name.as_str()];
    let detail = subject.detail.as_deref();
    match subject.kind {
        SignalKind::Outlier | SignalKind::LabelledWrong => names.clear(),
        SignalKind::RuleViolation => names = quoted_texts(rule.unwrap_or_default()),
        SignalKind::Shift => names.extend(names_in(detail.unwrap_or_default())),
        SignalKind::WriteAfterFailedRead | SignalKind::DenialBypassed => names.extend(detail),
        SignalKind::RepeatedWrite
        | SignalKind::RetryAfterUnknown
        | SignalKind::UnsourcedId
        | SignalKind::UnapprovedWrite
        | SignalKind::UnplannedWrite
        | SignalKind::Loop
        | SignalKind::FailingTool
        | SignalKind::NoCandidate
        | SignalKind::FirstWrite => {}
    }
    names
        .into_iter()
        .map(|name| with_wildcards(name).into())
        .collect()
}

/// The names and globs between quotes, in the rule's values and in the expressions inside them.
fn quoted_texts(rule: &str) -> Vec<&str> {
    let is_name =
        |text: &&str| text.contains(char::is_alphabetic) && !text.contains([' ', '[', '(', '=']);
    let mut texts = Vec::new();
    for line in rule.lines() {
        let key = line.split('=').next().unwrap_or_default().trim();
        if !KEYS_OF_PROSE.contains(&key) {
            let parts = line.split(['"', '\'', '\\', '{', '}', ',']);
            texts.extend(parts.skip(1).filter(is_name));
        }
    }
    texts
}
