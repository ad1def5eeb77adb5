//! Counts what the runs of one version did.
//!
//! The turns of one conversation are not independent. A count for each conversation would grow without
//! end, so conversations are dealt by their hashes into a fixed number of groups. The groups are
//! independent, and the spread between them shows how much the turns have in common.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use untaken_model::Time;

use super::conduct::{Behaviour, Conduct};
use super::significance::Share;
use crate::across_runs::earliest_times::EarliestTimes;

const GROUPS: usize = 64;
/// A version is new until this many of its runs have begun.
const ESTABLISHED_RUNS: usize = 30;
/// How many behaviours are stored. Any other is not compared.
const MAX_BEHAVIOURS: usize = 300;
/// How many are counted in memory, before a merge picks those that are stored.
const MAX_UNMERGED_BEHAVIOURS: usize = 5000;

/// The catalog stores it as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VersionCounts {
    starts: EarliestTimes<ESTABLISHED_RUNS>,
    last_start: Option<Time>,
    runs: GroupCounts,
    /// None is ever removed, so a run is subtracted from the same counts that it was added to.
    #[serde(with = "as_pairs")]
    behaviours: HashMap<Behaviour, GroupCounts>,
    /// Some behaviour went uncounted, so no count can be trusted.
    is_incomplete: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct GroupCounts(Vec<u64>);

impl Default for GroupCounts {
    fn default() -> Self {
        Self(vec![0; GROUPS])
    }
}

impl GroupCounts {
    fn count(&mut self, conduct: &Conduct, change: i64) {
        if let Some(runs) = self.0.get_mut((conduct.unit % GROUPS as u64) as usize) {
            *runs = runs.saturating_add_signed(change);
        }
    }

    fn merge(&mut self, other: &Self) {
        for (runs, more) in self.0.iter_mut().zip(&other.0) {
            *runs += more;
        }
    }
}

impl VersionCounts {
    pub fn add(&mut self, conduct: &Conduct, began_at: Time) {
        self.starts.count(began_at, 1);
        self.last_start = self.last_start.max(Some(began_at));
        self.runs.count(conduct, 1);
        for (behaviour, _step) in &conduct.behaviours {
            if let Some(counts) = self.behaviours.get_mut(behaviour) {
                counts.count(conduct, 1);
            } else if self.behaviours.len() < MAX_UNMERGED_BEHAVIOURS {
                self.behaviours
                    .entry(behaviour.clone())
                    .or_default()
                    .count(conduct, 1);
            } else {
                self.is_incomplete = true;
            }
        }
    }

    pub fn subtract(&mut self, conduct: &Conduct, began_at: Time) {
        self.starts.count(began_at, -1);
        self.runs.count(conduct, -1);
        for (behaviour, _step) in &conduct.behaviours {
            if let Some(counts) = self.behaviours.get_mut(behaviour) {
                counts.count(conduct, -1);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.starts.merge(&other.starts);
        self.last_start = self.last_start.max(other.last_start);
        self.runs.merge(&other.runs);
        self.is_incomplete |= other.is_incomplete;

        let mut added: Vec<_> = other.behaviours.iter().collect();
        // Routes are last, so they are the first to find no room.
        added.sort_unstable_by_key(|&(behaviour, _counts)| behaviour);
        for (behaviour, counts) in added {
            if self.behaviours.contains_key(behaviour) || !self.is_full() {
                self.behaviours
                    .entry(behaviour.clone())
                    .or_default()
                    .merge(counts);
            }
        }
    }

    pub fn last_start(&self) -> Option<Time> {
        self.last_start
    }

    pub fn first_start(&self) -> Option<Time> {
        self.starts.first()
    }

    pub(super) fn was_established_before(&self, other: &Self) -> bool {
        let established_at = self.starts.established_at();
        established_at.is_some() && established_at < other.first_start()
    }

    /// True if each began while the other was new.
    pub(super) fn began_with(&self, other: &Self) -> bool {
        !self.was_established_before(other) && !other.was_established_before(self)
    }

    fn is_full(&self) -> bool {
        self.behaviours.len() >= MAX_BEHAVIOURS
    }

    /// Those that some run has.
    pub(super) fn behaviours(&self) -> impl Iterator<Item = &Behaviour> {
        self.behaviours
            .keys()
            .filter(|behaviour| self.has(behaviour))
    }

    fn has(&self, behaviour: &Behaviour) -> bool {
        let counts = self.behaviours.get(behaviour);
        counts.is_some_and(|counts| counts.0.iter().any(|&runs| runs > 0))
    }

    /// `None` if it is not known, or the version has too few conversations.
    pub(super) fn share_of(&self, behaviour: &Behaviour) -> Option<Share> {
        // A tool that is declared a write has not been called any more or less.
        let counterpart = behaviour.under_other_effect();
        if self.is_incomplete || counterpart.is_some_and(|counterpart| self.has(&counterpart)) {
            return None;
        }
        match self.behaviours.get(behaviour) {
            Some(counts) => Share::of_groups(&counts.0, &self.runs.0),
            None if self.is_full() => None,
            None => Share::of_groups(&[0; GROUPS], &self.runs.0),
        }
    }
}

/// JSON's keys can only be texts.
mod as_pairs {
    use serde::{Deserializer, Serializer};

    use super::{Behaviour, Deserialize, GroupCounts, HashMap};

    type Map = HashMap<Behaviour, GroupCounts>;

    pub(super) fn serialize<S: Serializer>(map: &Map, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Map, D::Error> {
        Ok(Vec::deserialize(deserializer)?.into_iter().collect())
    }
}
