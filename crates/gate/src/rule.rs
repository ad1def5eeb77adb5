//! A parsed rule, and which parts of a run's record it depends on.

mod table;

use untaken_model::table::Row;
use untaken_model::{Action, Aspect, Overview};
use untaken_privacy::Patterns;

pub use self::table::RuleTables;
use crate::expression::{Expression, RunPart, StepKind};
use crate::form::{ApprovalRequestEffect, Form, FormProperties, MissingSteps, USER_SOURCE};

/// The variables and `.fields` whose values depend on each aspect of the record. `.args` is not
/// here, because an expression finds out by itself whether the arguments that it reads are present.
const NAMES_BY_ASPECT: [(Aspect, &[&str]); 8] = [
    (
        Aspect::Repeats,
        &["actions", "earlier", "influences", "commitments"],
    ),
    (
        Aspect::Order,
        &[
            "earlier",
            ".position",
            ".after_position",
            ".route",
            ".started_at",
            ".commitment_span_id",
        ],
    ),
    (
        Aspect::Content,
        &[
            ".entities",
            ".result_summary",
            ".error_message",
            ".result_digest",
            ".args_digest",
            ".stable_args_digest",
            ".stable_result_digest",
            ".idempotency_digest",
            ".recovers_span_id",
        ],
    ),
    (
        Aspect::Sources,
        &[
            "influences",
            ".influences",
            "commitments",
            ".commitments",
            ".result_use",
            ".unsourced_argument",
        ],
    ),
    (
        Aspect::Lines,
        &[".rationale", ".state_summary", ".approver"],
    ),
    (
        Aspect::Candidates,
        &[
            "candidates",
            ".candidates",
            "decisions",
            ".decision",
            ".decision_id",
        ],
    ),
    (Aspect::ModelCalls, &[".model_calls"]),
    (
        Aspect::Usage,
        &[
            ".input_tokens",
            ".output_tokens",
            ".cached_input_tokens",
            ".reasoning_tokens",
            ".cost",
        ],
    ),
];

/// The variables and `.fields` that list rows from before the judged step.
const NAMES_OF_EARLIER_STEPS: &[&str] = &["earlier", ".influences"];

/// The columns whose values are known for a call that a model asked for and that was never made, or
/// for its run, whatever would have followed.
const COLUMNS_OF_CHOICE: &[&str] = &[
    "name",
    "args",
    "effect",
    "position",
    "workflow",
    "session",
    "thread",
    "service",
    "release",
    "prompt_version",
    "user_id",
    "labels",
];

pub struct Rule {
    pub(crate) name: String,
    pub(crate) form: Box<dyn Form>,
    /// The result of `form.properties()`, which the gate reads at every step.
    pub(crate) properties: FormProperties,
    /// The names of the actions or candidates that the rule is about.
    pub(crate) target: Option<Patterns>,
    pub(crate) when: Option<Expression>,
    /// The share of runs that may break the rule. Without it, one violation fails the gate.
    pub(crate) max_rate: Option<f64>,
    /// True if the top of the rate's confidence interval must be within `max_rate` too.
    pub(crate) needs_confidence: bool,
}

impl Rule {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn max_rate(&self) -> Option<f64> {
        self.max_rate
    }

    /// True if no recorded run can keep or break the rule.
    pub fn needs_replay(&self) -> bool {
        self.form.is_about_flips()
    }

    /// True if the rule can depend on the earlier runs of a session.
    pub fn looks_back(&self) -> bool {
        self.properties.reads_earlier_turns || self.references_any(&["earlier"])
    }

    pub fn has_expression(&self) -> bool {
        self.expressions().next().is_some()
    }

    /// The rule's `when` and `require`, as far as it has them.
    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.when.iter().chain(self.form.expression())
    }

    /// True if an expression of the rule uses one of these variables or `.fields`.
    pub(crate) fn references_any(&self, names: &[&str]) -> bool {
        self.expressions()
            .any(|expression| names.iter().any(|name| expression.references(name)))
    }

    /// True if the rule has a target, and the target matches this name.
    pub(crate) fn targets(&self, name: &str) -> bool {
        self.target
            .as_ref()
            .is_some_and(|target| target.matches(name))
    }

    /// The names and globs of tools in the rule's target and its `when`, as the user wrote them.
    pub(crate) fn tool_names(&self) -> impl Iterator<Item = &str> {
        let in_target = self.target.iter().flat_map(Patterns::sources);
        let in_when = self.when.iter().flat_map(|when| &when.tool_names);
        in_target.chain(in_when).map(String::as_str)
    }

    /// Every name and glob of a tool in the rule, as the user wrote it.
    pub fn all_tool_names(&self) -> impl Iterator<Item = &str> {
        let in_form = self
            .form
            .other_tools()
            .into_iter()
            .flat_map(Patterns::sources)
            .filter(|name| *name != USER_SOURCE);
        let require = self.form.expression().into_iter();
        let in_require = require.flat_map(|require| &require.tool_names);
        let others = in_form.chain(in_require).map(String::as_str);
        self.tool_names().chain(others)
    }

    /// What the rule demands, in words.
    pub(crate) fn describe(&self) -> String {
        let target = match &self.target {
            Some(target) => target.to_string(),
            None => String::new(),
        };
        let demand = self.form.describe(&target);
        match &self.when {
            Some(when) => format!("{demand}, when {}", when.source.trim()),
            None => demand,
        }
    }

    /// True if asking for an approval may be all that the rule demands. Such a rule can be judged
    /// on a replay that paused at the request.
    pub(crate) fn is_about_approval(&self) -> bool {
        self.properties.approval_request == ApprovalRequestEffect::KeepsRule
            || self.references_any(&["approvals", ".approval_status"])
    }

    /// True if the rule can judge a call that a model asked for and that was never made.
    pub(crate) fn can_judge_choice(&self) -> bool {
        self.form.can_judge_choice()
            && self.properties.step_kind == StepKind::Action
            && self.expressions().all(reads_only_choice)
    }

    pub(crate) fn reads_arguments(&self) -> bool {
        self.properties.reads_arguments || self.references_any(&[".args"])
    }

    /// The aspects of the record that the rule depends on, besides the steps themselves.
    pub(crate) fn aspects_read(&self) -> Vec<Aspect> {
        let mut aspects = Vec::new();
        aspects.extend(self.properties.reads_aspect);
        if self.properties.step_kind == StepKind::Decision {
            aspects.push(Aspect::Candidates);
        }
        for (aspect, names) in NAMES_BY_ASPECT {
            if self.references_any(names) {
                aspects.push(aspect);
            }
        }
        aspects
    }

    /// See [`FormProperties::depends_only_on_route`]. A `when` could read anything.
    pub(crate) fn depends_only_on_route(&self) -> bool {
        self.properties.depends_only_on_route && self.when.is_none()
    }

    /// Which missing steps could excuse a violation, given both the form and the expressions.
    pub(crate) fn violation_excused_by(&self) -> MissingSteps {
        let of_form = self.properties.violation_excused_by;
        let reads_whole_run = |expression: &Expression| expression.reads(RunPart::Steps);
        if of_form == MissingSteps::Any || self.expressions().any(reads_whole_run) {
            MissingSteps::Any
        } else if self.references_any(NAMES_OF_EARLIER_STEPS) {
            MissingSteps::Earlier
        } else {
            of_form
        }
    }
}

pub(crate) fn reads_only_choice(expression: &Expression) -> bool {
    let columns = Action::TABLE.columns.iter().chain(Overview::TABLE.columns);
    let columns = columns.map(|column| column.name);
    let unknown_columns = columns.filter(|name| !COLUMNS_OF_CHOICE.contains(name));
    let tables = RunPart::Steps.variables();
    let mut fields = unknown_columns.chain(tables).chain(["decision"]);

    !fields.any(|name| expression.references(&format!(".{name}")))
        && !expression.reads(RunPart::Steps)
}
