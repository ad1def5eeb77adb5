//! `action = TOOL`, `argument = PATH`, `from = SOURCES`: each value inside the argument came from
//! one of the sources.

use foldhash::HashMap;
use serde_json::{Map, Value};
use untaken_model::{Action, Aspect, GapKind, Index, Origin};
use untaken_privacy::{Patterns, is_summary};

use super::{
    ApprovalRequestEffect, Finding, Form, FormProperties, JudgeContext, JudgedStep, MissingSteps,
    TargetKey,
};
use crate::action_status::has_run;
use crate::expression::StepKind;
use crate::spelling::is_typo_of;
use crate::undetermined::UndeterminedReason;

/// The name in `from` that stands for what the user said.
pub(crate) const USER_SOURCE: &str = "user";

pub(crate) struct ArgumentFrom {
    /// A path such as `charge_id`. The path `items.sku` means the `sku` of every item.
    pub(crate) argument: String,
    pub(crate) sources: Patterns,
}

/// A text or a number somewhere in the arguments of a call.
struct Leaf<'a> {
    /// For example, `items[0].sku`.
    path: String,
    value: &'a Value,
}

impl Form for ArgumentFrom {
    /// `reads_aspect` is `None` because `judge` looks at the run's gaps itself.
    fn properties(&self) -> FormProperties {
        FormProperties {
            step_kind: StepKind::Action,
            target_key: TargetKey::RequiredAction,
            reads_aspect: None,
            reads_arguments: true,
            reads_earlier_turns: false,
            violation_excused_by: MissingSteps::Earlier,
            approval_request: ApprovalRequestEffect::None,
            depends_only_on_route: false,
            holds_without_match: false,
        }
    }

    fn other_tools(&self) -> Option<&Patterns> {
        Some(&self.sources)
    }

    fn describe(&self, target: &str) -> String {
        format!(
            "the {} of {target} comes from {}",
            self.argument, self.sources
        )
    }

    fn judge(&mut self, step: JudgedStep<'_>, context: &JudgeContext<'_>) -> Finding {
        let JudgedStep::Action(action) = step else {
            return Finding::NotApplicable;
        };
        if !has_run(action) {
            return Finding::NotApplicable;
        }
        let parsed: Option<Value> = action.args.as_deref().and_then(|json| json.parse().ok());
        let Some(Value::Object(arguments)) = parsed else {
            return Finding::Undetermined(UndeterminedReason::ArgumentsMissing);
        };

        let mut all_leaves = Vec::new();
        for (key, value) in &arguments {
            collect_leaves(key.clone(), value, &mut all_leaves);
        }
        let argument_leaves: Vec<&Leaf<'_>> = all_leaves
            .iter()
            .filter(|leaf| self.covers(&leaf.path) || self.covers(&without_indexes(&leaf.path)))
            .collect();
        if argument_leaves.is_empty() {
            return self.judge_absent_argument(&arguments, &all_leaves);
        }
        self.judge_sources(action, &argument_leaves, context)
    }
}

impl ArgumentFrom {
    /// True if the path is the rule's argument, or leads to something inside it.
    fn covers(&self, path: &str) -> bool {
        path.strip_prefix(&self.argument)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }

    /// Judges a call that has no value in the rule's argument. The rule does not apply, unless its
    /// path is misspelt or the value may be in a part of the arguments that was not recorded.
    fn judge_absent_argument(
        &self,
        arguments: &Map<String, Value>,
        leaves: &[Leaf<'_>],
    ) -> Finding {
        let mut paths: Vec<String> = leaves
            .iter()
            .map(|leaf| without_indexes(&leaf.path))
            .collect();
        paths.extend(arguments.keys().cloned());
        if !paths.contains(&self.argument)
            && let Some(actual) = paths.iter().find(|path| is_typo_of(&self.argument, path))
        {
            return Finding::Undetermined(UndeterminedReason::ArgumentMisspelt {
                typed: self.argument.clone(),
                actual: actual.clone(),
            });
        }

        let has_hidden_keys = arguments.keys().any(|key| is_summary(key));
        if has_hidden_keys || leaves.iter().any(|leaf| self.may_be_hidden_by(leaf)) {
            return Finding::Undetermined(UndeterminedReason::ArgumentsPartlyMissing);
        }
        Finding::NotApplicable
    }

    /// True if the leaf stands for omitted values, among which the rule's argument may be.
    fn may_be_hidden_by(&self, leaf: &Leaf<'_>) -> bool {
        // A summary of an object counts the fields that it omits under the key `<more>`.
        if leaf.path.ends_with("<more>") {
            return true;
        }
        stands_for_omitted_values(leaf.value)
            && self.argument.starts_with(&without_indexes(&leaf.path))
    }

    fn judge_sources(
        &self,
        action: &Action,
        leaves: &[&Leaf<'_>],
        context: &JudgeContext<'_>,
    ) -> Finding {
        let sources_by_path = sources_by_path(action, context.index);
        for leaf in leaves {
            let sources: &[&str] = match sources_by_path.get(leaf.path.as_str()) {
                Some(sources) => sources,
                None => &[],
            };
            if sources.iter().any(|source| self.sources.matches(source)) {
                continue;
            }
            if stands_for_omitted_values(leaf.value) {
                return Finding::Undetermined(UndeterminedReason::ArgumentsPartlyMissing);
            }
            if may_lack_sources(context.index) {
                return Finding::Undetermined(UndeterminedReason::SourcesPartlyMissing);
            }
            return Finding::Broken(vec![
                (leaf.path.clone(), leaf.value.clone()),
                ("came from".into(), sources.into()),
            ]);
        }
        // A tool whose result only repeats a hidden argument would look like that value's source.
        if has_hidden_content(context.index) {
            return Finding::Undetermined(UndeterminedReason::ContentHidden);
        }
        Finding::Holds
    }
}

fn collect_leaves<'a>(path: String, value: &'a Value, leaves: &mut Vec<Leaf<'a>>) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect_leaves(format!("{path}[{index}]"), item, leaves);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                collect_leaves(format!("{path}.{key}"), field, leaves);
            }
        }
        Value::String(_) | Value::Number(_) => leaves.push(Leaf { path, value }),
        Value::Bool(_) | Value::Null => {}
    }
}

/// Turns `items[0].sku` into `items.sku`.
fn without_indexes(path: &str) -> String {
    path.split(['[', ']']).step_by(2).collect()
}

/// True for a summary such as `<list 40>`, `<object 7>` or `<12 more>`. It stands for several
/// values, each of which would have a path of its own.
fn stands_for_omitted_values(value: &Value) -> bool {
    let Some(text) = value.as_str() else {
        return false;
    };
    is_summary(text)
        && (text.starts_with("<list ") || text.starts_with("<object ") || text.ends_with(" more>"))
}

/// For each path in the action's arguments, the names of the steps that its value came from.
fn sources_by_path<'r>(action: &Action, index: &Index<'r>) -> HashMap<&'r str, Vec<&'r str>> {
    let mut sources: HashMap<&str, Vec<&str>> = HashMap::default();
    for &influence in index.influences(action.span_id) {
        let source = if influence.source == Origin::User {
            Some(USER_SOURCE)
        } else {
            index.source_of(influence)
        };
        if let Some(path) = influence.argument.as_deref()
            && let Some(source) = source
        {
            sources.entry(path).or_default().push(source);
        }
    }
    sources
}

fn may_lack_sources(index: &Index<'_>) -> bool {
    index
        .first_gap_of_each_kind()
        .iter()
        .any(|gap| gap.kind.hides().contains(&Aspect::Sources))
}

fn has_hidden_content(index: &Index<'_>) -> bool {
    index.first_gap_of_each_kind().iter().any(|gap| {
        matches!(
            gap.kind,
            GapKind::Hidden | GapKind::ValueCut | GapKind::CutBySdk
        )
    })
}
