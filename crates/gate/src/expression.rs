//! CEL over the rows of a run. The `cel` crate parses and evaluates. It has no type checker and no limit on cost, so
//! [`check`] adds both.

mod check;
mod scope;
mod shape;

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::parser::Parser;

pub(crate) use self::scope::{Scope, Session};
pub(crate) use self::shape::Each;
use crate::{Invalid, numbers};

/// Its parser and its evaluator both recurse.
const MAX_BYTES: usize = 2000;
const MAX_DEPTH: u16 = 32;

/// The variables and fields that some expressions name. No other is worked out.
pub(crate) type Names = BTreeSet<String>;

pub(crate) struct Expression {
    pub(crate) source: String,
    tree: IdedExpr,
    /// The paths that it reads, such as `action.name`, to show beside a violation.
    paths: Vec<(String, IdedExpr)>,
    pub(crate) names: Names,
    /// The texts that it asks `action.name` to equal.
    pub(crate) tools: Vec<String>,
    /// All the texts that it holds.
    pub(crate) texts: Vec<String>,
}

impl Expression {
    /// An error's place is within `source`.
    pub(crate) fn parse(source: &str, each: Each) -> Result<Self, Invalid> {
        if source.len() > MAX_BYTES {
            return Err(Invalid::at(
                0..source.len(),
                format!("the expression is over {MAX_BYTES} bytes"),
            ));
        }
        let written = source;
        let source = &*numbers::with_long_literals(written);
        let (mut tree, places) = Parser::new()
            .max_recursion_depth(MAX_DEPTH)
            .parse_with_source_info(source)
            .map_err(|errors| {
                let Some(error) = errors.errors.first() else {
                    return Invalid::at(0..source.len(), "it is not CEL");
                };
                let (line, column) = (
                    error.pos.0.max(1) as usize - 1,
                    error.pos.1.max(1) as usize - 1,
                );
                let line_start: usize = source.split_inclusive('\n').take(line).map(str::len).sum();
                let at = source[line_start..]
                    .char_indices()
                    .nth(column)
                    .map_or(source.len(), |(at, _)| line_start + at);
                let message = error.msg.split(" expecting ").next().unwrap_or_default();
                let invalid = Invalid::at(at..source.ceil_char_boundary(at + 1), message);
                match source[at..].split_whitespace().next() {
                    Some("=") => invalid.help("compare with `==`"),
                    Some("and" | "or" | "AND" | "OR") => {
                        invalid.help("join conditions with `&&` or `||`")
                    }
                    _ => invalid,
                }
            })?;
        let check::Found {
            paths,
            names,
            tools,
            texts,
        } = check::condition(&mut tree, source, &places, each)?;
        numbers::make_exact(&mut tree);
        Ok(Self {
            source: written.into(),
            tree,
            paths,
            names,
            tools,
            texts,
        })
    }

    /// Whether it reads a name that is stored encrypted.
    pub(crate) fn reads_names(&self) -> bool {
        self.names.contains(".approver") || self.names.contains(".principal")
    }
}
