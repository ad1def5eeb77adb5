//! The part of the configuration that adjusts which values summaries keep.

use std::collections::BTreeMap;
use std::fmt;

use globset::{Glob, GlobSet};
use serde::{Deserialize, Serialize};

/// The user's additions to the built-in rules for summaries.
///
/// A pattern can name a field in three ways: by its key (`currency`), by its path
/// (`charge.currency`), or by its tool and path (`issue_refund.charge.currency`).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PrivacyRules {
    /// If true, only the values of `safe` fields are kept.
    pub strict: bool,
    /// Fields whose values are kept, unless they contain something such as an email address. It
    /// also lists the names of agents, tools and candidates that only read as a person's.
    pub safe: Patterns,
    /// Fields whose values are replaced by pseudonyms.
    pub sensitive: Patterns,
    /// For each kind of entity, the fields that hold its id.
    pub entities: BTreeMap<String, Patterns>,
    /// If true, a name such as `Maria Lopez` is kept where it names a candidate, an agent, a
    /// workflow or a tool. This is for fixtures, and no configuration can set it.
    #[serde(skip)]
    pub keeps_names_as_sent: bool,
}

impl PrivacyRules {
    /// True if these rules may hide a value that the `earlier` rules kept.
    pub fn is_stricter_than(&self, earlier: &Self) -> bool {
        let became_strict = self.strict && !earlier.strict;
        let added_sensitive_field = self.sensitive.has_pattern_missing_from(&earlier.sensitive);
        let removed_safe_field = earlier.safe.has_pattern_missing_from(&self.safe);
        became_strict || added_sensitive_field || removed_safe_field
    }

    /// True if any rule has a pattern to match against the path of a field. Paths take time to
    /// build, and most configurations do not need them.
    pub(crate) fn needs_field_paths(&self) -> bool {
        !self.safe.is_empty() || !self.sensitive.is_empty() || !self.entities.is_empty()
    }
}

/// A list of glob patterns, such as `issue_*`.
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

    /// The patterns as the user wrote them.
    pub fn sources(&self) -> &[String] {
        &self.sources
    }

    /// True if one of the patterns is written exactly like this. Wildcards are not expanded.
    pub fn contains_literal(&self, text: &str) -> bool {
        self.sources.iter().any(|source| source == text)
    }

    fn has_pattern_missing_from(&self, other: &Self) -> bool {
        self.sources
            .iter()
            .any(|source| !other.contains_literal(source))
    }

    /// True if a pattern matches a dotted path or any of its endings. For the path `a.b.c`, this
    /// tries `a.b.c`, `b.c` and `c`.
    pub(crate) fn matches_path(&self, path: &str) -> bool {
        if self.is_empty() {
            return false;
        }
        if self.matches(path) {
            return true;
        }
        path.match_indices('.')
            .any(|(dot, _)| self.matches(&path[dot + 1..]))
    }
}

impl TryFrom<Vec<String>> for Patterns {
    type Error = globset::Error;

    fn try_from(sources: Vec<String>) -> Result<Self, Self::Error> {
        let mut globs = Vec::with_capacity(sources.len());
        for source in &sources {
            globs.push(Glob::new(source)?);
        }
        let set = GlobSet::new(globs)?;
        Ok(Self { sources, set })
    }
}

impl From<Patterns> for Vec<String> {
    fn from(patterns: Patterns) -> Self {
        patterns.sources
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sources.join(" or "))
    }
}
