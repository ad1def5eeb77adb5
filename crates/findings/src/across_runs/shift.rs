//! A workflow behaves differently since a new release, prompt, model or policy version.

mod conduct;
mod counts;
mod significance;

use serde::{Deserialize, Serialize};
use untaken_model::{Effect, SpanId};

use self::conduct::Behaviour;
pub(crate) use self::conduct::names_in;
pub use self::conduct::{Conduct, Dimension, Version};
pub use self::counts::VersionCounts;
use self::significance::{Share, strength_beyond_noise};
use crate::signal::{Signal, SignalKind, Subject};

const MAX_SHIFTS_PER_VERSION: usize = 5;

/// A behaviour that has become more or less common with a version. The catalog stores it as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shift {
    pub version: Version,
    behaviour: Behaviour,
    has_risen: bool,
}

impl Shift {
    pub fn subject(&self) -> Subject {
        Subject {
            kind: SignalKind::Shift,
            name: self.version.to_string().into(),
            detail: Some(self.behaviour.to_string().into()),
        }
    }

    /// A run shows the change if it has the version, and has a behaviour that rose or lacks one that fell.
    pub fn signal_of(&self, conduct: &Conduct) -> Option<Signal> {
        let step: Option<Option<SpanId>> = conduct.first_step_of(&self.behaviour);
        if !conduct.versions.contains(&self.version) || step.is_some() != self.has_risen {
            return None;
        }
        Some(Signal {
            subject: self.subject(),
            span_id: step.flatten(),
            effect: Effect::Unknown,
            times: 1,
        })
    }
}

pub struct FoundShift {
    pub shift: Shift,
    /// The end of the finding's title, with both rates.
    pub evidence: String,
    strength: f64,
}

/// Compares each of a workflow's versions with the one before it.
pub fn find_shifts(versions: &[(Version, VersionCounts)]) -> Vec<FoundShift> {
    let mut versions: Vec<_> = versions.iter().collect();
    versions
        .sort_by_key(|(version, counts)| (version.dimension, counts.first_start(), &version.name));

    let mut found = Vec::new();
    let mut reported: Vec<&(Version, VersionCounts)> = Vec::new();
    for (index, &entry) in versions.iter().enumerate() {
        let (version, counts) = entry;
        // Versions that have been in use side by side from the start are not a change.
        let predecessor = versions[..index]
            .iter()
            .rev()
            .find(|(earlier, earlier_counts)| {
                earlier.dimension == version.dimension
                    && earlier_counts.was_established_before(counts)
            });
        // A new prompt often comes with a new release. That is one change.
        let is_reported = reported.iter().any(|(other, other_counts)| {
            other.dimension != version.dimension && other_counts.began_with(counts)
        });
        if let Some(predecessor) = predecessor
            && !is_reported
        {
            let shifts = most_telling(compare(predecessor, entry));
            if !shifts.is_empty() {
                reported.push(entry);
            }
            found.extend(shifts);
        }
    }
    found
}

fn compare(before: &(Version, VersionCounts), after: &(Version, VersionCounts)) -> Vec<FoundShift> {
    let (old_version, old_counts) = before;
    let (new_version, new_counts) = after;
    let mut behaviours: Vec<_> = old_counts
        .behaviours()
        .chain(new_counts.behaviours())
        .collect();
    behaviours.sort_unstable();
    behaviours.dedup();

    let mut found = Vec::new();
    for &behaviour in &behaviours {
        let (Some(old), Some(new)) = (
            old_counts.share_of(behaviour),
            new_counts.share_of(behaviour),
        ) else {
            continue;
        };
        let has_risen = new.rate() > old.rate();
        let is_improvement = !has_risen && behaviour.kind.is_failure();
        if let Some(strength) = strength_beyond_noise(&old, &new, behaviours.len())
            && !is_improvement
        {
            found.push(FoundShift {
                shift: Shift {
                    version: new_version.clone(),
                    behaviour: behaviour.clone(),
                    has_risen,
                },
                evidence: format!(
                    "in {} of runs, against {} with {old_version}",
                    percent(&new),
                    percent(&old)
                ),
                strength,
            });
        }
    }
    found
}

/// One change shows in many routes, so a route is reported only if nothing else has shifted, and then
/// only one.
fn most_telling(mut shifts: Vec<FoundShift>) -> Vec<FoundShift> {
    shifts.sort_by(|left, right| right.strength.total_cmp(&left.strength));
    if shifts
        .iter()
        .all(|found| found.shift.behaviour.kind.is_route())
    {
        shifts.sort_by_key(|found| (!found.shift.has_risen, found.shift.behaviour.kind));
        shifts.truncate(1);
    } else {
        shifts.retain(|found| !found.shift.behaviour.kind.is_route());
        shifts.truncate(MAX_SHIFTS_PER_VERSION);
    }
    shifts
}

/// A share near either end keeps a decimal, so that it does not read as none or all.
fn percent(share: &Share) -> String {
    let percent = 100.0 * share.rate();
    if percent == 0.0 || percent == 100.0 || (2.0..=98.0).contains(&percent) {
        format!("{percent:.0}%")
    } else {
        format!("{:.1}%", percent.clamp(0.1, 99.9))
    }
}
