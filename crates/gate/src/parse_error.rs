//! The mistakes that a user can make in a rule, an expression or a selector, and their wording.

use std::ops::Range;

use crate::spelling::nearest_name;

/// A mistake in a text that a user wrote, ready to be shown beside that text.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ParseError {
    pub message: String,
    /// The bytes of the text to underline.
    pub underline: Option<Range<usize>>,
    pub help: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Mistake {
    // In a file of rules.
    #[error("it has no rule")]
    NoRules,
    #[error("a file may have {limit} rules")]
    TooManyRules { limit: usize },
    #[error("two rules are named `{0}`")]
    DuplicateRuleName(String),
    #[error("this names nothing")]
    EmptyName,
    #[error("this can only be `true`")]
    FlagIsFalse,
    #[error("a rate is from 0.0 up to 1.0")]
    RateOutOfRange,
    #[error("this limits nothing")]
    BudgetWithoutLimit,
    #[error("`argument` and `from` go together")]
    UnpairedArgumentAndFrom,
    #[error("`confident` needs a `max_rate`")]
    ConfidentWithoutRate,
    #[error("this rule needs `each`")]
    MissingEach,
    #[error("a rule makes exactly one demand")]
    NotExactlyOneForm { form_keys: &'static str },
    #[error("this short form is not about that")]
    EachContradictsForm,
    #[error("`rejected_as` needs a `candidate`, and no `action`")]
    MissingCandidate,
    #[error("`candidate` goes with `rejected_as`")]
    UnexpectedCandidate,
    #[error("this rule needs an `action`")]
    MissingAction,
    #[error("this rule takes no `action`")]
    UnexpectedAction,

    // In an expression.
    #[error("the expression is over {max_bytes} bytes")]
    ExpressionTooLong { max_bytes: usize },
    #[error("it is not CEL")]
    NotCel,
    /// The message is the CEL parser's.
    #[error("{0}")]
    Syntax(String),
    #[error("this is {actual}, not true or false")]
    NotACondition { actual: &'static str },
    #[error("a row has all of its columns")]
    HasOnRow,
    #[error("a loop cannot build a list of lists or of arguments")]
    NestedListInLoop,
    #[error("a rule cannot build a map, a message or bytes")]
    UnsupportedLiteral,
    #[error("there is no `{0}` here")]
    UnknownVariable(String),
    #[error("{actual} has no fields")]
    HasNoFields { actual: &'static str },
    #[error("{table} have no field `{field}`")]
    UnknownField { table: &'static str, field: String },
    #[error("this cannot be indexed so")]
    NotIndexable,
    #[error("this is a number already")]
    SizeOfNumber,
    #[error("only numbers can be added")]
    AddsNonNumbers,
    #[error("there is no function `{0}` with these arguments")]
    UnknownFunction(String),
    #[error("this is never `{0}`")]
    NotInClosedSet(String),
    #[error("this compares {left} with {right}")]
    MismatchedTypes {
        left: &'static str,
        right: &'static str,
    },
    #[error("only a list can be looped over")]
    NotAList,

    // In a selector.
    #[error("runs have no column `{0}`")]
    UnknownColumn(String),
    #[error("`{column}` is never `{value}`")]
    ColumnNeverHasValue { column: String, value: String },
    #[error("compare a score with a number, as in `score<0.5`")]
    ScoreWithoutNumber,
    #[error("a finding's id is up to 12 hex digits")]
    NotAFindingId,
    #[error("{0}")]
    InvalidTime(String),
    #[error("{0}")]
    InvalidGlob(globset::Error),
}

impl Mistake {
    /// The advice that always goes with this mistake.
    fn help(&self) -> Option<String> {
        let help = match self {
            Self::NoRules => "each begins with a line `[[rule]]`",
            Self::FlagIsFalse => "to switch a rule off, remove it",
            Self::RateOutOfRange => "one run in twenty is 0.05",
            Self::MissingEach => "give \"action\", \"decision\" or \"run\"",
            Self::NotExactlyOneForm { form_keys } => {
                return Some(format!("give one of {form_keys}"));
            }
            Self::EachContradictsForm => "remove `each`",
            Self::MissingAction => "`action = \"*\"` is every action",
            Self::HasOnRow => "compare it with `null`",
            Self::NestedListInLoop => "use `exists` or `all`",
            _ => return None,
        };
        Some(help.into())
    }
}

/// Advice that depends on what the user typed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Hint {
    #[error("did you mean `{0}`?")]
    DidYouMean(String),
    #[error("there are: {}", .0.join(", "))]
    KnownNames(Vec<String>),
    #[error("compare with `==`")]
    UseDoubleEquals,
    #[error("join conditions with `&&` or `||`")]
    UseLogicalOperators,
    #[error("a rule with `each = \"{0}\"` has it")]
    NeedsEach(String),
}

impl Hint {
    /// Suggests the nearest of the known names, or lists them all if none is near.
    pub(crate) fn for_unknown_name<'k>(
        typed: &str,
        known_names: impl IntoIterator<Item = &'k str>,
    ) -> Self {
        let known_names: Vec<&str> = known_names.into_iter().collect();
        match nearest_name(typed, known_names.iter().copied()) {
            Some(nearest) => Self::DidYouMean(nearest.into()),
            None => Self::KnownNames(known_names.into_iter().map(String::from).collect()),
        }
    }
}

impl ParseError {
    pub(crate) fn at(underline: Range<usize>, mistake: Mistake) -> Self {
        Self {
            underline: Some(underline),
            ..Self::from(mistake)
        }
    }

    pub(crate) fn with_hint(self, hint: Hint) -> Self {
        Self {
            help: Some(hint.to_string()),
            ..self
        }
    }
}

impl From<Mistake> for ParseError {
    fn from(mistake: Mistake) -> Self {
        Self {
            message: mistake.to_string(),
            underline: None,
            help: mistake.help(),
        }
    }
}

impl From<toml::de::Error> for ParseError {
    fn from(error: toml::de::Error) -> Self {
        let hint = hint_for_unknown_key(error.message());
        Self {
            message: error.message().into(),
            underline: error.span(),
            help: hint.map(|hint| hint.to_string()),
        }
    }
}

/// Suggests the intended key or variant. serde reports the expected names only as text, in the form
/// "unknown field `x`, expected one of `a`, `b`", so they have to be read from its message.
fn hint_for_unknown_key(serde_message: &str) -> Option<Hint> {
    let rest = serde_message.strip_prefix("unknown ")?;
    let mut quoted_names = rest.split('`').skip(1).step_by(2);
    let typed = quoted_names.next()?;
    let nearest = nearest_name(typed, quoted_names)?;
    Some(Hint::DidYouMean(nearest.into()))
}
