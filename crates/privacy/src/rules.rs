use std::collections::BTreeMap;

use globset::{Glob, GlobSet};
use serde::{Deserialize, Serialize};

/// What the configuration adds to the rule for summaries. A pattern names a field as `currency`, by its path as
/// `charge.currency`, or with its tool as `issue_refund.charge.currency`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PrivacyRules {
    /// Keep the values of `safe` fields and no others.
    pub strict: bool,
    /// Fields whose values are kept, unless a detector finds something in them.
    pub safe: Patterns,
    /// Fields whose values become pseudonyms.
    pub sensitive: Patterns,
    /// For each kind of entity, the fields that hold its id.
    pub entities: BTreeMap<String, Patterns>,
}

impl PrivacyRules {
    /// Whether it may hide something that `earlier` kept.
    pub fn is_stricter_than(&self, earlier: &Self) -> bool {
        self.strict && !earlier.strict
            || self
                .sensitive
                .sources()
                .iter()
                .any(|field| !earlier.sensitive.lists(field))
            || earlier
                .safe
                .sources()
                .iter()
                .any(|field| !self.safe.lists(field))
    }

    /// Paths cost time to build, and most configurations have no use for them.
    pub(crate) fn names_fields(&self) -> bool {
        !(self.safe.is_empty() && self.sensitive.is_empty() && self.entities.is_empty())
    }
}

/// A list of globs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Patterns {
    sources: Vec<String>,
    set: GlobSet,
}

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    pub fn matches(&self, name: &str) -> bool {
        !self.is_empty() && self.set.is_match(name)
    }

    pub fn sources(&self) -> &[String] {
        &self.sources
    }

    /// Whether a pattern has no wildcard and is this very name.
    pub fn lists(&self, name: &str) -> bool {
        self.sources.iter().any(|source| source == name)
    }

    /// Whether a pattern matches a dotted path or any of its endings.
    pub(crate) fn match_path(&self, path: &str) -> bool {
        self.matches(path)
            || !self.is_empty()
                && path
                    .match_indices('.')
                    .any(|(dot, _)| self.matches(&path[dot + 1..]))
    }
}

impl TryFrom<Vec<String>> for Patterns {
    type Error = globset::Error;

    fn try_from(sources: Vec<String>) -> Result<Self, Self::Error> {
        let globs: Vec<_> = sources
            .iter()
            .map(|source| Glob::new(source))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            set: GlobSet::new(globs)?,
            sources,
        })
    }
}

impl std::fmt::Display for Patterns {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.sources.join(" or "))
    }
}

impl From<Patterns> for Vec<String> {
    fn from(patterns: Patterns) -> Self {
        patterns.sources
    }
}
