//! What a blame found.

use std::collections::HashSet;

use serde::Serialize;
use untaken_stats::{Estimate, Tally, Z_95};

use super::Inquiry;
use crate::compare::Cost;

/// From this V on, a run is all but certain to go wrong.
const DOOMED: f64 = 0.9;

#[derive(Serialize)]
pub struct Report {
    /// The bare name of the confirmed site with the most leverage.
    pub cause: Option<String>,
    pub causes: Vec<Cause>,
    pub conclusion: Conclusion,
    pub bad: String,
    /// V(0): the chance of a bad outcome from the start.
    pub baseline: Tally,
    /// Of 1 − V(0), what the causes do not account for.
    pub unexplained: Option<f64>,
    /// The site after which the run was all but certain to go wrong.
    pub all_but_certain_after: Option<String>,
    /// The recorded point of commitment.
    pub commitment: Option<String>,
    /// The smallest intervention tried that gave a safe outcome.
    pub repair: Option<Repair>,
    pub repairs_tried: Vec<Repair>,
    pub sites: Vec<Measured>,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Cause,
    /// It goes wrong whatever is redrawn.
    Systematic,
    /// The budget did not settle it.
    Abstained,
}

#[derive(Serialize)]
pub struct Cause {
    pub name: String,
    pub site: String,
    pub leverage: f64,
    pub low: f64,
    pub high: f64,
}

/// The figures are null for a site that was not measured.
#[derive(Serialize)]
pub struct Measured {
    pub name: String,
    pub site: String,
    pub kind: &'static str,
    pub leverage: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub risk_before: Option<f64>,
    pub rollouts: u32,
    /// False where there is nothing to redraw it from, so that only an intervention can measure it.
    pub can_vary: bool,
    /// Whether its result fed a write, directly or not. That is ancestry, and no leverage.
    pub is_ancestor: bool,
    #[serde(skip)]
    pub index: usize,
}

#[derive(Clone, Serialize)]
pub struct Repair {
    pub changes: Vec<String>,
    /// For each change, the arguments with which `untaken replay` makes it, where it can.
    pub flags: Vec<Option<[String; 2]>>,
    #[serde(flatten)]
    pub tally: Tally,
    pub risk: Estimate,
    pub is_safe: bool,
}

impl Inquiry<'_> {
    pub(super) fn report(self, is_systematic: bool, leak: Option<String>) -> Report {
        let record = self.lab.record;
        let site_at = |position: usize| &record.sites[self.variables[position]];
        let mut causes: Vec<_> = (self.causes.iter().filter_map(|&position| {
            let (site, Estimate { value, low, high }) =
                (site_at(position), self.leverage(position)?);
            Some(Cause {
                name: site.name.clone(),
                site: site.key.clone(),
                leverage: value,
                low,
                high,
            })
        }))
        .collect();
        causes.sort_by(|a, b| b.leverage.total_cmp(&a.leverage));
        // State that leaks between rollouts can make any step look like a cause.
        causes.truncate(if leak.is_some() { 0 } else { usize::MAX });

        let total = self.variables.len();
        let is_doomed = |position: &usize| {
            let later = self.pooled(position + 1..total);
            let next = self.pooled(position + 1..position + 2);
            [next, later]
                .iter()
                .all(|tally| f64::from(tally.bad) >= DOOMED * f64::from(tally.total()))
        };
        let first_cause = self.causes.iter().min().filter(|_| !causes.is_empty());
        let doomed = first_cause.and_then(|&first| {
            self.measured
                .keys()
                .copied()
                .filter(|&it| it >= first)
                .find(is_doomed)
        });
        let baseline = self.pooled(0..1);
        let explained: f64 = causes.iter().map(|cause| cause.leverage).sum();
        Report {
            cause: causes.first().map(|cause| cause.name.clone()),
            conclusion: match causes.first() {
                Some(_) => Conclusion::Cause,
                None if is_systematic && leak.is_none() => Conclusion::Systematic,
                None => Conclusion::Abstained,
            },
            causes,
            bad: self.lab.terms.judge.to_string(),
            baseline,
            unexplained: (baseline.bad + baseline.good > 0)
                .then(|| (1.0 - baseline.risk(Z_95).value - explained).max(0.0)),
            all_but_certain_after: doomed.map(|position| site_at(position).key.clone()),
            commitment: record
                .turns
                .iter()
                .rev()
                .find_map(|turn| turn.commitment.clone()),
            repair: self.repairs.iter().find(|repair| repair.is_safe).cloned(),
            sites: self.sites(),
            cost: self.lab.cost(leak),
            repairs_tried: self.repairs,
        }
    }

    fn sites(&self) -> Vec<Measured> {
        let sites = &self.lab.record.sites;
        let (mut ancestors, mut written) = (HashSet::new(), HashSet::new());
        for site in sites.iter().rev() {
            let chose_a_write = site.kind() == "decision"
                && crate::intervention::chosen(&site.told())
                    .iter()
                    .any(|it| written.contains(*it));
            written.extend(site.is_write().then_some(site.name.as_str()));
            if site.is_write() || chose_a_write || ancestors.contains(&(site.turn, &site.step.site))
            {
                ancestors.extend(site.step.used.iter().map(|used| (site.turn, used)));
            }
        }
        let is_own = |index: usize| {
            self.variables.binary_search(&index).is_ok() || sites[index].inside.is_none()
        };
        let listed = sites
            .iter()
            .enumerate()
            .filter(|(index, site)| !site.is_echo() && is_own(*index));
        let measured = listed.map(|(index, site)| {
            let position = self.variables.binary_search(&index).ok();
            let (sides, leverage) = (
                position.and_then(|it| self.measured.get(&it)),
                position.and_then(|it| self.leverage(it)),
            );
            Measured {
                name: site.name.clone(),
                site: site.key.clone(),
                kind: site.kind(),
                leverage: leverage.map(|it| it.value),
                low: leverage.map(|it| it.low),
                high: leverage.map(|it| it.high),
                risk_before: sides.map(|sides| sides.before.risk(Z_95).value),
                rollouts: sides.map_or(0, |sides| {
                    sides.before.total() + sides.after.map_or(0, Tally::total)
                }),
                can_vary: position.is_some(),
                is_ancestor: ancestors.contains(&(site.turn, &site.step.site)),
                index,
            }
        });
        measured.collect()
    }
}
