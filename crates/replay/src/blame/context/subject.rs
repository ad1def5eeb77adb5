//! What a search takes parts out of, and the plan of a rollout that lacks some of them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use untaken_model::PartKind;

use super::documents::sources_in;
use super::parts::{Part, PromptParts};
use super::search::Split;
use super::target::Target;
use crate::plan::{ChangeAction, Probe, RolloutPlan, RolloutPurpose, SiteChange};
use crate::recording::Recording;
use crate::replacement::blank_like;

pub(super) enum Subject {
    /// What one model call was sent.
    Prompt { target: Target, parts: PromptParts },
    /// What the code observed. This is for a choice whose prompt cannot be edited, or that no model
    /// made.
    Observations(Vec<Observed>),
}

/// An observation, or one item of it if it is a list.
pub(super) struct Observed {
    site: usize,
    item: usize,
    part: Part,
}

impl Subject {
    pub(super) fn of_observations(recording: &Recording, sites: &[usize]) -> Self {
        let mut observed = Vec::new();
        for &site in sites {
            for (item, source) in sources_in(&recording.sites[site]).into_iter().enumerate() {
                let part = Part::new(source.kind, Some(source.name), source.text);
                observed.push(Observed { site, item, part });
            }
        }
        Self::Observations(observed)
    }

    pub(super) fn part(&self, index: usize) -> &Part {
        match self {
            Self::Prompt { parts, .. } => &parts.parts[index],
            Self::Observations(observed) => &observed[index].part,
        }
    }

    /// The site of the model call that saw a part, or of the observation that holds it.
    pub(super) fn site_of(&self, index: usize) -> usize {
        match self {
            Self::Prompt { target, .. } => target.site,
            Self::Observations(observed) => observed[index].site,
        }
    }

    pub(super) fn target(&self) -> Option<Target> {
        match self {
            Self::Prompt { target, .. } => Some(*target),
            Self::Observations(_) => None,
        }
    }

    pub(super) fn top_level(&self) -> Split {
        match self {
            Self::Prompt { parts, .. } => parts.top_level(),
            Self::Observations(observed) => Split {
                open: (0..observed.len()).collect(),
                presumed_needed: Vec::new(),
            },
        }
    }

    pub(super) fn plan_without(
        &self,
        removed: &BTreeSet<usize>,
        recording: &Recording,
    ) -> RolloutPlan {
        let plan = match self {
            Self::Prompt { target, parts } => RolloutPlan {
                probe: Some(Probe {
                    site: target.site,
                    judges_one_choice: target.is_direct,
                }),
                // The later calls get the edits too, or else a part would come back at the next.
                edits: parts.edits_without(removed),
                held_before: target.site,
                required_site: Some(target.site),
                rerun_choosers: recording.sites[target.site].outer.into_iter().collect(),
                ..RolloutPlan::branching_at(target.site)
            },
            Self::Observations(observed) => plan_without_observed(observed, removed, recording),
        };
        RolloutPlan {
            purpose: RolloutPurpose::Blame,
            ..plan
        }
    }
}

fn plan_without_observed(
    observed: &[Observed],
    removed: &BTreeSet<usize>,
    recording: &Recording,
) -> RolloutPlan {
    let mut removed_by_site: BTreeMap<usize, Vec<&Observed>> = BTreeMap::new();
    for entry in removed.iter().map(|&index| &observed[index]) {
        removed_by_site.entry(entry.site).or_default().push(entry);
    }

    // Every arm branches at the same point, whatever it removes.
    let first_site = observed.iter().map(|entry| entry.site).min().unwrap_or(0);
    let mut plan = RolloutPlan::branching_at(first_site + 1);
    for (site, entries) in removed_by_site {
        let recorded = &recording.sites[site].step.value;
        let mut value = blank_like(recorded);
        if entries[0].part.kind == PartKind::Document {
            let items = recorded.as_array().into_iter().flatten().enumerate();
            let kept = items.filter(|(item, _)| entries.iter().all(|entry| entry.item != *item));
            value = kept.map(|(_, item)| item.clone()).collect::<Value>();
        }
        let action = ChangeAction::Replace(value.into());
        plan.add_change(SiteChange { site, action });
    }
    plan
}
