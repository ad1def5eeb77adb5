//! What is wrong with how runs are recorded, beyond a missing part.

use std::collections::BTreeSet;

use untaken_assembly::effect;
use untaken_model::{ActionKind, Effect, GapKind, Index, Role, Run, RunId, Text, tops};
use untaken_vocabulary::closed_set;

closed_set! {
    Ailment {
        UndeclaredEffects = "undeclared_effects",
        BrokenContext = "broken_context",
        Stranded = "stranded_spans",
        SampledUpstream = "sampled_upstream",
        ContentOff = "content_off",
        PayloadsOff = "payloads_off",
        PointerRationales = "pointer_rationales",
        CutBySender = "cut_by_sender",
        DroppedBySdk = "dropped_by_sdk",
    }
}

impl Ailment {
    pub(super) fn meaning(self) -> &'static str {
        match self {
            Self::UndeclaredEffects => {
                "Effects are not declared, so writes are told from reads only by their names"
            }
            Self::BrokenContext => {
                "Context is broken, or a part is sampled: spans name a parent that never arrived"
            }
            Self::Stranded => {
                "Context is broken: model calls or tools are traces of their own, with no agent around them"
            }
            Self::SampledUpstream => {
                "Trace ids keep to a part of their range, so a ratio sampler drops runs before they get here"
            }
            Self::ContentOff => {
                "Content is switched off, so arguments, results and their use are unknown"
            }
            Self::PayloadsOff => {
                "The SDK's raw channel is off, so there are no rationales, approvers or fixtures"
            }
            Self::PointerRationales => {
                "Rationales only point at a payload, and will say nothing once that has expired"
            }
            Self::CutBySender => "The sender's limits cut attributes or events",
            Self::DroppedBySdk => "The SDK dropped spans, because the server was down or behind",
        }
    }

    pub(super) fn mend(self, names: &BTreeSet<Text>) -> String {
        match self {
            Self::UndeclaredEffects => return declaration(names),
            Self::BrokenContext => {
                "send every service's spans here, with OTEL_TRACES_SAMPLER=parentbased_always_on, and flush at exit"
            }
            Self::Stranded => {
                "wrap the run in `@untaken.workflow` or one span, and carry its context into threads, tasks and queues"
            }
            Self::SampledUpstream => {
                "set OTEL_TRACES_SAMPLER=always_on, and take any sampler out of the Collector's pipeline to here"
            }
            Self::ContentOff => {
                "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only, or your instrumentation's setting"
            }
            Self::PayloadsOff => "set UNTAKEN_ENDPOINT to this server, and check UNTAKEN_PAYLOADS",
            Self::PointerRationales => {
                "name the fact that decided it: \"bought 12 days ago, within the 30-day window\""
            }
            Self::CutBySender => "raise OTEL_ATTRIBUTE_COUNT_LIMIT, for example to 4096",
            Self::DroppedBySdk => "keep the server up, and call `untaken.flush()` after a burst of runs",
        }
        .into()
    }
}

/// A configuration to paste, and to correct where a guess is wrong.
fn declaration(names: &BTreeSet<Text>) -> String {
    let mut text = String::from(
        "give each tool its `effect=`, or check these guesses and put them in untaken.toml:\n[actions]",
    );
    let effects = [
        Effect::Read,
        Effect::Reversible,
        Effect::Irreversible,
        Effect::Unknown,
    ];
    for (effect, key) in
        effects
            .into_iter()
            .zip(["read", "reversible", "irreversible", "# no guess"])
    {
        let guessed = names.iter().filter(|name| effect::guess(name) == effect);
        let quoted: Vec<_> = guessed
            .map(|name| serde_json::json!(name).to_string())
            .collect();
        text.extend((!quoted.is_empty()).then(|| format!("\n{key} = [{}]", quoted.join(", "))));
    }
    text
}

/// Whether it sends the reader elsewhere and states no fact: "see the prompt", "payload 8f3a1c", a bare link.
fn is_pointer(rationale: &str) -> bool {
    const PLACES: &[&str] = &[
        "above",
        "attached",
        "attachment",
        "blob",
        "completion",
        "context",
        "log",
        "logs",
        "message",
        "messages",
        "output",
        "payload",
        "payloads",
        "prompt",
        "reasoning",
        "ref",
        "response",
        "span",
        "trace",
        "transcript",
    ];
    const FILLER: &[&str] = &[
        "a",
        "and",
        "archive",
        "as",
        "at",
        "available",
        "details",
        "explained",
        "for",
        "from",
        "full",
        "given",
        "id",
        "in",
        "is",
        "its",
        "llm",
        "model",
        "model's",
        "more",
        "of",
        "per",
        "raw",
        "reason",
        "refer",
        "rationale",
        "see",
        "stored",
        "the",
        "to",
        "why",
    ];
    let lower = rationale.to_lowercase();
    let words = lower
        .split([' ', ',', ';', '(', ')', '[', ']', '='])
        .map(|it| it.trim_matches(['.', ':', '#']));
    let is_place = |word: &&str| {
        PLACES.contains(
            &word
                .split([':', '_', '-', '/', '#'])
                .next()
                .unwrap_or_default(),
        ) || word.contains("://")
            || word.starts_with("<url")
    };
    let is_id = |word: &str| {
        word.len() > 3 && word.contains(|it: char| it.is_ascii_digit())
            || word.parse::<u32>().is_ok()
    };
    words.clone().any(|it| is_place(&it))
        && words
            .into_iter()
            .all(|it| it.is_empty() || is_place(&it) || is_id(it) || FILLER.contains(&it))
}

/// Each with the tool that it concerns.
pub(super) fn of<'r>(run: &'r Run, index: &Index<'r>) -> Vec<(Ailment, Option<&'r Text>)> {
    let of_gaps = run.gaps.iter().filter_map(|gap| match gap.kind {
        GapKind::RootMissing | GapKind::SpanMissing => Some(Ailment::BrokenContext),
        GapKind::ContentNotCaptured => Some(Ailment::ContentOff),
        GapKind::PayloadMissing => Some(Ailment::PayloadsOff),
        GapKind::CutBySender => Some(Ailment::CutBySender),
        GapKind::DroppedBySdk => Some(Ailment::DroppedBySdk),
        _ => None,
    });
    let is_stranded = run
        .spans
        .iter()
        .any(|it| it.parent_span_id.is_none() && matches!(it.role, Role::Model | Role::Tool))
        && run.spans.iter().all(|it| it.role != Role::Agent);
    let of_run = of_gaps
        .chain((tops(run) > 1).then_some(Ailment::BrokenContext))
        .chain(is_stranded.then_some(Ailment::Stranded));
    let mut found: Vec<_> = of_run.map(|ailment| (ailment, None)).collect();
    for action in &run.actions {
        let is_undeclared = action.is_inferred("effect") || action.effect == Effect::Unknown;
        found.extend(
            (is_undeclared && action.kind == ActionKind::Tool)
                .then_some((Ailment::UndeclaredEffects, Some(&action.name))),
        );
        let rationale = action.rationale.as_ref().or(index
            .decision_of(action)
            .and_then(|it| it.rationale.as_ref()));
        found.extend(
            rationale
                .filter(|it| is_pointer(it))
                .map(|_| (Ailment::PointerRationales, Some(&action.name))),
        );
    }
    found
}

/// A ratio sampler keeps the traces whose ids, read as a number, are on one side of a threshold. SDKs read the last eight
/// bytes, or the last seven, and Node's reads the four words of the id combined.
#[derive(Default)]
pub(super) struct Ids {
    count: u32,
    /// For each reading, the lowest and the highest seen, from 0 to 1.
    ranges: [(f64, f64); 4],
    example: RunId,
}

impl Ids {
    pub(super) fn add(&mut self, id: RunId) {
        let whole = u128::from_be_bytes(id.0);
        let low = whole as u64;
        let combined = (0..4).fold(0, |all, word| all ^ (whole >> (32 * word)) as u32);
        // Java's takes the magnitude of a signed number.
        let readings = [
            low,
            low << 8,
            (low as i64).unsigned_abs().saturating_mul(2),
            u64::from(combined) << 32,
        ];
        for ((lowest, highest), reading) in self
            .ranges
            .iter_mut()
            .zip(readings.map(|it| it as f64 / u64::MAX as f64))
        {
            (*lowest, *highest) = if self.count == 0 {
                (reading, reading)
            } else {
                (lowest.min(reading), highest.max(reading))
            };
        }
        (self.count, self.example) = (self.count.saturating_add(1), self.example.max(id));
    }

    /// A run, if random ids would keep to so small a part of the range less than once in a million times. Ids that are
    /// counted up, or are not random for another reason, keep to a far smaller part than any sampler leaves.
    pub(super) fn skewed(&self) -> Option<RunId> {
        let is_narrow = |&(lowest, highest): &(f64, f64)| {
            highest.min(1.0 - lowest).powf(self.count.into()) < 1e-7
        };
        let is_random = self
            .ranges
            .iter()
            .all(|(lowest, highest)| highest - lowest > 1e-5);
        (is_random && self.ranges.iter().any(is_narrow)).then_some(self.example)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rationale_that_states_a_fact_is_no_pointer() {
        let pointers = "See the prompt.|see payload 8f3a1c for details|payload:abc123|https://logs.example/r/1|As explained above|ref: s3://b/k";
        let facts = "Bought 12 days ago|The log shows a duplicate charge|See invoice INV-20931|Best score|Context window is full";
        pointers
            .split('|')
            .for_each(|it| assert!(is_pointer(it), "{it}"));
        facts
            .split('|')
            .for_each(|it| assert!(!is_pointer(it), "{it}"));
    }
}
