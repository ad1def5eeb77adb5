//! A policy's TOML, and errors that name its line.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Number, Value};
use toml::Spanned;

use super::{Check, Constraint, Limit, Names, Policy, Rule};
use crate::{ClosedSet, PolicyOutcome, RejectionReason};

const REASONS: &[RejectionReason] = {
    use RejectionReason::*;
    &[
        BelowThreshold,
        Unavailable,
        OverBudget,
        ForbiddenByPolicy,
        TooSlow,
        MissingDependency,
    ]
};
const OUTCOMES: &[PolicyOutcome] = &[
    PolicyOutcome::Deny,
    PolicyOutcome::Approve,
    PolicyOutcome::Transform,
];

/// Why a policy could not be loaded.
#[derive(Clone, thiserror::Error)]
#[error("{source_name}{}: {message}", line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct PolicyError {
    source_name: String,
    line: Option<usize>,
    message: String,
}

impl PolicyError {
    /// The line at fault, from 1. `None` if the file could not be read.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

/// This is what `main` prints when it returns the error.
impl std::fmt::Debug for PolicyError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

type Fault = (Range<usize>, String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: String,
    #[serde(default)]
    constraint: Vec<Spanned<ConstraintTable>>,
    #[serde(default)]
    check: Vec<Spanned<CheckTable>>,
}

/// Declares a table that has a rule's keys and some of its own. `#[serde(flatten)]` would lose the lines.
macro_rules! rule_table {
    ($table:ident { $($key:ident: $type:ty,)+ }) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct $table {
            name: Spanned<String>,
            field: String,
            max: Option<Number>,
            min: Option<Number>,
            equals: Option<Scalar>,
            one_of: Option<Vec<Scalar>>,
            none_of: Option<Vec<Scalar>>,
            $($key: $type,)+
        }

        impl $table {
            fn rule(&mut self, place: Range<usize>, names: &mut HashSet<String>) -> Result<Rule, Fault> {
                let list = |items: Vec<Scalar>| items.into_iter().map(Value::from).collect();
                let limits = [
                    self.max.take().map(Limit::Max),
                    self.min.take().map(Limit::Min),
                    self.equals.take().map(Value::from).map(Limit::Equals),
                    self.one_of.take().map(list).map(Limit::OneOf),
                    self.none_of.take().map(list).map(Limit::NoneOf),
                ];
                let Ok([limit]) = <[Limit; 1]>::try_from(Vec::from_iter(limits.into_iter().flatten())) else {
                    return Err((place, "give exactly one of max, min, equals, one_of and none_of".into()));
                };
                let name = self.name.get_ref().clone();
                if !names.insert(name.clone()) {
                    return Err((self.name.span(), format!("another rule is named `{name}`")));
                }
                Ok(Rule { name, field: self.field.clone(), limit })
            }
        }
    };
}

rule_table!(ConstraintTable {
    reason: Spanned<String>,
    decision: Option<Patterns>,
    candidate: Option<Patterns>,
});
rule_table!(CheckTable {
    tool: Patterns,
    outcome: Spanned<String>,
    value: Option<Spanned<Scalar>>,
});

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text, a number or a boolean")]
enum Scalar {
    Boolean(bool),
    Number(Number),
    Text(String),
}

impl From<Scalar> for Value {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Boolean(boolean) => boolean.into(),
            Scalar::Number(number) => number.into(),
            Scalar::Text(text) => text.into(),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name or a list of names")]
enum Patterns {
    One(String),
    Many(Vec<String>),
}

impl From<Option<Patterns>> for Names {
    fn from(patterns: Option<Patterns>) -> Self {
        let texts = patterns.map(|patterns| match patterns {
            Patterns::One(text) => vec![text],
            Patterns::Many(texts) => texts,
        });
        Self(texts.map(|texts| {
            texts
                .iter()
                .map(|text| wildmatch::WildMatchPattern::new(text))
                .collect()
        }))
    }
}

pub(super) fn load(path: &Path) -> Result<Policy, PolicyError> {
    let source_name = path.display().to_string();
    match std::fs::read_to_string(path) {
        Ok(text) => parse(&text).map_err(|error| PolicyError {
            source_name,
            ..error
        }),
        Err(error) => Err(PolicyError {
            source_name,
            line: None,
            message: error.to_string(),
        }),
    }
}

pub(super) fn parse(text: &str) -> Result<Policy, PolicyError> {
    let file = toml::from_str(text)
        .map_err(|error| (error.span().unwrap_or_default(), error.message().into()));
    file.and_then(policy)
        .map_err(|(place, message)| PolicyError {
            source_name: "the policy".into(),
            line: Some(
                text.bytes()
                    .take(place.start)
                    .filter(|&byte| byte == b'\n')
                    .count()
                    + 1,
            ),
            message,
        })
}

fn policy(file: File) -> Result<Policy, Fault> {
    let mut names = HashSet::new();
    let constraints = file
        .constraint
        .into_iter()
        .map(|table| constraint(table, &mut names))
        .collect::<Result<_, _>>()?;
    let checks = file
        .check
        .into_iter()
        .map(|table| check(table, &mut names))
        .collect::<Result<_, _>>()?;
    Ok(Policy {
        version: file.version,
        constraints,
        checks,
    })
}

fn constraint(
    table: Spanned<ConstraintTable>,
    names: &mut HashSet<String>,
) -> Result<Constraint, Fault> {
    let (place, mut table) = (table.span(), table.into_inner());
    Ok(Constraint {
        rule: table.rule(place, names)?,
        reason: member(&table.reason, REASONS)?,
        decisions: table.decision.into(),
        candidates: table.candidate.into(),
    })
}

fn check(table: Spanned<CheckTable>, names: &mut HashSet<String>) -> Result<Check, Fault> {
    let (place, mut table) = (table.span(), table.into_inner());
    let (rule, outcome) = (
        table.rule(place.clone(), names)?,
        member(&table.outcome, OUTCOMES)?,
    );
    let value = match (outcome, table.value, &rule.limit) {
        (PolicyOutcome::Transform, Some(value), _) => Some(value.into_inner().into()),
        (PolicyOutcome::Transform, None, Limit::Max(limit) | Limit::Min(limit)) => {
            Some(limit.clone().into())
        }
        (PolicyOutcome::Transform, None, Limit::Equals(value)) => Some(value.clone()),
        (PolicyOutcome::Transform, None, _) => {
            return Err((place, "this transform needs a `value` to set".into()));
        }
        (_, Some(value), _) => {
            return Err((value.span(), "only a transform takes a `value`".into()));
        }
        (_, None, _) => None,
    };
    Ok(Check {
        rule,
        tools: Some(table.tool).into(),
        outcome,
        value,
    })
}

fn member<S: ClosedSet>(text: &Spanned<String>, allowed: &[S]) -> Result<S, Fault> {
    allowed
        .iter()
        .copied()
        .find(|value| value.as_str() == text.get_ref())
        .ok_or_else(|| {
            let allowed: Vec<_> = allowed.iter().map(|value| value.as_str()).collect();
            (
                text.span(),
                format!("`{}` is not one of {}", text.get_ref(), allowed.join(", ")),
            )
        })
}
