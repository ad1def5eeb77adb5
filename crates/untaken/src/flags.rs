//! Parsers for the values of flags.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use untaken_model::ClosedSet;

/// Accepts the name of any member of the set, and lists the names in `--help`.
pub(crate) fn closed_set_parser<S: ClosedSet + Send + Sync>() -> impl TypedValueParser<Value = S> {
    PossibleValuesParser::new(S::ALL.iter().map(|member| member.as_str()))
        .try_map(|name| S::parse(&name).ok_or("not in the set"))
}
