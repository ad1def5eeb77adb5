//! The value that a chooser returns.

use untaken_vocabulary::Author;

/// The candidates that a chooser picked, and its reason.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Pick {
    pub(super) names: Vec<String>,
    pub(super) rationale: Option<Rationale>,
}

#[derive(Clone, Debug)]
pub(super) struct Rationale {
    pub(super) line: String,
    pub(super) author: Author,
}

impl Pick {
    /// Picks one candidate. To pick none, use [`Pick::default`].
    pub fn one(name: impl Into<String>) -> Self {
        Self::several([name])
    }

    /// Picks any number of candidates.
    pub fn several(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            names: names.into_iter().map(Into::into).collect(),
            rationale: None,
        }
    }

    /// Sets one line that names the fact which settled the choice.
    pub fn rationale(self, line: impl Into<String>) -> Self {
        self.with_rationale(line.into(), Author::Harness)
    }

    /// Like [`Pick::rationale`], for a line that a model wrote.
    pub fn model_rationale(self, line: impl Into<String>) -> Self {
        self.with_rationale(line.into(), Author::Model)
    }

    fn with_rationale(self, line: String, author: Author) -> Self {
        Self {
            rationale: Some(Rationale { line, author }),
            ..self
        }
    }
}
