//! Parses a policy's TOML, and reports each mistake with its line number.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Number, Value};
use toml::Spanned;

use super::limit::Limit;
use super::{Check, Constraint, NameFilter, NamePattern, Policy, Rule};
use crate::closed_set::ClosedSet;
use crate::sets::{PolicyOutcome, RejectionReason};

/// The values that a constraint's `reason` may have.
const CONSTRAINT_REASONS: &[RejectionReason] = &[
    RejectionReason::BelowThreshold,
    RejectionReason::Unavailable,
    RejectionReason::OverBudget,
    RejectionReason::ForbiddenByPolicy,
    RejectionReason::TooSlow,
    RejectionReason::MissingDependency,
];

/// The values that a check's `outcome` may have.
const CHECK_OUTCOMES: &[PolicyOutcome] = &[
    PolicyOutcome::Deny,
    PolicyOutcome::Approve,
    PolicyOutcome::Transform,
];

/// Why a policy could not be loaded.
#[derive(Clone, thiserror::Error)]
#[error("{}: {message}", self.location())]
pub struct PolicyError {
    /// The file's path, or "the policy" for text that came from no file.
    source_name: String,
    line: Option<usize>,
    message: String,
}

impl PolicyError {
    /// Returns the line of the mistake, counting from 1, or `None` if the file could not be read.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    fn location(&self) -> String {
        match self.line {
            Some(line) => format!("{}, line {line}", self.source_name),
            None => self.source_name.clone(),
        }
    }
}

/// Matches `Display`, because a `main` that returns the error prints it with `Debug`.
impl std::fmt::Debug for PolicyError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// A mistake in the text of a policy.
#[derive(Debug, thiserror::Error)]
enum Mistake {
    #[error("{0}")]
    InvalidToml(String),
    #[error("give exactly one of max, min, equals, one_of and none_of")]
    NotExactlyOneLimit,
    #[error("another rule is named `{0}`")]
    DuplicateName(String),
    #[error("this transform needs a `value` to set")]
    TransformWithoutValue,
    #[error("only a transform takes a `value`")]
    ValueWithoutTransform,
    #[error("`{given}` is not one of {}", allowed.join(", "))]
    NotAllowed {
        given: String,
        allowed: Vec<&'static str>,
    },
}

impl Mistake {
    fn at(self, span: Range<usize>) -> ParseError {
        ParseError {
            byte_offset: span.start,
            mistake: self,
        }
    }
}

struct ParseError {
    byte_offset: usize,
    mistake: Mistake,
}

pub(super) fn load(path: &Path) -> Result<Policy, PolicyError> {
    let source_name = path.display().to_string();
    match std::fs::read_to_string(path) {
        Ok(text) => parse_source(source_name, &text),
        Err(error) => Err(PolicyError {
            source_name,
            line: None,
            message: error.to_string(),
        }),
    }
}

pub(super) fn parse(text: &str) -> Result<Policy, PolicyError> {
    parse_source("the policy".into(), text)
}

fn parse_source(source_name: String, text: &str) -> Result<Policy, PolicyError> {
    parse_policy(text).map_err(|error| PolicyError {
        source_name,
        line: Some(line_number(text, error.byte_offset)),
        message: error.mistake.to_string(),
    })
}

fn line_number(text: &str, byte_offset: usize) -> usize {
    let bytes_before = text.bytes().take(byte_offset);
    bytes_before.filter(|&byte| byte == b'\n').count() + 1
}

fn parse_policy(text: &str) -> Result<Policy, ParseError> {
    let file: PolicyFile = toml::from_str(text).map_err(|error| {
        Mistake::InvalidToml(error.message().into()).at(error.span().unwrap_or_default())
    })?;
    let mut used_names = HashSet::new();
    let mut constraints = Vec::new();
    for table in file.constraint {
        constraints.push(parse_constraint(table, &mut used_names)?);
    }
    let mut checks = Vec::new();
    for table in file.check {
        checks.push(parse_check(table, &mut used_names)?);
    }
    Ok(Policy {
        version: file.version,
        constraints,
        checks,
    })
}

fn parse_constraint(
    table: Spanned<ConstraintTable>,
    used_names: &mut HashSet<String>,
) -> Result<Constraint, ParseError> {
    let table_span = table.span();
    let table = table.into_inner();
    Ok(Constraint {
        rule: parse_rule(table.rule_keys(), table_span, used_names)?,
        reason: parse_allowed(&table.reason, CONSTRAINT_REASONS)?,
        decisions: name_filter(table.decision),
        candidates: name_filter(table.candidate),
    })
}

fn parse_check(
    table: Spanned<CheckTable>,
    used_names: &mut HashSet<String>,
) -> Result<Check, ParseError> {
    let table_span = table.span();
    let table = table.into_inner();
    let rule = parse_rule(table.rule_keys(), table_span.clone(), used_names)?;
    let outcome = parse_allowed(&table.outcome, CHECK_OUTCOMES)?;
    let is_transform = outcome == PolicyOutcome::Transform;
    let replacement = match table.value {
        Some(value) if is_transform => Some(value.get_ref().to_json()),
        Some(value) => return Err(Mistake::ValueWithoutTransform.at(value.span())),
        // A transform with no `value` sets the field to the limit, if that is a single value.
        None if is_transform => match &rule.limit {
            Limit::Max(number) | Limit::Min(number) => Some(Value::Number(number.clone())),
            Limit::Equals(value) => Some(value.clone()),
            Limit::OneOf(_) | Limit::NoneOf(_) => {
                return Err(Mistake::TransformWithoutValue.at(table_span));
            }
        },
        None => None,
    };
    Ok(Check {
        rule,
        tools: name_filter(Some(table.tool)),
        outcome,
        replacement,
    })
}

fn parse_rule(
    keys: RuleKeys<'_>,
    table_span: Range<usize>,
    used_names: &mut HashSet<String>,
) -> Result<Rule, ParseError> {
    let Some(limit) = keys.only_limit() else {
        return Err(Mistake::NotExactlyOneLimit.at(table_span));
    };
    let name = keys.name.get_ref().clone();
    if used_names.contains(&name) {
        return Err(Mistake::DuplicateName(name).at(keys.name.span()));
    }
    used_names.insert(name.clone());
    Ok(Rule {
        name,
        field: keys.field.to_owned(),
        limit,
    })
}

/// Parses the spelling of one of the `allowed` values.
fn parse_allowed<S: ClosedSet>(text: &Spanned<String>, allowed: &[S]) -> Result<S, ParseError> {
    let given = text.get_ref();
    if let Some(&value) = allowed.iter().find(|value| value.as_str() == given) {
        return Ok(value);
    }
    let mistake = Mistake::NotAllowed {
        given: given.clone(),
        allowed: allowed.iter().map(|value| value.as_str()).collect(),
    };
    Err(mistake.at(text.span()))
}

fn name_filter(patterns: Option<Patterns>) -> NameFilter {
    let patterns = match patterns {
        None => return NameFilter::All,
        Some(Patterns::One(pattern)) => vec![pattern],
        Some(Patterns::Many(patterns)) => patterns,
    };
    NameFilter::AnyOf(patterns.iter().map(|text| NamePattern::new(text)).collect())
}

/// A policy file as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyFile {
    version: String,
    #[serde(default)]
    constraint: Vec<Spanned<ConstraintTable>>,
    #[serde(default)]
    check: Vec<Spanned<CheckTable>>,
}

/// Declares a TOML table that has the keys of [`RuleKeys`] followed by some of its own. Sharing
/// the keys with `#[serde(flatten)]` instead would lose their positions in the file.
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
            fn rule_keys(&self) -> RuleKeys<'_> {
                RuleKeys {
                    name: &self.name,
                    field: &self.field,
                    max: self.max.as_ref(),
                    min: self.min.as_ref(),
                    equals: self.equals.as_ref(),
                    one_of: self.one_of.as_deref(),
                    none_of: self.none_of.as_deref(),
                }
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

/// The keys that `[[constraint]]` and `[[check]]` tables have in common.
struct RuleKeys<'a> {
    name: &'a Spanned<String>,
    field: &'a str,
    max: Option<&'a Number>,
    min: Option<&'a Number>,
    equals: Option<&'a Scalar>,
    one_of: Option<&'a [Scalar]>,
    none_of: Option<&'a [Scalar]>,
}

impl RuleKeys<'_> {
    /// Returns `None` unless the table gives exactly one limit.
    fn only_limit(&self) -> Option<Limit> {
        let mut limits = Vec::new();
        if let Some(max) = self.max {
            limits.push(Limit::Max(max.clone()));
        }
        if let Some(min) = self.min {
            limits.push(Limit::Min(min.clone()));
        }
        if let Some(value) = self.equals {
            limits.push(Limit::Equals(value.to_json()));
        }
        if let Some(values) = self.one_of {
            limits.push(Limit::OneOf(values.iter().map(Scalar::to_json).collect()));
        }
        if let Some(values) = self.none_of {
            limits.push(Limit::NoneOf(values.iter().map(Scalar::to_json).collect()));
        }
        if limits.len() != 1 {
            return None;
        }
        limits.pop()
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text, a number or a boolean")]
enum Scalar {
    Boolean(bool),
    Number(Number),
    Text(String),
}

impl Scalar {
    fn to_json(&self) -> Value {
        match self {
            Self::Boolean(boolean) => Value::Bool(*boolean),
            Self::Number(number) => Value::Number(number.clone()),
            Self::Text(text) => Value::String(text.clone()),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name or a list of names")]
enum Patterns {
    One(String),
    Many(Vec<String>),
}
