//! Which runs must be kept whole, which of the rest stand for the others, and what may be thinned from a kept one.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Deserializer, Serialize, de};
use untaken_model::{Completeness, Period, *};
use untaken_privacy::Patterns;

use crate::evidence;

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sampling {
    /// The share of routine runs that is kept.
    #[serde(deserialize_with = "share")]
    pub keep_rate: f64,
    /// How long a finished run must be quiet before it is judged.
    #[serde(deserialize_with = "Period::in_minutes")]
    pub grace: Period,
    /// The workflows that are exempt.
    pub never: Patterns,
    /// The reads and the other spans whose repeats may be thinned.
    pub routine: Patterns,
    /// The writes that change nothing when they are repeated.
    pub no_op_writes: Patterns,
    pub drop_non_agent: bool,
    /// Any value. Changing it tells `doctor` that the policy has been looked at.
    pub reviewed: Option<serde_json::Value>,
}

fn share<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let share = f64::deserialize(deserializer)?;
    if (0.0..=1.0).contains(&share) {
        Ok(share)
    } else {
        Err(de::Error::custom("a rate must be from 0.0 to 1.0"))
    }
}

impl Default for Sampling {
    fn default() -> Self {
        let (never, routine, no_op_writes, reviewed) = Default::default();
        Self {
            keep_rate: 1.0,
            grace: Period::hours(1),
            never,
            routine,
            no_op_writes,
            drop_non_agent: false,
            reviewed,
        }
    }
}

fn has_failed(run: &Run) -> bool {
    matches!(run.overview.status, Status::Failed | Status::Partial)
        || run
            .actions
            .iter()
            .any(|it| matches!(it.status, Status::Failed | Status::Partial))
        || run.spans.iter().any(|it| it.error)
}

fn hash(parts: &[&str]) -> i64 {
    let mut hasher = blake3::Hasher::new();
    parts
        .iter()
        .for_each(|part| _ = hasher.update(part.as_bytes()).update(&[0xff]));
    hasher
        .finalize()
        .as_bytes()
        .first_chunk()
        .map_or(0, |&bytes| i64::from_le_bytes(bytes))
}

/// From 0 to 1. A routine run is kept if this is under the rate.
pub fn draw(run: &Run) -> f64 {
    // Not the id's own bits: a ULID begins with the time, and a sampler upstream has read the rest.
    (hash(&["share", &run.run_id.to_string()]) as u64 >> 11) as f64 / ((1_u64 << 53) as f64)
}

/// Whether sampling has kept it by chance, or would leave it to chance.
pub fn is_routine(run: &Run) -> bool {
    run.overview
        .sampling
        .unwrap_or_else(|| Sampling::default().verdict(run, false, None))
        == Sampled::Share
}

/// What a run may be the first sight of: each of its actions, and its route. Polling longer is no new route.
pub fn sights(run: &Run) -> Vec<(Sampled, i64)> {
    let workflow = run.overview.workflow.as_deref().unwrap_or_default();
    let mut names = Vec::from_iter(run.actions.iter().map(|it| it.name.as_str()));
    names.dedup();
    let route = (
        Sampled::NovelRoute,
        hash(&[&["route", workflow], &names[..]].concat()),
    );
    names.sort_unstable();
    names.dedup();
    names
        .into_iter()
        .map(|name| (Sampled::FirstAction, hash(&["action", workflow, name])))
        .chain([route])
        .collect()
}

impl Sampling {
    /// Whether it could drop anything. If not, no run is judged.
    pub fn is_on(&self) -> bool {
        self.keep_rate < 1.0
            || self.drop_non_agent
            || !self.routine.is_empty()
            || !self.no_op_writes.is_empty()
    }

    /// Whether it may drop something that `earlier` keeps, or drop it sooner.
    pub fn drops_more_than(&self, earlier: &Self) -> bool {
        let adds =
            |new: &Patterns, old: &Patterns| new.sources().iter().any(|source| !old.lists(source));
        self.is_on()
            && (self.keep_rate < earlier.keep_rate
                || self.drop_non_agent && !earlier.drop_non_agent
                || self.grace.is_shorter_than(earlier.grace)
                || adds(&self.routine, &earlier.routine)
                || adds(&self.no_op_writes, &earlier.no_op_writes)
                || adds(&earlier.never, &self.never))
    }

    fn is_exempt(&self, run: &Run) -> bool {
        run.overview
            .workflow
            .as_ref()
            .is_some_and(|name| self.never.matches(name))
    }

    /// `novelty` is the first of its [`sights`] that no other run has had.
    pub fn verdict(&self, run: &Run, is_pinned: bool, novelty: Option<Sampled>) -> Sampled {
        let any = |test: fn(&Action) -> bool| run.actions.iter().any(test);
        let (is_agent, is_exempt) = (run.overview.is_agent, self.is_exempt(run));
        let reasons = [
            (
                Sampled::NoAgent,
                self.drop_non_agent && !is_agent && !is_pinned && !is_exempt,
            ),
            (Sampled::Failure, has_failed(run)),
            (Sampled::Recovery, any(|it| it.recovers_span_id.is_some())),
            (Sampled::Write, any(|it| it.effect.is_write())),
            (Sampled::Governed, evidence::is_governed(run)),
            (
                Sampled::UndeclaredEffect,
                any(|it| it.effect != Effect::Read || it.is_inferred("effect")),
            ),
            (
                Sampled::Incomplete,
                is_agent && Completeness::of(run) != Completeness::Whole,
            ),
            (Sampled::Measured, !run.experiments.is_empty()),
            (
                Sampled::Noted,
                run.notes.iter().any(|it| it.noted_by.is_some()) || run.overview.is_marked_wrong(),
            ),
            (Sampled::Pinned, is_pinned),
            (Sampled::Exempt, is_exempt),
        ];
        let is_in_share = draw(run) < self.keep_rate;
        let otherwise = if is_in_share {
            Sampled::Share
        } else {
            Sampled::Routine
        };
        reasons
            .into_iter()
            .find(|(_, applies)| *applies)
            .map(|(reason, _)| reason)
            .or(novelty)
            .unwrap_or(otherwise)
    }

    /// Takes out each declared routine step that repeats the one before it and that nothing else rests on, with the
    /// spans inside it. Returns their ids.
    pub fn thin(&self, run: &mut Run) -> Vec<SpanId> {
        if self.routine.is_empty() && self.no_op_writes.is_empty()
            || has_failed(run)
            || self.is_exempt(run)
        {
            return Vec::new();
        }
        let parents: HashMap<_, _> = run
            .spans
            .iter()
            .filter_map(|it| Some((it.span_id, it.parent_span_id?)))
            .collect();
        let mut needed: HashSet<_> = run
            .influences
            .iter()
            .filter_map(|it| it.from_span_id)
            .collect();
        needed.extend(
            run.notes
                .iter()
                .filter_map(|it| it.span_id)
                .chain(run.overview.commitment_span_id),
        );
        let (mut gone, mut last) = (HashSet::default(), HashMap::default());
        for action in &run.actions {
            let is_declared = match action.effect {
                Effect::Read => !action.is_inferred("effect") && self.routine.matches(&action.name),
                _ => self.no_op_writes.matches(&action.name),
            };
            let call = action
                .args_digest
                .as_ref()
                .map(|args| (args, &action.result_digest));
            let is_repeat = last.insert(&action.name, call) == Some(call) && call.is_some();
            let is_plain =
                action.status == Status::Success && !evidence::is_governed_action(action);
            let may_go = is_declared && is_repeat && is_plain && !needed.contains(&action.span_id);
            (if may_go { &mut gone } else { &mut needed }).insert(action.span_id);
        }
        let mut names = HashSet::default();
        for span in &run.spans {
            match span.role {
                Role::Other if self.routine.matches(&span.name) && !names.insert(&span.name) => {
                    _ = gone.insert(span.span_id)
                }
                Role::Other | Role::Upstream | Role::Tool => {}
                _ => _ = needed.insert(span.span_id),
            }
        }
        let mut ancestors = Vec::from_iter(needed.iter().copied());
        while let Some(span) = ancestors.pop() {
            ancestors.extend(parents.get(&span).filter(|&&parent| needed.insert(parent)));
        }
        gone.retain(|span| !needed.contains(span));
        // A parent starts before its children, and so comes before them.
        for span in &run.spans {
            gone.extend(
                span.parent_span_id
                    .filter(|parent| gone.contains(parent))
                    .and(Some(span.span_id)),
            );
        }
        run.spans.retain(|it| !gone.contains(&it.span_id));
        run.actions.retain(|it| !gone.contains(&it.span_id));
        run.influences.retain(|it| !gone.contains(&it.to_span_id));
        run.commitments.retain(|it| !gone.contains(&it.span_id));
        run.gaps
            .extend((!gone.is_empty()).then(|| Gap::of(GapKind::Thinned, gone.len())));
        gone.into_iter().collect()
    }
}
