//! Selects runs. A selector is either a list of conditions on columns, such as
//! `release=1.4.*,since=2026-03-01`, or a CEL expression over `run` and its tables.

mod finding;
mod inputs;
mod near_misses;
mod overview;
mod score;

use std::cell::OnceCell;
use std::ops::{Range, RangeInclusive};

use globset::{Glob, GlobMatcher};
use serde_json::Value;
use untaken_model::table::Row;
use untaken_model::{Index, Overview, Run, RunId, Text, Time};
use untaken_vocabulary::ClosedSet;

pub use self::finding::FindingCondition;
pub use self::inputs::SelectorInputs;
pub use self::near_misses::NearMisses;
use self::score::ScoreCondition;
use crate::expression::{EarlierActions, EvaluationError, Expression, Scope, StepKind};
use crate::parse_error::{Hint, Mistake, ParseError};

/// The names that a condition can use although they are not columns of a run's overview.
const PSEUDO_COLUMNS: [&str; 7] = [
    "run_id",
    "policy_version",
    "action",
    "score",
    "finding",
    "since",
    "until",
];

pub struct Selector(SelectorKind);

enum SelectorKind {
    /// A run must meet all of the conditions.
    Conditions(Vec<Condition>),
    Expression(Expression),
}

enum Condition {
    /// The run began in this period. The period has an end so that a run whose clock is far in the
    /// future is not selected for ever.
    Since(RangeInclusive<Time>),
    /// The run began before this time.
    Until(Time),
    Score(ScoreCondition),
    Finding(FindingCondition),
    Column {
        column: String,
        glob: GlobMatcher,
        is_negated: bool,
    },
}

/// A selector's expression was neither true nor false of a run.
#[derive(Debug, thiserror::Error)]
#[error("`{expression}` failed on run {run_id}: {cause}")]
pub struct SelectorError {
    expression: String,
    run_id: RunId,
    cause: EvaluationError,
}

impl Selector {
    /// A relative time such as `since=7d` counts back from `now`.
    pub fn parse(text: &str, now: Time) -> Result<Self, ParseError> {
        // A finding's id is a selector too. No expression is made of hex digits alone.
        if let Ok(finding) = FindingCondition::parse(text.trim(), false) {
            return Ok(Self(SelectorKind::Conditions(vec![Condition::Finding(
                finding,
            )])));
        }
        if !starts_with_condition(text) {
            let expression = Expression::parse(text, StepKind::Run)?;
            return Ok(Self(SelectorKind::Expression(expression)));
        }
        let mut conditions = Vec::new();
        for range in condition_ranges(text) {
            let condition =
                Condition::parse(&text[range.clone()], now).map_err(|error| ParseError {
                    underline: Some(range),
                    ..error
                })?;
            conditions.push(condition);
        }
        Ok(Self(SelectorKind::Conditions(conditions)))
    }

    /// True if the selector picks the run. A run with no start time counts as starting at
    /// `arrived_at`.
    pub fn selects(&self, run: &Run, arrived_at: Time) -> Result<bool, SelectorError> {
        match &self.0 {
            SelectorKind::Conditions(conditions) => {
                let started_at = run.overview.started_at.unwrap_or(arrived_at);
                let overview = OnceCell::new();
                Ok(conditions
                    .iter()
                    .all(|condition| condition.is_met(run, &overview, started_at)))
            }
            SelectorKind::Expression(expression) => evaluate_on_run(expression, run),
        }
    }

    /// The conditions on findings, whose runs must be filled in before the selector is used.
    pub fn findings_mut(&mut self) -> Vec<&mut FindingCondition> {
        let mut findings = Vec::new();
        if let SelectorKind::Conditions(conditions) = &mut self.0 {
            for condition in conditions {
                if let Condition::Finding(finding) = condition {
                    findings.push(finding);
                }
            }
        }
        findings
    }

    /// True if the selector reads an approver or a principal, which are stored encrypted.
    pub fn reads_identities(&self) -> bool {
        match &self.0 {
            SelectorKind::Conditions(conditions) => {
                conditions.iter().any(Condition::reads_principal)
            }
            SelectorKind::Expression(expression) => expression.reads_identity_column(),
        }
    }

    /// The texts that the selector compares values with.
    pub fn compared_texts(&self) -> Vec<&str> {
        match &self.0 {
            SelectorKind::Conditions(conditions) => {
                conditions.iter().filter_map(Condition::glob_text).collect()
            }
            SelectorKind::Expression(expression) => expression
                .string_literals
                .iter()
                .map(String::as_str)
                .collect(),
        }
    }
}

fn evaluate_on_run(expression: &Expression, run: &Run) -> Result<bool, SelectorError> {
    let index = Index::new(run);
    let mut no_earlier_actions = EarlierActions::new(1);
    let scope = Scope::new(
        run,
        &index,
        &expression.referenced_names,
        &mut no_earlier_actions,
    );
    scope.evaluate(expression).map_err(|cause| SelectorError {
        expression: expression.source.clone(),
        run_id: run.run_id,
        cause,
    })
}

/// The parts of `column=value` or `column!=value`.
#[derive(Default)]
struct ConditionParts<'a> {
    column: &'a str,
    value: &'a str,
    is_negated: bool,
}

fn starts_with_condition(text: &str) -> bool {
    ScoreCondition::parse(text).is_some() || split_condition(text).is_some()
}

/// Splits the text at its first `=`. Returns `None` unless the text starts like a condition.
fn split_condition(text: &str) -> Option<ConditionParts<'_>> {
    let (before, after) = text.split_once('=')?;
    let column = before.trim_end_matches('!').trim();
    let is_column_name = !column.is_empty()
        && column
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || character == '_');
    let is_cel_equality = after.starts_with('=');
    if !is_column_name || is_cel_equality {
        return None;
    }
    Some(ConditionParts {
        column,
        value: after.trim().trim_matches(['"', '\'']),
        is_negated: before.ends_with('!'),
    })
}

/// The range of each condition in the text. A comma separates two conditions only if a condition
/// follows it. Otherwise it is part of a value, as in `release={1.4,1.5}`.
fn condition_ranges(text: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    for (comma, _) in text.match_indices(',') {
        if starts_with_condition(&text[comma + 1..]) {
            ranges.push(start..comma);
            start = comma + 1;
        }
    }
    ranges.push(start..text.len());
    ranges
}

impl Condition {
    fn parse(text: &str, now: Time) -> Result<Self, ParseError> {
        if let Some(score) = ScoreCondition::parse(text) {
            return Ok(Self::Score(score?));
        }
        let parts = split_condition(text).unwrap_or_default();
        match parts.column {
            "since" if !parts.is_negated => {
                let start = parse_time(parts.value, now)?;
                let end = now.max(start).latest_credible();
                Ok(Self::Since(start..=end))
            }
            "until" if !parts.is_negated => Ok(Self::Until(parse_time(parts.value, now)?)),
            "finding" => Ok(Self::Finding(FindingCondition::parse(
                parts.value,
                parts.is_negated,
            )?)),
            _ => Self::parse_column(&parts),
        }
    }

    fn parse_column(parts: &ConditionParts<'_>) -> Result<Self, ParseError> {
        let columns = Overview::TABLE.columns;
        let closed_set = match columns.iter().find(|column| column.name == parts.column) {
            Some(column) => column.values,
            None if matches!(parts.column, "run_id" | "policy_version" | "action") => &[],
            None => {
                let known_names = columns
                    .iter()
                    .map(|column| column.name)
                    .chain(PSEUDO_COLUMNS);
                let hint = Hint::for_unknown_name(parts.column, known_names);
                let mistake = Mistake::UnknownColumn(parts.column.into());
                return Err(ParseError::from(mistake).with_hint(hint));
            }
        };

        let glob = Glob::new(parts.value)
            .map_err(Mistake::InvalidGlob)?
            .compile_matcher();
        if !closed_set.is_empty() && !closed_set.iter().any(|value| glob.is_match(value)) {
            let hint = Hint::for_unknown_name(parts.value, closed_set.iter().copied());
            let mistake = Mistake::ColumnNeverHasValue {
                column: parts.column.into(),
                value: parts.value.into(),
            };
            return Err(ParseError::from(mistake).with_hint(hint));
        }
        Ok(Self::Column {
            column: parts.column.into(),
            glob,
            is_negated: parts.is_negated,
        })
    }

    /// `overview` is the run's overview as JSON, in which a column can be looked up by name. It is made
    /// only if it is needed.
    fn is_met(&self, run: &Run, overview: &OnceCell<Value>, started_at: Time) -> bool {
        match self {
            Self::Since(period) => period.contains(&started_at),
            Self::Until(time) => started_at < *time,
            Self::Score(condition) => condition.is_met(run),
            Self::Finding(condition) => condition.is_met(run.run_id),
            Self::Column {
                column,
                glob,
                is_negated,
            } => {
                let is_match = column_matches(run, overview, column, glob);
                if *is_negated { !is_match } else { is_match }
            }
        }
    }

    fn reads_principal(&self) -> bool {
        matches!(self, Self::Column { column, .. } if column == "principal")
    }

    fn glob_text(&self) -> Option<&str> {
        match self {
            Self::Column { glob, .. } => Some(glob.glob().glob()),
            Self::Since(_) | Self::Until(_) | Self::Score(_) | Self::Finding(_) => None,
        }
    }
}

fn parse_time(text: &str, now: Time) -> Result<Time, Mistake> {
    Time::parse(text, now).map_err(|error| Mistake::InvalidTime(error.to_string()))
}

/// True if the glob matches the column's value, or any of its values if it has several.
fn column_matches(run: &Run, overview: &OnceCell<Value>, column: &str, glob: &GlobMatcher) -> bool {
    let is_match = |text: &Text| glob.is_match(text.as_str());
    match column {
        "action" => run.actions.iter().any(|action| is_match(&action.name)),
        // The commonest columns are read without the cost of making JSON.
        "labels" => run.overview.labels.iter().any(is_match),
        "workflow" => run.overview.workflow.iter().any(is_match),
        "session" => run.overview.session.iter().any(is_match),
        "release" => run.overview.release.iter().any(is_match),
        "model" => run.overview.model.iter().any(is_match),
        "route" => run.overview.route.iter().any(is_match),
        "status" => glob.is_match(run.overview.status.as_str()),
        "run_id" => glob.is_match(run.run_id.to_string()),
        "policy_version" => policy_versions(run).any(|version| glob.is_match(version)),
        _ => match &overview.get_or_init(|| serde_json::json!(run.overview))[column] {
            Value::Array(items) => items.iter().any(|item| value_matches(item, glob)),
            value => value_matches(value, glob),
        },
    }
}

fn policy_versions(run: &Run) -> impl Iterator<Item = &str> {
    let of_decisions = run
        .decisions
        .iter()
        .filter_map(|decision| decision.policy_version.as_deref());
    let of_actions = run
        .actions
        .iter()
        .filter_map(|action| action.policy_version.as_deref());
    of_decisions.chain(of_actions)
}

fn value_matches(value: &Value, glob: &GlobMatcher) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => glob.is_match(text),
        _ => glob.is_match(value.to_string()),
    }
}
