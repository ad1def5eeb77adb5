//! Which step mattered.
//!
//! V(p) is the chance of a bad outcome with the first p of the sites that can vary held as recorded. A site's leverage
//! is the rise in V across it. The search for that rise is adaptive, which would void an interval, so every figure
//! that is reported comes from rollouts that were played afterwards, in a number fixed beforehand.

mod repair;
mod report;
mod search;

use std::collections::BTreeMap;
use std::ops::Range;

use untaken_stats::{Estimate, Tally, Z_95, Z_99, difference};

pub use self::report::{Cause, Conclusion, Measured, Repair, Report};
use self::search::Posterior;
use crate::{End, Error, Lab, Outcome, Plan};

/// So many bad outcomes from the start, and no other, put V(0) above 0.88.
const SYSTEMATIC: u32 = 30;
/// Rollouts on each side of a site: the fewest that can confirm it, the usual number, and the most in a survey.
const FEWEST: u32 = 8;
const USUAL: u32 = 22;
const SURVEY: Range<u32> = 14..40;
/// How sure the search must be before it spends rollouts on confirming.
const SURE: f64 = 0.97;
/// Each attempt is one more chance, of half a percent, to name an inert step.
const ATTEMPTS: usize = 5;
/// A smaller rise is not looked for.
const WORTH_FINDING: f64 = 0.08;

/// V on either side of a site. After the last site it is 1, since that is the recorded run.
#[derive(Clone, Copy)]
struct Sides {
    before: Tally,
    after: Option<Tally>,
}

impl Sides {
    fn leverage(self, z: f64) -> Estimate {
        difference(self.after, self.before, z)
    }
}

struct Inquiry<'l> {
    lab: Lab<'l>,
    /// The record's sites that can vary. A position counts these.
    variables: Vec<usize>,
    /// Every rollout so far, after its position.
    played: Vec<(usize, Outcome)>,
    /// By the position before the site.
    measured: BTreeMap<usize, Sides>,
    causes: Vec<usize>,
    repairs: Vec<Repair>,
    attempts: usize,
    /// Whether the recorded run ended in failure.
    had_failed: bool,
}

pub fn run(mut lab: Lab<'_>) -> Result<Report, Error> {
    let plain = lab.check(Plan::unchanged())?;
    let fault = match (&plain.departure, &plain.end, plain.is_bad) {
        (Some(it), ..) => Some(format!(
            "the code no longer follows the record: at {}, {}",
            it.site, it.how
        )),
        (_, End::Unsupported(why) | End::Crashed(why), _) => {
            Some(format!("the record could not be replayed: {why}"))
        }
        (.., Some(true)) => None,
        _ => {
            return Err(Error::Invalid(format!(
                "the recorded run is not bad, where bad means: {}. Say what went wrong with --repeats TOOL or --bad EXPRESSION",
                lab.terms.judge
            )));
        }
    };
    fault.map_or(Ok(()), |fault| Err(Error::Undetermined(fault)))?;
    let mut variables: Vec<_> = plain
        .visits
        .iter()
        .filter(|visit| visit.can_vary)
        .filter_map(|visit| visit.index)
        .collect();
    variables.sort_unstable();
    variables.dedup();
    let (played, measured, causes, repairs) = Default::default();
    let had_failed = plain.has_failed();
    let mut inquiry = Inquiry {
        lab,
        variables,
        played,
        measured,
        causes,
        repairs,
        attempts: 0,
        had_failed,
    };
    let is_systematic = inquiry.investigate()?;
    let leak = inquiry.lab.check_again(&plain)?;
    Ok(inquiry.report(is_systematic, leak))
}

impl Inquiry<'_> {
    /// Returns whether the fault is systematic.
    fn investigate(&mut self) -> Result<bool, Error> {
        if self.is_always_bad()? {
            self.try_context_and_choices()?;
            return Ok(true);
        }
        let reserved = (self.left() / 8).min(40);
        self.seek(0..self.variables.len(), reserved)?;
        if let Some(&cause) = self.causes.first() {
            self.try_repairs(cause)?;
            self.seek_the_rest(cause)?;
        }
        self.survey()?;
        Ok(false)
    }

    /// One is kept for the closing check.
    fn left(&self) -> u32 {
        self.lab.left().saturating_sub(1)
    }

    fn play(&mut self, positions: &[usize], times: u32) -> Result<Vec<Tally>, Error> {
        let hold = |&position: &usize| self.variables.get(position).copied().unwrap_or(0);
        let plans: Vec<_> = positions
            .iter()
            .map(|it| Plan {
                is_for_blame: true,
                ..Plan::holding(hold(it))
            })
            .collect();
        let arms = self.lab.run(
            &plans,
            times.min(self.left() / positions.len().max(1) as u32),
        )?;
        let tallies = arms
            .iter()
            .map(|arm| arm.iter().map(|outcome| outcome.is_bad).collect())
            .collect();
        self.played.extend(
            positions
                .iter()
                .zip(arms)
                .flat_map(|(&position, arm)| arm.into_iter().map(move |it| (position, it))),
        );
        Ok(tallies)
    }

    fn pooled(&self, positions: Range<usize>) -> Tally {
        self.played
            .iter()
            .filter(|(position, _)| positions.contains(position))
            .map(|(_, outcome)| outcome.is_bad)
            .collect()
    }

    fn is_always_bad(&mut self) -> Result<bool, Error> {
        while let start = self.pooled(0..1)
            && start.bad == start.total()
            && self.left() > 0
        {
            if start.bad >= SYSTEMATIC {
                return Ok(true);
            }
            self.play(&[0], self.lab.lanes().clamp(2, 6) as u32)?;
        }
        Ok(false)
    }

    /// Looks for one cause among the sites after these positions, and leaves `reserved` rollouts if it finds it at once.
    fn seek(&mut self, sites: Range<usize>, reserved: u32) -> Result<(), Error> {
        let (found, total) = (self.causes.len(), self.variables.len());
        while self.causes.len() == found
            && self.attempts < ATTEMPTS
            && self.left() >= 2 * FEWEST
            && !sites.is_empty()
        {
            let mut posterior = Posterior::new(sites.clone(), sites.end == total);
            self.played
                .iter()
                .for_each(|(position, outcome)| posterior.learn(*position, outcome.is_bad));
            let for_confirming = (2 * USUAL).min(self.left() * 3 / 5);
            while posterior.best().certainty < SURE && self.left() > for_confirming + reserved {
                let (positions, from) = (
                    posterior.most_telling(self.lab.lanes().min(4)),
                    self.played.len(),
                );
                self.play(&positions, 1)?;
                self.played[from..]
                    .iter()
                    .for_each(|(position, outcome)| posterior.learn(*position, outcome.is_bad));
                // No more can be learnt where rollouts cannot be decided.
                let all = self.pooled(0..total);
                if self.played.len() == from
                    || all.undecided > 20 && all.undecided > 2 * (all.bad + all.good)
                {
                    return Ok(());
                }
            }
            let best = posterior.best();
            let noise = best.before * (1.0 - best.before) + best.after * (1.0 - best.after);
            let needed = (20.0 * noise / (best.after - best.before).powi(2)) as u32;
            let sides = self.measure(best.site, needed.max(USUAL))?;
            self.attempts += 1;
            if sides.is_some_and(|sides| sides.leverage(Z_99).low > 0.0) {
                self.causes.push(best.site);
            }
        }
        Ok(())
    }

    fn measure(&mut self, site: usize, times: u32) -> Result<Option<Sides>, Error> {
        let positions: Vec<_> = (site..self.variables.len().min(site + 2)).collect();
        let tallies = self.play(&positions, times)?;
        let sides = Some(Sides {
            before: tallies[0],
            after: tallies.get(1).copied(),
        });
        let sides = sides.filter(|_| tallies.iter().all(|tally| tally.total() >= FEWEST));
        self.measured.extend(sides.map(|sides| (site, sides)));
        Ok(sides)
    }

    /// Looks on each side of the cause, where V does not seem to be level.
    fn seek_the_rest(&mut self, cause: usize) -> Result<(), Error> {
        let total = self.variables.len();
        if cause > 0 {
            self.play(&[0], (self.left() / 5).min(60))?;
        }
        if cause + 1 < total && self.left() >= 10 * USUAL {
            self.play(&[cause + 1], (self.left() / 8).min(120))?;
        }
        let risk = |position: usize| self.pooled(position..position + 1).risk(1.0);
        let earlier = (cause > 0).then(|| (risk(cause).minus(risk(0)), 0..cause));
        let later = (cause + 1 < total)
            .then(|| (Estimate::CERTAIN.minus(risk(cause + 1)), cause + 1..total));
        let mut rises: Vec<_> = earlier
            .into_iter()
            .chain(later)
            .filter(|(it, _)| it.high >= WORTH_FINDING && it.low > 0.0)
            .collect();
        rises.sort_by(|(a, _), (b, _)| b.value.total_cmp(&a.value));
        for (_, sites) in rises {
            // With less, the rollouts are better spent on a survey.
            if self.left() >= 8 * USUAL {
                self.seek(sites, 0)?;
            }
        }
        Ok(())
    }

    /// Measures the sites that are left, if the budget reaches all of them.
    fn survey(&mut self) -> Result<(), Error> {
        let total = self.variables.len();
        let sites: Vec<_> = (0..total)
            .filter(|site| !self.measured.contains_key(site))
            .collect();
        let mut positions: Vec<_> = sites
            .iter()
            .flat_map(|&site| [site, site + 1])
            .filter(|&it| it < total)
            .collect();
        positions.dedup();
        let times = (self.left() / positions.len().max(1) as u32).min(SURVEY.end);
        if times >= SURVEY.start {
            let tallies: BTreeMap<_, _> = positions
                .iter()
                .copied()
                .zip(self.play(&positions, times)?)
                .collect();
            let sides = |site: usize| {
                Some((
                    site,
                    Sides {
                        before: *tallies.get(&site)?,
                        after: tallies.get(&(site + 1)).copied(),
                    },
                ))
            };
            self.measured.extend(
                sites
                    .into_iter()
                    .filter_map(sides)
                    .filter(|(_, sides)| sides.before.total() >= FEWEST),
            );
        }
        Ok(())
    }

    fn leverage(&self, site: usize) -> Option<Estimate> {
        self.measured.get(&site).map(|sides| sides.leverage(Z_95))
    }
}
