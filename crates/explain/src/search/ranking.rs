//! Puts the leads in order, and keeps those that say something of their own.

use std::collections::VecDeque;

use rayon::prelude::*;
use untaken_reports::explanation::{FactorKind, FactorTiming};

use super::{ERROR_RATE, Lead, Search, needed_evidence};
use crate::columns::{Cells, Scope};
use crate::contrast::Contrast;
use crate::design::Strata;
use crate::table::Row;

const MAX_LINES: usize = 10;
/// A factor only leads to the commitment if less than this share of its difference is left among
/// the rows that made the same commitment.
pub(super) const SHARE_LEFT_AT_SAME_POINT: f64 = 1.0 / 3.0;
/// Length can be told from a factor only if rows of equal length have this share of its variance.
const MIN_SHARE_AT_SAME_LENGTH: f64 = 0.25;
/// A factor with this share of its difference left at equal length is no proxy of length. Its
/// consequences make the runs longer, and so leave fewer to compare.
const SHARE_LEFT_BY_CAUSE_OF_LENGTH: f64 = 2.0 / 3.0;
/// How many of the next strongest leads may be listed before a stronger one.
const MAX_CHALLENGERS: usize = 40;
/// With this correlation, two factors are as good as one.
const ALIKE: f64 = 0.8;
/// With less than this, a factor that adds nothing is dropped, and not named under a line.
const RELATED: f64 = 0.3;

pub(crate) struct Ranking<'a> {
    pub(crate) lines: Vec<Line<'a>>,
    /// The leads that are only as common as is usual for rows of their length.
    pub(crate) proxies_of_length: Vec<Lead<'a>>,
}

pub(crate) struct Line<'a> {
    pub(crate) lead: Lead<'a>,
    pub(crate) timing: FactorTiming,
    pub(crate) folded: Vec<Lead<'a>>,
    /// True if a folded lead has as good a claim to the title.
    pub(crate) has_rival: bool,
    tier: Tier,
}

/// A line is listed before any of a later tier, and is never folded into one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    MayBeCause,
    Commitment,
    /// It is on the way to the commitment, right or wrong, or it is what other runs did instead.
    GoesWithCommitment,
    Consequence,
}

impl<'a> Search<'a> {
    pub(super) fn rank(&self, leads: Vec<Lead<'a>>) -> Ranking<'a> {
        let needed = needed_evidence(leads.len(), ERROR_RATE);
        let lengths = Lengths::new(self);
        let (mut proxies_of_length, others): (Vec<_>, Vec<_>) = leads
            .into_par_iter()
            .partition(|lead| self.is_proxy_of_length(lead, &lengths, needed));
        proxies_of_length.sort_by(|left, right| right.evidence.total_cmp(&left.evidence));

        let mut contenders: Vec<_> = others
            .into_par_iter()
            .map(|lead| self.place(lead))
            .collect();
        contenders.sort_by(|left, right| {
            let by_evidence = right.lead.evidence.total_cmp(&left.lead.evidence);
            let by_claims = left.lead.claims.cmp(&right.lead.claims);
            left.tier.cmp(&right.tier).then(by_evidence).then(by_claims)
        });

        let mut lines: Vec<Line<'a>> = Vec::new();
        let mut given_lines = self.design.strata.clone();
        let mut waiting = VecDeque::from(contenders);
        while let Some(contender) = waiting.pop_front() {
            let adds = |lead: &Lead<'_>| {
                lines.is_empty() || self.adds_to_lines(lead, &lines, &given_lines, needed)
            };
            if adds(&contender.lead) {
                if lines.len() == MAX_LINES {
                    break;
                }
                let contender = self.furthest_upstream(contender, &mut waiting, adds);
                given_lines = split_by(&given_lines, &contender.lead.cells);
                lines.push(contender);
            } else {
                self.fold(contender, &mut lines, needed);
            }
        }
        // "In this turn or an earlier one" may follow length where "in this turn" does not.
        proxies_of_length
            .retain(|proxy| !lines.iter().any(|line| line.lead.shares_a_fact_with(proxy)));
        Ranking {
            lines,
            proxies_of_length,
        }
    }

    /// Takes the lead that is to be listed before `strongest`, which then waits again.
    fn furthest_upstream(
        &self,
        strongest: Line<'a>,
        waiting: &mut VecDeque<Line<'a>>,
        adds: impl Fn(&Lead<'_>) -> bool,
    ) -> Line<'a> {
        let mut path: Vec<usize> = Vec::new();
        loop {
            let current = path.last().map_or(&strongest, |&index| &waiting[index]);
            let next = (0..waiting.len().min(MAX_CHALLENGERS)).find(|index| {
                let challenger = &waiting[*index];
                challenger.tier == current.tier
                    && !path.contains(index)
                    && self.is_upstream_of(&challenger.lead, &current.lead)
                    && adds(&challenger.lead)
            });
            match next {
                Some(index) => path.push(index),
                None => break,
            }
        }
        let Some(upstream) = path.last().and_then(|&index| waiting.remove(index)) else {
            return strongest;
        };
        waiting.push_front(strongest);
        upstream
    }

    fn place(&self, lead: Lead<'a>) -> Line<'a> {
        let mut timing = FactorTiming::Before;
        let mut is_done_instead = false;
        for claim in &lead.claims {
            let columns = &self.columns.columns;
            let column = columns.iter().find(|column| column.claim == *claim);
            let own_timing = self.timing(claim, column.map_or(&lead.cells, |own| &own.cells));
            timing = timing.max(own_timing);
            is_done_instead |= self.is_done_instead(claim, own_timing);
        }
        let tier = match timing {
            FactorTiming::After => Tier::Consequence,
            _ if is_done_instead => Tier::GoesWithCommitment,
            FactorTiming::At => Tier::Commitment,
            _ if self.only_leads_to_commitment(&lead.cells) => Tier::GoesWithCommitment,
            FactorTiming::Before | FactorTiming::Unplaced => Tier::MayBeCause,
        };
        Line {
            lead,
            timing,
            folded: Vec::new(),
            has_rival: false,
            tier,
        }
    }

    fn only_leads_to_commitment(&self, cells: &Cells) -> bool {
        let Some(same_point) = &self.design.same_point else {
            return false;
        };
        let left = Contrast::new(self.table, same_point, cells).difference();
        left < SHARE_LEFT_AT_SAME_POINT * self.contrast(cells).difference()
    }

    fn is_proxy_of_length(&self, lead: &Lead<'_>, lengths: &Lengths, needed: f64) -> bool {
        // A version is fixed before the run begins, so it can cause a length but cannot follow one.
        let mut claims = lead.claims.iter();
        if claims.all(|claim| claim.factor.kind() == FactorKind::Version) {
            return false;
        }
        let steps = if lead.claims.iter().any(|claim| claim.scope == Scope::SoFar) {
            &lengths.steps_so_far
        } else {
            &lengths.steps
        };
        let whole = self.contrast(&lead.cells);
        [steps, &lengths.session_turns].into_iter().any(|strata| {
            let contrast = Contrast::new(self.table, strata, &lead.cells);
            strata.count > self.design.strata.count
                && contrast.variance >= MIN_SHARE_AT_SAME_LENGTH * whole.variance
                && contrast.difference() < SHARE_LEFT_BY_CAUSE_OF_LENGTH * whole.difference()
                && contrast.evidence() < needed
        })
    }

    /// True if the lead still stands out among rows that are alike in the lines so far. A pair has
    /// been tested against its own parts already, and together those would always decide it.
    fn adds_to_lines(
        &self,
        lead: &Lead<'_>,
        lines: &[Line<'_>],
        given_lines: &Strata,
        needed: f64,
    ) -> bool {
        let evidence = |strata| Contrast::new(self.table, strata, &lead.cells).evidence();
        if lead.claims.len() == 1 {
            return evidence(given_lines) >= needed;
        }
        let mut strata = self.design.strata.clone();
        for line in lines {
            let mut claims = line.lead.claims.iter();
            if !claims.all(|claim| lead.claims.contains(claim)) {
                strata = split_by(&strata, &line.lead.cells);
            }
        }
        evidence(&strata) >= needed
    }

    /// Names the contender under the line that it is most like. If the record cannot tell the two
    /// apart, the more useful one gives the title.
    fn fold(&self, mut contender: Line<'a>, lines: &mut [Line<'a>], needed: f64) {
        let likeness = |line: &Line<'_>| correlation(&line.lead.cells, &contender.lead.cells);
        let closest = lines
            .iter_mut()
            .max_by(|left, right| likeness(left).total_cmp(&likeness(right)));
        let Some(line) = closest.filter(|line| likeness(line) >= RELATED) else {
            return;
        };

        if contender.tier == line.tier
            && likeness(line) >= ALIKE
            && self.adds_nothing_to(&line.lead, &contender.lead, needed)
        {
            if self.is_better_title(&contender.lead, &line.lead) {
                std::mem::swap(&mut line.lead, &mut contender.lead);
                line.timing = contender.timing;
            } else if !self.is_better_title(&line.lead, &contender.lead) {
                line.has_rival = true;
            }
        }
        line.folded.push(contender.lead);
    }

    /// Of two leads that cannot be told apart, the earlier gives the title, unless the later says
    /// more about what to change.
    fn is_better_title(&self, lead: &Lead<'_>, other: &Lead<'_>) -> bool {
        if self.wins_by_time(lead, other) {
            return true;
        }
        is_more_useful(lead, other) && !self.wins_by_time(other, lead)
    }

    fn wins_by_time(&self, lead: &Lead<'_>, other: &Lead<'_>) -> bool {
        let ([own], [others]) = (lead.claims.as_slice(), other.claims.as_slice()) else {
            return false;
        };
        // A version precedes everything, and is vaguer than a document that came with it.
        let says_less = (other.is_input() && !lead.is_input())
            || (own.factor.is_masked() && other.is_input())
            || (lead.is_of_kind(FactorKind::Version) && other.is_of_kind(FactorKind::Document))
            || (own.precedence == others.precedence && others.is_more_useful_than(own));
        !says_less && self.precedes(lead, other)
    }

    fn adds_nothing_to(&self, lead: &Lead<'_>, other: &Lead<'_>, needed: f64) -> bool {
        let strata = split_by(&self.design.strata, &other.cells);
        Contrast::new(self.table, &strata, &lead.cells).evidence() < needed
    }
}

fn is_more_useful(lead: &Lead<'_>, other: &Lead<'_>) -> bool {
    match (lead.claims.as_slice(), other.claims.as_slice()) {
        ([own], [other]) => own.is_more_useful_than(other),
        (own, other) => own.len() < other.len(),
    }
}

/// The design's strata, divided by each measure of length.
struct Lengths {
    steps: Strata,
    steps_so_far: Strata,
    session_turns: Strata,
}

impl Lengths {
    fn new(search: &Search<'_>) -> Self {
        let strata = &search.design.strata;
        let split = |count_of: fn(&Row) -> u32| strata.split_by_count(search.table, count_of);
        Self {
            steps: split(|row| row.steps),
            steps_so_far: split(|row| row.steps_so_far),
            session_turns: split(|row| row.session_turns),
        }
    }
}

pub(super) fn split_by(strata: &Strata, cells: &Cells) -> Strata {
    strata.split(|row| u32::from(cells.known.contains(row)) + u32::from(cells.has.contains(row)))
}

/// Pearson's correlation, over the rows that can tell both.
pub(super) fn correlation(left: &Cells, right: &Cells) -> f64 {
    let rows = left.known.count_shared(&right.known) as f64;
    let left_share = left.has.count_shared(&right.known) as f64 / rows;
    let right_share = right.has.count_shared(&left.known) as f64 / rows;
    let joint_share = left.has.count_shared(&right.has) as f64 / rows;
    let variances = left_share * (1.0 - left_share) * right_share * (1.0 - right_share);
    if variances > 0.0 {
        (joint_share - left_share * right_share) / variances.sqrt()
    } else {
        0.0
    }
}
