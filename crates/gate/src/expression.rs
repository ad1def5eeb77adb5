//! CEL expressions over the rows of a run.
//!
//! The `cel` crate parses and evaluates an expression. It has no type checker, no limit on the cost
//! of loops, and no notion of a value that is stored only as a summary. So [`check`] checks the
//! types of the parsed tree and inserts calls that count the work and detect summaries. A [`Scope`]
//! then evaluates the tree on one run. Loops over `earlier` are answered by a [`lookup`].

mod check;
mod display;
mod earlier;
mod guards;
mod lookup;
mod rewrite;
mod rows;
mod run_variables;
mod scope;
mod types;
mod variables;

use std::collections::BTreeSet;

use cel::parser::Parser;
use cel::{IdedExpr, ParseErrors};

pub(crate) use self::earlier::EarlierActions;
use self::lookup::Lookup;
pub(crate) use self::run_variables::RunPart;
pub(crate) use self::scope::{EvaluationError, Scope};
pub(crate) use self::types::StepKind;
use crate::numbers;
use crate::parse_error::{Hint, Mistake, ParseError};

/// CEL's parser and evaluator are both recursive, so the size of an expression must be limited.
const MAX_BYTES: usize = 2000;
const MAX_DEPTH: u16 = 32;

/// The variables and fields that some expressions use. A variable is stored by its name, such as
/// `run`, and a field with a leading dot, such as `.status`. Only these values are ever computed.
pub(crate) type ReferencedNames = BTreeSet<String>;

pub(crate) struct Expression {
    /// The text that the user wrote.
    pub(crate) source: String,
    tree: IdedExpr,
    /// The loops over `earlier` that an index answers. The tree has a variable in place of each.
    lookups: Vec<Lookup>,
    /// The paths that the expression reads. Their values are shown beside a violation.
    paths: Vec<FieldPath>,
    pub(crate) referenced_names: ReferencedNames,
    /// Each `NAME` in a test of the form `action.name == "NAME"`.
    pub(crate) tool_names: Vec<String>,
    pub(crate) string_literals: Vec<String>,
}

/// A variable followed by any number of fields, such as `action.args.amount`.
struct FieldPath {
    text: String,
    tree: IdedExpr,
}

impl Expression {
    /// True if it uses a variable that holds this part of the run.
    pub(crate) fn reads(&self, part: RunPart) -> bool {
        part.variables().any(|name| self.references(name))
    }

    /// Parses a condition on a step of this kind. An error's underline is a range of `source`.
    pub(crate) fn parse(source: &str, step_kind: StepKind) -> Result<Self, ParseError> {
        if source.len() > MAX_BYTES {
            let mistake = Mistake::ExpressionTooLong {
                max_bytes: MAX_BYTES,
            };
            return Err(ParseError::at(0..source.len(), mistake));
        }
        let cel_source = numbers::quote_long_literals(source);
        let (mut tree, source_info) = Parser::new()
            .max_recursion_depth(MAX_DEPTH)
            .parse_with_source_info(&cel_source)
            .map_err(|errors| syntax_error(&cel_source, &errors))?;
        let references = check::check_condition(&mut tree, &cel_source, &source_info, step_kind)?;
        numbers::make_exact(&mut tree);
        let lookups = lookup::extract_lookups(&mut tree);
        Ok(Self {
            source: source.into(),
            tree,
            lookups,
            paths: references.paths,
            referenced_names: references.names,
            tool_names: references.tool_names,
            string_literals: references.string_literals,
        })
    }

    /// True if the expression uses this variable or `.field`.
    pub(crate) fn references(&self, name: &str) -> bool {
        self.referenced_names.contains(name)
    }

    /// True if it reads something that only the agent's code records.
    pub(crate) fn is_about_code(&self) -> bool {
        const PREFIXES: [&str; 12] = [
            "approvals",
            "observations",
            ".approv",
            ".policy_",
            ".principal",
            ".plan",
            ".proposed_args",
            ".expected_latency_ms",
            ".estimated_cost",
            ".duration_ms",
            ".decision_ms",
            ".upstream_ms",
        ];
        let mut names = self.referenced_names.iter();
        names.any(|name| PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
    }

    /// True if the expression reads an approver or a principal, which are stored encrypted.
    pub(crate) fn reads_identity_column(&self) -> bool {
        self.references(".approver") || self.references(".principal")
    }
}

/// Reports the first of the parser's errors, with a hint if it looks like a habit from SQL.
fn syntax_error(source: &str, errors: &ParseErrors) -> ParseError {
    let Some(first_error) = errors.errors.first() else {
        return ParseError::at(0..source.len(), Mistake::NotCel);
    };
    let (line, column) = first_error.pos;
    let start = byte_offset(source, line, column);
    let end = source.ceil_char_boundary(start + 1);
    // The parser goes on to list every token that it expected, which helps nobody.
    let message = first_error
        .msg
        .split(" expecting ")
        .next()
        .unwrap_or_default();
    let error = ParseError::at(start..end, Mistake::Syntax(message.into()));
    match source[start..].split_whitespace().next() {
        Some("=") => error.with_hint(Hint::UseDoubleEquals),
        Some("and" | "or" | "AND" | "OR") => error.with_hint(Hint::UseLogicalOperators),
        _ => error,
    }
}

/// Converts a line and a column of characters, both counted from 1, to an offset in bytes.
fn byte_offset(source: &str, line: isize, column: isize) -> usize {
    let lines_before = line.max(1) as usize - 1;
    let characters_before = column.max(1) as usize - 1;
    let line_start: usize = source
        .split_inclusive('\n')
        .take(lines_before)
        .map(str::len)
        .sum();
    match source[line_start..].char_indices().nth(characters_before) {
        Some((offset, _)) => line_start + offset,
        None => source.len(),
    }
}
