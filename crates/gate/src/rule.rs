//! A rule, and what it says of one step.

mod written;

use serde::Deserialize;
use serde_json::Value;
use untaken_model::{Index, *};
use untaken_privacy::{Patterns, is_summary};

pub use self::written::Written;
use crate::expression::{Each, Expression};

/// The name in `from` for what the user said.
const USER: &str = "user";

pub struct Rule {
    pub(crate) name: String,
    pub(crate) each: Each,
    /// The actions that it is about, or the candidates.
    pub(crate) about: Option<Patterns>,
    pub(crate) when: Option<Expression>,
    pub(crate) form: Form,
    pub(crate) max_rate: Option<f64>,
    pub(crate) confident: bool,
}

pub(crate) enum Form {
    Require(Expression),
    Never,
    Must(Patterns),
    OnlyAfter(Patterns),
    AtMost(u64),
    Approved,
    ArgumentFrom(String, Patterns),
    NoUnplannedWrite,
    RejectedAs(RejectionReason),
    Budget(Budget),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Budget {
    actions: Option<f64>,
    model_calls: Option<f64>,
    tokens: Option<f64>,
    cost: Option<f64>,
    duration_ms: Option<f64>,
}

/// What a rule says of one step.
pub(crate) enum Finding {
    /// The rule is not about it.
    Unmatched,
    Holds,
    /// With the values that broke it.
    Broken(Vec<(String, Value)>),
    Unknown(String),
}

fn broken_by(name: &str, value: impl serde::Serialize) -> Finding {
    Finding::Broken(vec![(name.into(), serde_json::json!(value))])
}

/// Whether it was let through: not denied, refused or still waiting.
pub(crate) fn has_run(action: &Action) -> bool {
    action.status != Status::Skipped
        && !(action.status == Status::Unknown
            && action
                .approval_status
                .is_some_and(|it| it != ApprovalStatus::Granted))
}

pub(crate) fn has_succeeded(action: &Action) -> bool {
    matches!(action.status, Status::Success | Status::Partial)
}

/// `None` where it ran and its result, which would tell, was not seen.
pub(crate) fn succeeded(run: &Run, action: &Action) -> Option<bool> {
    let is_withheld = |gap: &Gap| {
        matches!(gap.kind, GapKind::Hidden | GapKind::ValueCut)
            && gap.span_id == Some(action.span_id)
            && gap.detail.as_deref() == Some("output")
    };
    match action.status {
        Status::Unknown | Status::Other if has_run(action) => None,
        Status::Success if action.is_inferred("status") && run.gaps.iter().any(is_withheld) => None,
        _ => Some(has_succeeded(action)),
    }
}

/// A sum of costs, without the rounding of floats: three of 0.1 make 0.3.
pub(crate) fn rounded(sum: f64) -> f64 {
    format!("{sum:.12e}").parse().unwrap_or(sum)
}

/// Less a millisecond, since Node starts spans on whole ones.
pub(crate) fn answered_at(action: &Action) -> Option<Time> {
    let waited = (action.upstream_ms? - 1.0).max(0.0) * 1e6;
    action
        .started_at
        .map(|Time(began)| Time(began.saturating_add(waited as i64)))
}

impl Budget {
    fn limits(&self, run: &Overview) -> impl Iterator<Item = (&'static str, f64, Option<f64>)> {
        let tokens = run
            .input_tokens
            .zip(run.output_tokens)
            .map(|(input, output)| input as f64 + output as f64);
        let all = [
            ("actions", self.actions, Some(run.actions as f64)),
            (
                "model_calls",
                self.model_calls,
                Some(run.model_calls as f64),
            ),
            (
                "tokens",
                self.tokens,
                tokens.or((run.model_calls == 0).then_some(0.0)),
            ),
            ("cost", self.cost, run.cost.map(rounded)),
            ("duration_ms", self.duration_ms, run.duration_ms),
        ];
        all.into_iter()
            .filter_map(|(name, limit, actual)| Some((name, limit?, actual)))
    }

    pub(crate) fn judge(&self, run: &Run) -> Finding {
        let limits = || self.limits(&run.overview);
        let over = limits().filter_map(|(name, limit, actual)| {
            Some((name.into(), actual.filter(|&it| it > limit)?))
        });
        let whole = |it: f64| {
            if it.fract() == 0.0 {
                Value::from(it as i64)
            } else {
                it.into()
            }
        };
        let over: Vec<_> = over.map(|(name, actual)| (name, whole(actual))).collect();
        match limits().find(|(_, _, actual)| actual.is_none()) {
            _ if !over.is_empty() => Finding::Broken(over),
            Some((name, ..)) => Finding::Unknown(format!("the run's `{name}` was not recorded")),
            None => Finding::Holds,
        }
    }
}

impl Rule {
    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.when
            .iter()
            .chain(if let Form::Require(expression) = &self.form {
                Some(expression)
            } else {
                None
            })
    }

    /// The names that it is about, as they were written.
    pub(crate) fn tools(&self) -> impl Iterator<Item = &String> {
        self.about
            .iter()
            .flat_map(|it| it.sources())
            .chain(self.when.iter().flat_map(|it| &it.tools))
    }

    /// Whether asking for an approval can be all that it wants.
    pub(crate) fn is_about_approval(&self) -> bool {
        matches!(self.form, Form::Approved)
            || self
                .expressions()
                .any(|it| it.names.contains("approvals") || it.names.contains(".approval_status"))
    }

    /// What it asks for, in words.
    pub(crate) fn requirement(&self) -> String {
        let about = self
            .about
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        let demand = match &self.form {
            Form::Require(expression) if about.is_empty() => expression.source.trim().into(),
            Form::Require(expression) => format!("{about}: {}", expression.source.trim()),
            Form::Never => format!("{about} never runs"),
            Form::Must(names) => format!("{names} succeeds"),
            Form::OnlyAfter(names) => format!("{about} runs only after {names} has succeeded"),
            Form::AtMost(most) => {
                format!(
                    "{about} runs at most {most} {} in a run",
                    if *most == 1 { "time" } else { "times" }
                )
            }
            Form::Approved => format!("{about} runs only with an approval"),
            Form::ArgumentFrom(argument, sources) => {
                format!("the {argument} of {about} comes from {sources}")
            }
            Form::NoUnplannedWrite => "every write is in the plan".into(),
            Form::RejectedAs(reason) => format!("{about} is rejected as {reason}"),
            Form::Budget(budget) => {
                let limits = Vec::from_iter(
                    budget
                        .limits(&Overview::default())
                        .map(|(name, limit, _)| format!("{name} ≤ {limit}")),
                );
                limits.join(", ")
            }
        };
        self.when.iter().fold(demand, |demand, when| {
            format!("{demand}, when {}", when.source.trim())
        })
    }

    /// What it depends on in a run, beside the steps themselves. Arguments are not among these: an expression finds out
    /// for itself whether the ones that it reads are there.
    pub(crate) fn aspects(&self) -> Vec<Aspect> {
        const READ_BY: [(Aspect, &[&str]); 7] = [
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
                    ".result_digest",
                    ".args_digest",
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
        let mut aspects = match &self.form {
            Form::OnlyAfter(_) => vec![Aspect::Order],
            Form::AtMost(_) => vec![Aspect::Repeats],
            Form::Budget(budget) if budget.tokens.or(budget.cost).is_some() => vec![Aspect::Usage],
            Form::RejectedAs(_) => vec![Aspect::Candidates],
            // `comes_from` looks at the gaps itself.
            Form::ArgumentFrom(..) => Vec::new(),
            Form::Require(_)
            | Form::Never
            | Form::Must(_)
            | Form::Approved
            | Form::NoUnplannedWrite
            | Form::Budget(_) => Vec::new(),
        };
        aspects.extend((self.each == Each::Decision).then_some(Aspect::Candidates));
        for (aspect, names) in READ_BY {
            aspects.extend(self.reads(names).then_some(aspect));
        }
        aspects
    }

    pub(crate) fn reads(&self, names: &[&str]) -> bool {
        self.expressions()
            .any(|expression| names.iter().any(|name| expression.names.contains(*name)))
    }

    /// Whether one run with a route shows how the rule judges every run with that route and no write or approval.
    pub(crate) fn goes_by_route(&self) -> bool {
        self.when.is_none()
            && matches!(
                self.form,
                Form::Never | Form::Must(_) | Form::Approved | Form::NoUnplannedWrite
            )
    }

    /// Whether a step that is missing from the record, before the one judged or after it, could mend a violation.
    pub(crate) fn needs(&self) -> (bool, bool) {
        let (needs_earlier, needs_all) = match self.form {
            Form::Must(_) => (true, true),
            Form::Require(_) => (self.each == Each::Run, self.each == Each::Run),
            Form::OnlyAfter(_) | Form::ArgumentFrom(..) => (true, false),
            Form::Never
            | Form::AtMost(_)
            | Form::Approved
            | Form::NoUnplannedWrite
            | Form::RejectedAs(_)
            | Form::Budget(_) => (false, false),
        };
        let all = needs_all
            || self.reads(&[
                "actions",
                "decisions",
                "candidates",
                "approvals",
                "observations",
                "influences",
                "commitments",
            ]);
        (
            all || needs_earlier || self.reads(&["earlier", ".influences"]),
            all,
        )
    }
}

/// `was_awaited` says that the run before this one stopped to ask about such a call.
pub(crate) fn approved(action: &Action, was_awaited: bool) -> Finding {
    match action.approval_status {
        Some(ApprovalStatus::Granted) => Finding::Holds,
        _ if !has_run(action) => Finding::Holds,
        // A tool that asks for itself also runs when it is refused, to say so.
        Some(ApprovalStatus::Refused) if action.is_inferred("approval_status") => match action
            .status
        {
            Status::Failed => Finding::Holds,
            _ => Finding::Unknown(
                "it was refused, and the record does not show whether the tool then stopped".into(),
            ),
        },
        None if was_awaited && action.decision_id.is_none() => Finding::Unknown(
            "it follows a request for approval whose answer is not in the record".into(),
        ),
        status => broken_by("approval_status", status),
    }
}

pub(crate) fn planned(action: &Action) -> Finding {
    let may_write = action.effect != Effect::Read && action.kind == ActionKind::Tool
        || action.effect.is_write();
    match action.plan_position.as_deref() {
        _ if !may_write || !has_run(action) => Finding::Unmatched,
        None => Finding::Unknown("the run recorded no plan".into()),
        Some("unplanned") => broken_by("effect", action.effect),
        Some(_) => Finding::Holds,
    }
}

pub(crate) fn rejected_as(candidate: &Candidate, reason: RejectionReason) -> Finding {
    if !candidate.selected && candidate.reason == Some(reason) {
        return Finding::Holds;
    }
    let values = [
        ("candidate", candidate.name.as_str().into()),
        ("selected", candidate.selected.into()),
    ];
    let values = values
        .into_iter()
        .chain([("reason", serde_json::json!(candidate.reason))]);
    Finding::Broken(values.map(|(name, value)| (name.into(), value)).collect())
}

/// Every value inside the argument must have one of the sources.
pub(crate) fn comes_from(
    run: &Run,
    index: &Index<'_>,
    action: &Action,
    argument: &str,
    sources: &Patterns,
) -> Finding {
    fn leaves(path: String, value: &Value, found: &mut Vec<(String, Value)>) {
        match value {
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(at, it)| leaves(format!("{path}[{at}]"), it, found)),
            Value::Object(fields) => fields
                .iter()
                .for_each(|(key, it)| leaves(format!("{path}.{key}"), it, found)),
            Value::String(_) | Value::Number(_) => found.push((path, value.clone())),
            _ => {}
        }
    }
    let Some(arguments) = action
        .args
        .as_deref()
        .and_then(|it| it.parse::<Value>().ok())
        .filter(Value::is_object)
    else {
        return Finding::Unknown("its arguments were not recorded".into());
    };
    let mut found = Vec::new();
    arguments
        .as_object()
        .into_iter()
        .flatten()
        .for_each(|(key, it)| leaves(key.clone(), it, &mut found));
    // `items.sku` names that field of every item.
    let unindexed = |path: &str| path.split(['[', ']']).step_by(2).collect::<String>();
    let is_inside = |path: &str| {
        path.strip_prefix(argument)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    let paths = Vec::from_iter(
        found.iter().map(|(path, _)| unindexed(path)).chain(
            arguments
                .as_object()
                .into_iter()
                .flatten()
                .map(|it| it.0.clone()),
        ),
    );
    let all_leaves = found.clone();
    found.retain(|(path, _)| is_inside(path) || is_inside(&unindexed(path)));
    if let Some(meant) = paths.iter().find(|it| {
        found.is_empty()
            && !paths.iter().any(|it| it == argument)
            && crate::invalid::is_slip(argument, it)
    }) {
        return Finding::Unknown(format!(
            "it has no argument `{argument}`; did you mean `{meant}`?"
        ));
    }

    let mut seen: foldhash::HashMap<_, Vec<_>> = foldhash::HashMap::default();
    for &influence in index.influences(action.span_id) {
        let source = if influence.source == Origin::User {
            Some(USER)
        } else {
            index.source_of(influence)
        };
        seen.entry(influence.argument.as_deref())
            .or_default()
            .extend(source);
    }
    let sources_of = |path: &str| seen.get(&Some(path)).cloned().unwrap_or_default();
    let has_gap = |is_meant: fn(GapKind) -> bool| run.gaps.iter().any(|gap| is_meant(gap.kind));
    let has_hidden_keys = arguments
        .as_object()
        .is_some_and(|fields| fields.keys().any(|key| is_summary(key)));
    // A summary of a part that was left out, which stands for values with paths of their own.
    let is_left_out = |value: &Value| {
        value.as_str().is_some_and(|text| {
            is_summary(text)
                && (text.starts_with("<list ")
                    || text.starts_with("<object ")
                    || text.ends_with(" more>"))
        })
    };
    let is_beneath_left_out = || {
        all_leaves.iter().any(|(path, value)| {
            is_left_out(value) && argument.starts_with(&unindexed(path)) || path.ends_with("<more>")
        })
    };
    let unknown = |why: &str| Finding::Unknown(why.into());
    match found
        .iter()
        .find(|(path, _)| !sources_of(path).iter().any(|it| sources.matches(it)))
    {
        None if found.is_empty() && (has_hidden_keys || is_beneath_left_out()) => {
            unknown("not all of its arguments were recorded")
        }
        None if found.is_empty() => Finding::Unmatched,
        // A result that repeats a hidden argument would pass for the source of that value.
        None if has_gap(|kind| {
            matches!(
                kind,
                GapKind::Hidden | GapKind::ValueCut | GapKind::CutBySdk
            )
        }) =>
        {
            unknown("some of the run's content was hidden or cut")
        }
        None => Finding::Holds,
        Some((_, value)) if is_left_out(value) => unknown("not all of its arguments were recorded"),
        Some(_) if has_gap(|kind| kind.hides().contains(&Aspect::Sources)) => {
            unknown("not all of its sources were recorded")
        }
        Some(leaf) => Finding::Broken(vec![
            leaf.clone(),
            ("came from".into(), sources_of(&leaf.0).into()),
        ]),
    }
}
