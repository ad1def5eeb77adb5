//! Problems with how a run was recorded, other than a missing part of an action.

use std::collections::BTreeSet;

use untaken_assembly::effect;
use untaken_model::{Action, ActionKind, Effect, GapKind, Index, Role, Run, Text, span_tree_count};
use untaken_vocabulary::closed_set;

use super::mapping_draft::UnreadKeys;
use super::pointer_rationale::is_pointer;

closed_set! {
    ProblemKind {
        NotUnderstood = "not_understood",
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

impl ProblemKind {
    pub(super) fn description(self) -> &'static str {
        match self {
            Self::NotUnderstood => {
                "Some spans look like tool or model work, and follow a convention that was not understood"
            }
            Self::UndeclaredEffects => {
                "Effects are not declared, so whether a tool reads or writes is guessed from its \
                 name"
            }
            Self::BrokenContext => {
                "Context is broken, or a part is sampled: spans name a parent that never arrived"
            }
            Self::Stranded => {
                "Context is broken: model calls or tools are traces of their own, \
                 with no agent around them"
            }
            Self::SampledUpstream => {
                "Trace ids keep to a part of their range, \
                 so a ratio sampler drops runs before they get here"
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

    /// Says how to fix the problem, given the tools that it affects.
    pub(super) fn fix(self, tools: &BTreeSet<Text>, unread_keys: &UnreadKeys) -> String {
        let advice = match self {
            Self::NotUnderstood => return suggest_mapping(tools, unread_keys),
            Self::UndeclaredEffects => return suggest_effect_declarations(tools),
            Self::BrokenContext => {
                "send every service's spans here, with OTEL_TRACES_SAMPLER=parentbased_always_on, \
                 and flush at exit"
            }
            Self::Stranded => {
                "wrap the run in `@untaken.workflow` or one span, \
                 and carry its context into threads, tasks and queues"
            }
            Self::SampledUpstream => {
                "set OTEL_TRACES_SAMPLER=always_on, \
                 and take any sampler out of the Collector's pipeline to here"
            }
            Self::ContentOff => untaken_model::advice::RECORD_CONTENT,
            Self::PayloadsOff => "set UNTAKEN_ENDPOINT to this server, and check UNTAKEN_PAYLOADS",
            Self::PointerRationales => {
                "name the fact that decided it: \"bought 12 days ago, within the 30-day window\""
            }
            Self::CutBySender => "raise OTEL_ATTRIBUTE_COUNT_LIMIT, for example to 4096",
            Self::DroppedBySdk => {
                "keep the server up, and call `untaken.flush()` after a burst of runs"
            }
        };
        advice.into()
    }
}

fn suggest_mapping(instrumentations: &BTreeSet<Text>, unread_keys: &UnreadKeys) -> String {
    let join = |names: &BTreeSet<Text>| Vec::from_iter(names.iter().map(Text::as_str)).join(", ");
    let instrumentations = join(instrumentations);
    let attributes = unread_keys.attributes();
    if attributes.is_empty() {
        return format!(
            "describe the spans of {instrumentations} with [[dialect]] tables in untaken.toml. \
             `untaken show RUN --raw` prints what they hold"
        );
    }
    format!(
        "check this draft, put it in untaken.toml, and run `untaken maintain`:\n\
         # The spans of {instrumentations} have these attributes, which were not read: {}\n{}",
        join(&attributes),
        unread_keys.draft()
    )
}

/// Writes an `[actions]` section that the user can paste into the configuration. Each tool's effect
/// is guessed from its name, so the user has to check it.
fn suggest_effect_declarations(tools: &BTreeSet<Text>) -> String {
    const KEY_BY_EFFECT: [(Effect, &str); 4] = [
        (Effect::Read, "read"),
        (Effect::Reversible, "reversible"),
        (Effect::Irreversible, "irreversible"),
        (Effect::Unknown, "# no guess"),
    ];
    let mut text = String::from(
        "give each tool its `effect=`, or check these guesses and put them in untaken.toml:\n\
         [actions]",
    );
    for (guessed_effect, key) in KEY_BY_EFFECT {
        let quoted_tools: Vec<String> = tools
            .iter()
            .filter(|tool| effect::guess_from_name(tool) == guessed_effect)
            .map(|tool| serde_json::json!(tool).to_string())
            .collect();
        if !quoted_tools.is_empty() {
            text += &format!("\n{key} = [{}]", quoted_tools.join(", "));
        }
    }
    text
}

/// One occurrence of a problem in a run.
pub(super) struct Problem<'r> {
    pub(super) kind: ProblemKind,
    /// `None` if the problem concerns the run as a whole.
    pub(super) tool: Option<&'r Text>,
}

/// Finds the problems that a single run can show. The same kind may occur several times.
pub(super) fn find_problems<'r>(run: &'r Run, index: &Index<'r>) -> Vec<Problem<'r>> {
    let mut problems = Vec::new();
    let mut report = |kind, tool| problems.push(Problem { kind, tool });

    for gap in &run.gaps {
        if gap.kind == GapKind::NotUnderstood {
            report(ProblemKind::NotUnderstood, gap.detail.as_ref());
        }
        if let Some(kind) = problem_behind_gap(gap.kind) {
            report(kind, None);
        }
    }
    // The spans of a run form a single tree, unless a parent is missing.
    if span_tree_count(run) > 1 {
        report(ProblemKind::BrokenContext, None);
    }
    if is_stranded(run) {
        report(ProblemKind::Stranded, None);
    }
    for action in &run.actions {
        if has_undeclared_effect(action) {
            report(ProblemKind::UndeclaredEffects, Some(&action.name));
        }
        if rationale_of(action, index).is_some_and(is_pointer) {
            report(ProblemKind::PointerRationales, Some(&action.name));
        }
    }
    problems
}

fn problem_behind_gap(gap: GapKind) -> Option<ProblemKind> {
    match gap {
        GapKind::RootMissing | GapKind::SpanMissing => Some(ProblemKind::BrokenContext),
        GapKind::ContentNotCaptured => Some(ProblemKind::ContentOff),
        GapKind::PayloadMissing => Some(ProblemKind::PayloadsOff),
        GapKind::CutBySender => Some(ProblemKind::CutBySender),
        GapKind::DroppedBySdk => Some(ProblemKind::DroppedBySdk),
        _ => None,
    }
}

/// True if a model call or a tool call is the root of the trace, and there is no agent span.
fn is_stranded(run: &Run) -> bool {
    let has_call_as_root = run
        .spans
        .iter()
        .any(|span| span.parent_span_id.is_none() && matches!(span.role, Role::Model | Role::Tool));
    has_call_as_root && run.spans.iter().all(|span| span.role != Role::Agent)
}

fn has_undeclared_effect(action: &Action) -> bool {
    action.kind == ActionKind::Tool
        && (action.is_inferred("effect") || action.effect == Effect::Unknown)
}

/// Returns the action's own rationale, or else the rationale of the decision that chose it.
fn rationale_of<'r>(action: &'r Action, index: &Index<'r>) -> Option<&'r str> {
    match &action.rationale {
        Some(rationale) => Some(rationale),
        None => index.decision_of(action)?.rationale.as_deref(),
    }
}
