//! Counts rejected records, so that their sender can be told what was dropped and why.

use std::collections::BTreeMap;
use std::fmt;

use untaken_codec::Rejection;

/// How many records were rejected for each reason.
#[derive(Clone, Debug, Default)]
pub struct RejectionCounts(BTreeMap<Rejection, u64>);

impl RejectionCounts {
    pub fn add(&mut self, rejection: Rejection, count: u64) {
        if count > 0 {
            *self.0.entry(rejection).or_default() += count;
        }
    }

    /// Adds all the counts of `other`.
    pub fn merge(&mut self, other: &Self) {
        for (rejection, count) in other.iter() {
            self.add(rejection, count);
        }
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// Yields each reason that has occurred, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (Rejection, u64)> {
        self.0.iter().map(|(&rejection, &count)| (rejection, count))
    }
}

impl fmt::Display for RejectionCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (rejection, count)) in self.iter().enumerate() {
            if index > 0 {
                f.write_str("; ")?;
            }
            write!(f, "{count} rejected because {rejection}")?;
        }
        Ok(())
    }
}
