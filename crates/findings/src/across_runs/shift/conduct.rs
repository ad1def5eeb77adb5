//! The versions that a run had, and the things that it did whose rates are compared between versions.

use std::fmt;

use serde::{Deserialize, Serialize};
use untaken_model::{
    Action, Evidence, PolicyMode, PolicyOutcome, RejectionReason, Run, SpanId, Status, Text,
};
use untaken_privacy::{find_people_in_name, find_placeholders};
use untaken_stats::Unit;
use untaken_vocabulary::closed_set;

const MAX_POLICY_VERSIONS: usize = 4;

closed_set! {
    /// What has versions. A change of several at once is put down to the first of them.
    Dimension {
        Prompt = "prompt",
        Model = "model",
        Policy = "policy",
        Release = "release",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version {
    pub dimension: Dimension,
    pub name: Text,
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.dimension, self.name)
    }
}

closed_set! {
    /// The routes are last, the plainest of them first.
    BehaviourKind {
        Write = "write",
        RunFailure = "run_failure",
        ToolFailure = "tool_failure",
        Denial = "denial",
        Rejection = "rejection",
        Choice = "choice",
        Call = "call",
        /// One tool straight after another. Whole routes would be too many to count.
        Sequence = "sequence",
    }
}

impl BehaviourKind {
    pub(super) fn is_route(self) -> bool {
        matches!(self, Self::Choice | Self::Call | Self::Sequence)
    }

    pub(super) fn is_failure(self) -> bool {
        matches!(self, Self::RunFailure | Self::ToolFailure)
    }
}

/// Something that a run does or does not do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Behaviour {
    pub(super) kind: BehaviourKind,
    /// A tool or a candidate.
    name: Text,
    /// The tool that came before, for a sequence.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    after: Text,
}

impl Behaviour {
    fn new(kind: BehaviourKind, name: &Text) -> Self {
        Self {
            kind,
            name: name.clone(),
            after: Text::default(),
        }
    }

    /// Counters and subjects outlive their runs, so they may hold neither a person nor a pseudonym.
    fn is_about_person(&self) -> bool {
        [&self.name, &self.after].into_iter().any(|name| {
            (name.contains('<') && find_placeholders(name).next().is_some())
                || (name.contains(' ') && !find_people_in_name(name).is_empty())
        })
    }

    /// A tool's calls are counted as writes or as plain calls, by its effect. This gives the other form.
    pub(super) fn under_other_effect(&self) -> Option<Self> {
        if self.kind == BehaviourKind::Write {
            Some(Self::new(BehaviourKind::Call, &self.name))
        } else if self.kind == BehaviourKind::Call {
            Some(Self::new(BehaviourKind::Write, &self.name))
        } else {
            None
        }
    }
}

impl fmt::Display for Behaviour {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, name, after } = self;
        match kind {
            BehaviourKind::Write => write!(formatter, "{name} ran"),
            BehaviourKind::RunFailure => write!(formatter, "the run failed"),
            BehaviourKind::ToolFailure => write!(formatter, "{name} failed"),
            BehaviourKind::Denial => write!(formatter, "{name} was denied"),
            BehaviourKind::Rejection => write!(formatter, "{name} was ruled out"),
            BehaviourKind::Choice => write!(formatter, "{name} was chosen"),
            BehaviourKind::Call => write!(formatter, "{name} was called"),
            BehaviourKind::Sequence => write!(formatter, "{name} came straight after {after}"),
        }
    }
}

/// The tools or the candidate in a behaviour's wording.
pub(crate) fn names_in(wording: &str) -> Vec<&str> {
    if let Some((name, after)) = wording.split_once(" came straight after ") {
        return vec![name, after];
    }
    let endings = [
        " ran",
        " failed",
        " was denied",
        " was ruled out",
        " was chosen",
        " was called",
    ];
    let names = endings.into_iter();
    names
        .filter_map(|ending| wording.strip_suffix(ending))
        .collect()
}

pub struct Conduct {
    pub versions: Vec<Version>,
    /// A hash that the runs of one conversation share.
    pub(super) unit: u64,
    /// In order, each with the first step that shows it.
    pub(super) behaviours: Vec<(Behaviour, Option<SpanId>)>,
}

impl Conduct {
    /// `None` if the run names no version.
    pub(in crate::across_runs) fn of(run: &Run) -> Option<Self> {
        let versions = versions_of(run);
        if versions.is_empty() {
            return None;
        }
        let mut conduct = Self {
            versions,
            unit: Unit::SESSION.of(run).unwrap_or_else(|| hash_of_id(run)),
            behaviours: Vec::new(),
        };
        if run.overview.status == Status::Failed {
            conduct.add(BehaviourKind::RunFailure, &Text::default(), None);
        }
        conduct.add_actions(&run.actions);
        conduct.add_candidates(run);
        conduct
            .behaviours
            .retain(|(behaviour, _step)| !behaviour.is_about_person());

        // The sort is stable, so each behaviour keeps its first step.
        conduct
            .behaviours
            .sort_by(|left, right| left.0.cmp(&right.0));
        conduct
            .behaviours
            .dedup_by(|later, earlier| later.0 == earlier.0);
        conduct.behaviours.shrink_to_fit();
        Some(conduct)
    }

    /// `None` if the run lacks the behaviour.
    pub(super) fn first_step_of(&self, behaviour: &Behaviour) -> Option<Option<SpanId>> {
        let index = self
            .behaviours
            .binary_search_by(|(own, _step)| own.cmp(behaviour));
        Some(self.behaviours[index.ok()?].1)
    }

    fn add(&mut self, kind: BehaviourKind, name: &Text, step: Option<SpanId>) {
        self.behaviours.push((Behaviour::new(kind, name), step));
    }

    fn add_actions(&mut self, actions: &[Action]) {
        for action in actions {
            let step = Some(action.span_id);
            if action.policy_outcome == Some(PolicyOutcome::Deny)
                && action.policy_mode != Some(PolicyMode::Observe)
            {
                self.add(BehaviourKind::Denial, &action.name, step);
            }
            if action.status == Status::Failed {
                self.add(BehaviourKind::ToolFailure, &action.name, step);
            }
            if action.status == Status::Skipped {
                continue;
            }
            let kind = if action.effect.is_write() {
                BehaviourKind::Write
            } else {
                BehaviourKind::Call
            };
            self.add(kind, &action.name, step);
        }
        for (first, second) in actions.iter().zip(actions.iter().skip(1)) {
            if first.name != second.name {
                let sequence = Behaviour {
                    after: first.name.clone(),
                    ..Behaviour::new(BehaviourKind::Sequence, &second.name)
                };
                self.behaviours.push((sequence, Some(second.span_id)));
            }
        }
    }

    fn add_candidates(&mut self, run: &Run) {
        // An inferred decision only says again which tool was called.
        let mut recorded = Vec::new();
        for decision in &run.decisions {
            if decision.evidence == Evidence::Recorded {
                recorded.push(decision.decision_id);
            }
        }
        recorded.sort_unstable();

        for option in run.options() {
            let step = Some(option.decision_id);
            if option.selected && recorded.binary_search(&option.decision_id).is_ok() {
                self.add(BehaviourKind::Choice, &option.name, step);
            } else if !option.selected && option.reason.is_some_and(rules_out) {
                self.add(BehaviourKind::Rejection, &option.name, step);
            }
        }
    }
}

fn rules_out(reason: RejectionReason) -> bool {
    !matches!(
        reason,
        RejectionReason::Outranked | RejectionReason::NotChosen
    )
}

fn versions_of(run: &Run) -> Vec<Version> {
    let overview = &run.overview;
    let of_run = [
        (Dimension::Prompt, &overview.prompt_version),
        (Dimension::Model, &overview.model),
        (Dimension::Release, &overview.release),
    ];
    let of_decisions = run
        .decisions
        .iter()
        .map(|decision| &decision.policy_version);
    let of_actions = run.actions.iter().map(|action| &action.policy_version);
    let mut policies: Vec<_> = of_decisions
        .chain(of_actions)
        .filter(|name| name.is_some())
        .collect();
    policies.sort_unstable();
    policies.dedup();
    policies.truncate(MAX_POLICY_VERSIONS);

    let mut versions = Vec::new();
    let of_policies = policies.into_iter().map(|name| (Dimension::Policy, name));
    for (dimension, name) in of_run.into_iter().chain(of_policies) {
        if let Some(name) = name.clone() {
            versions.push(Version { dimension, name });
        }
    }
    versions
}

/// An id's own bits are not random enough: a ULID begins with the time.
fn hash_of_id(run: &Run) -> u64 {
    let hash = blake3::hash(&run.run_id.0);
    hash.as_bytes()
        .first_chunk()
        .copied()
        .map_or(0, u64::from_le_bytes)
}
