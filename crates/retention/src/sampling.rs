//! Sampling: which finished runs must be kept, and which of the others stand in for the rest.
//!
//! A run is always kept if it failed, wrote something, or is notable in another way that
//! [`Sampling::verdict`] lists. The remaining runs are routine, and a share of them is kept by chance.

use serde::{Deserialize, Deserializer, Serialize, de};
use untaken_model::{Action, Completeness, Effect, Period, Run, Sampled, Status};
use untaken_privacy::Patterns;

use crate::cold_extract::is_governed;

/// The `[sampling]` section of the configuration.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sampling {
    /// The share of routine runs that is kept.
    #[serde(deserialize_with = "deserialize_rate")]
    pub keep_rate: f64,
    /// How long a finished run must get no new records before sampling decides about it.
    #[serde(deserialize_with = "Period::in_minutes")]
    pub grace: Period,
    /// The workflows that are never sampled.
    pub never: Patterns,
    /// The reads and other spans whose repeats may be removed from a run that is kept.
    pub routine: Patterns,
    /// The writes that change nothing when they are repeated, so their repeats may be removed too.
    pub no_op_writes: Patterns,
    /// Whether traces with no agent span are dropped.
    pub drop_non_agent: bool,
    /// Any value. Changing it tells `doctor` that someone has reviewed this section.
    pub reviewed: Option<serde_json::Value>,
}

fn deserialize_rate<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let rate = f64::deserialize(deserializer)?;
    if !(0.0..=1.0).contains(&rate) {
        return Err(de::Error::custom("a rate must be from 0.0 to 1.0"));
    }
    Ok(rate)
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            keep_rate: 1.0,
            grace: Period::hours(1),
            never: Patterns::default(),
            routine: Patterns::default(),
            no_op_writes: Patterns::default(),
            drop_non_agent: false,
            reviewed: None,
        }
    }
}

impl Sampling {
    /// True if these settings could drop anything. Otherwise no run gets a verdict.
    pub fn is_enabled(&self) -> bool {
        self.keep_rate < 1.0 || self.drop_non_agent || self.thins_runs()
    }

    pub(crate) fn thins_runs(&self) -> bool {
        !self.routine.is_empty() || !self.no_op_writes.is_empty()
    }

    /// True if these settings may drop something that `previous` keeps, or drop it sooner.
    pub fn drops_more_than(&self, previous: &Self) -> bool {
        if !self.is_enabled() {
            return false;
        }
        self.keep_rate < previous.keep_rate
            || (self.drop_non_agent && !previous.drop_non_agent)
            || self.grace.is_shorter_than(previous.grace)
            || has_pattern_missing_from(&self.routine, &previous.routine)
            || has_pattern_missing_from(&self.no_op_writes, &previous.no_op_writes)
            // A workflow has lost its exemption.
            || has_pattern_missing_from(&previous.never, &self.never)
    }

    pub(crate) fn exempts(&self, run: &Run) -> bool {
        let workflow = run.overview.workflow.as_ref();
        workflow.is_some_and(|name| self.never.matches(name))
    }

    /// Decides whether a finished run is kept, and why. The first reason that applies is the verdict.
    ///
    /// `from_store` is a reason that only the store knows: the run has a signal, or one of its
    /// [`novelty_keys`] is new.
    pub fn verdict(&self, run: &Run, is_pinned: bool, from_store: Option<Sampled>) -> Sampled {
        let is_exempt = self.exempts(run);
        if self.drop_non_agent && !run.overview.is_agent && !is_pinned && !is_exempt {
            return Sampled::NoAgent;
        }
        if let Some(reason) = reason_to_always_keep(run) {
            return reason;
        }
        if is_pinned {
            return Sampled::Pinned;
        }
        if is_exempt {
            return Sampled::Exempt;
        }
        if let Some(reason) = from_store {
            return reason;
        }
        if draw(run) < self.keep_rate {
            Sampled::Share
        } else {
            Sampled::Routine
        }
    }
}

fn has_pattern_missing_from(patterns: &Patterns, other: &Patterns) -> bool {
    patterns
        .sources()
        .iter()
        .any(|source| !other.contains_literal(source))
}

/// What in the run itself keeps it under any configuration.
fn reason_to_always_keep(run: &Run) -> Option<Sampled> {
    let any_action = |test: fn(&Action) -> bool| run.actions.iter().any(test);
    let has_user_note = run.notes.iter().any(|note| note.noted_by.is_some());
    if has_failure(run) {
        Some(Sampled::Failure)
    } else if any_action(|action| action.recovers_span_id.is_some()) {
        Some(Sampled::Recovery)
    } else if any_action(|action| action.effect.is_write()) {
        Some(Sampled::Write)
    } else if is_governed(run) {
        Some(Sampled::Governed)
    } else if any_action(|action| !is_declared_read(action)) {
        Some(Sampled::UndeclaredEffect)
    } else if run.overview.is_agent && Completeness::of(run) != Completeness::Whole {
        Some(Sampled::Incomplete)
    } else if !run.experiments.is_empty() {
        Some(Sampled::Measured)
    } else if has_user_note || run.overview.is_marked_wrong() {
        Some(Sampled::Noted)
    } else {
        None
    }
}

pub(crate) fn has_failure(run: &Run) -> bool {
    let is_failure = |status| matches!(status, Status::Failed | Status::Partial);
    is_failure(run.overview.status)
        || run.actions.iter().any(|action| is_failure(action.status))
        || run.spans.iter().any(|span| span.error)
}

/// True if the agent or the configuration says that the action only reads. A guess does not count.
pub(crate) fn is_declared_read(action: &Action) -> bool {
    action.effect == Effect::Read && !action.is_inferred("effect")
}

/// A number from 0 to 1 that depends only on the run's id. A routine run is kept if its number is
/// below `keep_rate`.
pub fn draw(run: &Run) -> f64 {
    // The id is hashed because its own bits are not random enough: a ULID begins with the time, and
    // a sampler upstream may already have selected on the rest.
    let bits = hash(&["share", &run.run_id.to_string()]) as u64;
    // An `f64` holds 53 bits exactly.
    (bits >> 11) as f64 / (1_u64 << 53) as f64
}

/// True if sampling kept the run by chance, or would leave it to chance.
pub fn is_routine(run: &Run) -> bool {
    let verdict = match run.overview.sampling {
        Some(verdict) => verdict,
        None => Sampling::default().verdict(run, false, None),
    };
    verdict == Sampled::Share
}

/// Something that a run may be the first in its workflow to do. That first run is kept as an example.
pub struct NoveltyKey {
    /// Stored in the catalog, so the way it is computed must not change.
    pub hash: i64,
    /// The verdict of a run that is kept for this reason.
    pub verdict: Sampled,
}

/// One key for each action that the run used, then one for its route.
pub fn novelty_keys(run: &Run) -> Vec<NoveltyKey> {
    let workflow = run.overview.workflow.as_deref().unwrap_or_default();
    let mut names: Vec<&str> = run
        .actions
        .iter()
        .map(|action| action.name.as_str())
        .collect();

    // Consecutive calls of one action count once, so that polling for longer is not a new route.
    names.dedup();
    let mut route = vec!["route", workflow];
    route.extend(&names);

    names.sort_unstable();
    names.dedup();
    let mut keys = Vec::new();
    for name in names {
        keys.push(NoveltyKey {
            hash: hash(&["action", workflow, name]),
            verdict: Sampled::FirstAction,
        });
    }
    keys.push(NoveltyKey {
        hash: hash(&route),
        verdict: Sampled::NovelRoute,
    });
    keys
}

fn hash(parts: &[&str]) -> i64 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part.as_bytes());
        // This byte never occurs in UTF-8, so it separates the parts.
        hasher.update(&[0xff]);
    }
    let mut bytes = [0; 8];
    hasher.finalize_xof().fill(&mut bytes);
    i64::from_le_bytes(bytes)
}
