//! Picks runs: `release=1.4.*,since=2026-03-01`, or a CEL expression over `run` and its tables.

use globset::{Glob, GlobMatcher};
use untaken_model::table::Row;
use untaken_model::{Index, Overview, Run, Time};

use crate::Invalid;
use crate::expression::{Each, Expression, Scope, Session};

const OTHERS: [&str; 4] = ["run_id", "policy_version", "since", "until"];

pub struct Selector(Kind);

enum Kind {
    Terms(Vec<Term>),
    Expression(Expression),
}

enum Term {
    /// With the latest start that can be believed.
    Since(Time, Time),
    Until(Time),
    Like {
        column: String,
        glob: GlobMatcher,
        is_negated: bool,
    },
}

impl Selector {
    /// Whether it reads a name that is stored encrypted.
    pub fn reads_names(&self) -> bool {
        match &self.0 {
            Kind::Terms(terms) => terms
                .iter()
                .any(|term| matches!(term, Term::Like { column, .. } if column == "principal")),
            Kind::Expression(expression) => expression.reads_names(),
        }
    }

    /// The texts that it compares with.
    pub fn texts(&self) -> Vec<&str> {
        match &self.0 {
            Kind::Terms(terms) => {
                let globs = terms.iter().filter_map(|term| {
                    if let Term::Like { glob, .. } = term {
                        Some(glob)
                    } else {
                        None
                    }
                });
                globs.map(|glob| glob.glob().glob()).collect()
            }
            Kind::Expression(expression) => expression.texts.iter().map(String::as_str).collect(),
        }
    }
}

/// The column and the value of `column=value` or `column!=value`.
fn split(term: &str) -> Option<(&str, &str)> {
    let (column, value) = term.split_once('=')?;
    let is_name = |name: &str| {
        !name.is_empty()
            && name
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || it == '_')
    };
    (is_name(column.trim_end_matches('!').trim()) && !value.starts_with('='))
        .then(|| (column.trim(), value.trim()))
}

impl Selector {
    /// `now` is what `since=7d` counts back from.
    pub fn parse(text: &str, now: Time) -> Result<Self, Invalid> {
        if split(text).is_none() {
            return Expression::parse(text, Each::Run)
                .map(Kind::Expression)
                .map(Self);
        }
        // A comma that is followed by no column is part of a value, as in `release={1.4,1.5}`.
        let starts = text
            .match_indices(',')
            .map(|(at, _)| at + 1)
            .filter(|&at| split(&text[at..]).is_some());
        let starts: Vec<_> = [0]
            .into_iter()
            .chain(starts)
            .chain([text.len() + 1])
            .collect();
        let terms = starts.windows(2).map(|ends| {
            let place = ends[0]..ends[1] - 1;
            term(&text[place.clone()], now).map_err(|invalid| Invalid {
                place: Some(place),
                ..invalid
            })
        });
        terms.collect::<Result<_, _>>().map(Kind::Terms).map(Self)
    }

    /// A run with no times of its own counts from its arrival.
    pub fn fits(&self, run: &Run, arrived_at: Time) -> Result<bool, String> {
        let terms = match &self.0 {
            Kind::Terms(terms) => terms,
            Kind::Expression(expression) => {
                let (index, mut session) = (Index::new(run), Session::default());
                let holds =
                    Scope::new(run, &index, &expression.names, &mut session).holds(expression);
                return holds.map_err(|why| {
                    format!(
                        "`{}` failed on run {}: {why}",
                        expression.source, run.run_id
                    )
                });
            }
        };
        let (began, row) = (
            run.overview.started_at.unwrap_or(arrived_at),
            serde_json::json!(run.overview),
        );
        Ok(terms.iter().all(|term| match term {
            Term::Since(time, latest) => (time..=latest).contains(&&began),
            Term::Until(time) => began < *time,
            Term::Like {
                column,
                glob,
                is_negated,
            } => {
                let is_like = |value: &serde_json::Value| {
                    !value.is_null()
                        && value.as_str().map_or_else(
                            || glob.is_match(value.to_string()),
                            |it| glob.is_match(it),
                        )
                };
                let versions = run
                    .decisions
                    .iter()
                    .map(|it| &it.policy_version)
                    .chain(run.actions.iter().map(|it| &it.policy_version));
                *is_negated
                    != match (column.as_str(), &row[column]) {
                        ("run_id", _) => glob.is_match(run.run_id.to_string()),
                        ("policy_version", _) => {
                            versions.flatten().any(|it| glob.is_match(it.as_str()))
                        }
                        (_, serde_json::Value::Array(items)) => items.iter().any(is_like),
                        (_, value) => is_like(value),
                    }
            }
        }))
    }
}

fn term(text: &str, now: Time) -> Result<Term, Invalid> {
    let invalid = |message: &dyn ToString| Invalid::at(0..0, message.to_string());
    let (column, value) = split(text).unwrap_or_default();
    let (is_negated, column) = (column.ends_with('!'), column.trim_end_matches('!').trim());
    let value = value.trim_matches(['"', '\'']);
    let columns = || Overview::TABLE.columns.iter();
    let values = columns().find(|it| it.name == column).map(|it| it.values);
    match (column, values) {
        ("since", _) if !is_negated => Time::parse(value, now)
            .map(|time| Term::Since(time, now.max(time).latest_credible()))
            .map_err(|it| invalid(&it)),
        ("until", _) if !is_negated => Time::parse(value, now)
            .map(Term::Until)
            .map_err(|it| invalid(&it)),
        ("run_id" | "policy_version", _) | (_, Some(_)) => {
            let glob = Glob::new(value)
                .map_err(|it| invalid(&it))?
                .compile_matcher();
            match values
                .filter(|values| !values.is_empty() && !values.iter().any(|it| glob.is_match(it)))
            {
                Some(values) => Err(invalid(&format!("`{column}` is never `{value}`"))
                    .among(value, values.iter().copied())),
                None => Ok(Term::Like {
                    column: column.into(),
                    glob,
                    is_negated,
                }),
            }
        }
        _ => Err(invalid(&format!("runs have no column `{column}`"))
            .among(column, columns().map(|it| it.name).chain(OTHERS))),
    }
}
