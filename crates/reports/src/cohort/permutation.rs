//! A permutation test on weighted ranks. Whole units are dealt between the cohorts at random. A unit with runs in both
//! cohorts stays where it is, and its sessions, or else its runs, are dealt within it.

use foldhash::HashMap;
use rand::rngs::SmallRng;
use rand::seq::index::sample;
use rand::{Rng, SeedableRng};
use statrs::distribution::{ContinuousCDF, Normal};

use super::sample::Member;

/// The dealing stops, and finds no difference, at this many deals that are as lopsided as the real cohorts.
const AS_LOPSIDED: f64 = 20.0;
/// Up to this many items are all dealt. Of more, the [`LARGEST`] are, and the rest are drawn as one normal sum.
const ALL_DEALT: usize = 400;
const LARGEST: usize = 100;

/// What is dealt: a unit, a session or a run.
#[derive(Clone, Copy)]
struct Item {
    /// It changes places only with the other items of its stratum.
    stratum: usize,
    side: usize,
}

pub(super) struct Design {
    items: Vec<Item>,
    strata: usize,
    /// For each member, its item and its weight. `None` for one that is left out.
    places: Vec<Option<(usize, f64)>>,
}

impl Design {
    /// Cohorts can be dealt only if they were sampled alike, so all routine runs are sampled at the lowest rate of any.
    pub(super) fn new(members: &[Member]) -> Self {
        let heaviest = members
            .iter()
            .map(|member| member.weight)
            .fold(1.0, f64::max);
        let is_kept = |member: &Member| {
            member.weight == heaviest
                || member
                    .draw
                    .is_none_or(|draw| f64::from(draw) < 1.0 / heaviest)
        };
        let mut design = Self {
            items: Vec::new(),
            strata: 0,
            places: vec![None; members.len()],
        };
        design.add_stratum(
            members,
            (0..members.len())
                .filter(|&at| is_kept(&members[at]))
                .collect(),
            0,
        );
        for (place, member) in design.places.iter_mut().zip(members) {
            if let Some((_, weight)) = place
                && member.draw.is_some()
            {
                *weight = heaviest;
            }
        }
        design
    }

    /// `level` is the place in [`Member::groups`] by which these members are grouped.
    fn add_stratum(&mut self, members: &[Member], chosen: Vec<usize>, level: usize) {
        let stratum = self.strata;
        self.strata += 1;
        let mut groups: Vec<Vec<usize>> = Vec::new();
        let mut numbers = HashMap::default();
        for at in chosen {
            let key = members[at].groups.get(level).copied().flatten();
            let number = key.map_or(groups.len(), |key| {
                *numbers.entry(key).or_insert(groups.len())
            });
            if number == groups.len() {
                groups.push(Vec::new());
            }
            groups[number].push(at);
        }
        for group in groups {
            let side = members[group[0]].side;
            if group.iter().any(|&at| members[at].side != side) {
                self.add_stratum(members, group, level + 1);
                continue;
            }
            for at in group {
                self.places[at] = Some((self.items.len(), 1.0));
            }
            self.items.push(Item { stratum, side });
        }
    }

    /// `None` where so few items differ from the rest that even the most lopsided deal of them would be no surprise.
    pub(super) fn test(&self, column: &[Option<f32>]) -> Option<Test> {
        let placed = column
            .iter()
            .zip(&self.places)
            .filter_map(|(value, place)| value.zip(*place));
        let mut values: Vec<_> = placed.collect();
        values.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
        let commonest = values
            .chunk_by(|left, right| left.0 == right.0)
            .max_by_key(|ties| ties.len())?[0]
            .0;

        let mut totals = vec![Total::default(); self.items.len()];
        let mut below = 0.0;
        for ties in values.chunk_by(|left, right| left.0 == right.0) {
            let tied: f64 = ties.iter().map(|(_, (_, weight))| weight).sum();
            for &(value, (item, weight)) in ties {
                totals[item].weight += weight;
                totals[item].ranks += weight * (below + tied / 2.0);
                totals[item].is_unusual |= value != commonest;
            }
            below += tied;
        }

        let mut by_stratum = vec![Vec::new(); self.strata];
        for (item, total) in self
            .items
            .iter()
            .zip(totals)
            .filter(|(_, total)| total.weight > 0.0)
        {
            by_stratum[item.stratum].push((item.side, total));
        }
        let strata: Vec<_> = by_stratum
            .iter()
            .filter_map(|items| Stratum::new(items))
            .collect();
        let least_chance: f64 = strata.iter().map(|stratum| stratum.least_chance).product();
        (least_chance <= 0.01).then(|| Test::new(strata))
    }
}

#[derive(Clone, Copy, Default)]
struct Total {
    weight: f64,
    ranks: f64,
    is_unusual: bool,
}

struct Stratum {
    /// For each item, how far its ranks are over the stratum's mean. They sum to zero.
    scores: Vec<f64>,
    /// How many items cohort B has, and the sum of their scores.
    in_b: usize,
    observed: f64,
    /// Roughly that of all the unusual items being dealt to the smaller cohort.
    least_chance: f64,
}

impl Stratum {
    fn new(items: &[(usize, Total)]) -> Option<Self> {
        let in_b = items.iter().filter(|(side, _)| *side == 1).count();
        let smaller = in_b.min(items.len() - in_b);
        if smaller == 0 {
            return None;
        }
        let sum = |part: fn(&Total) -> f64| items.iter().map(|(_, total)| part(total)).sum::<f64>();
        let mean = sum(|total| total.ranks) / sum(|total| total.weight);
        let scores: Vec<_> = items
            .iter()
            .map(|(_, total)| total.ranks - mean * total.weight)
            .collect();
        let observed = items
            .iter()
            .zip(&scores)
            .filter(|((side, _), _)| *side == 1)
            .map(|(_, score)| score)
            .sum();
        let unusual = items.iter().filter(|(_, total)| total.is_unusual).count();
        let least_chance = (smaller as f64 / items.len() as f64).powi(unusual.min(1 << 20) as i32);
        Some(Self {
            scores,
            in_b,
            observed,
            least_chance,
        })
    }
}

pub(super) struct Test {
    observed: f64,
    dealer: Dealer,
}

enum Dealer {
    Exact(Vec<Stratum>),
    /// The largest scores, each with its chance of going to B, and the deviation of the sum of the rest.
    Approximate(Vec<(f64, f64)>, f64),
}

impl Test {
    fn new(strata: Vec<Stratum>) -> Self {
        let observed = strata.iter().map(|stratum| stratum.observed).sum();
        if strata
            .iter()
            .map(|stratum| stratum.scores.len())
            .sum::<usize>()
            <= ALL_DEALT
        {
            return Self {
                observed,
                dealer: Dealer::Exact(strata),
            };
        }
        let mut scores = Vec::new();
        for stratum in &strata {
            let size = stratum.scores.len() as f64;
            // Dealing each item by itself varies less than dealing a fixed number of them, by this much.
            let scale = (size / (size - 1.0)).sqrt();
            scores.extend(
                stratum
                    .scores
                    .iter()
                    .map(|score| (score * scale, stratum.in_b as f64 / size)),
            );
        }
        scores.select_nth_unstable_by(LARGEST, |left, right| {
            right.0.abs().total_cmp(&left.0.abs())
        });
        let variance: f64 = scores
            .drain(LARGEST..)
            .map(|(score, chance)| chance * (1.0 - chance) * score * score)
            .sum();
        scores.shrink_to_fit();
        Self {
            observed,
            dealer: Dealer::Approximate(scores, variance.sqrt()),
        }
    }

    fn deal(&self, random: &mut SmallRng) -> f64 {
        let mut sum = 0.0;
        match &self.dealer {
            Dealer::Exact(strata) => {
                for Stratum { scores, in_b, .. } in strata {
                    sum += sample(random, scores.len(), *in_b)
                        .iter()
                        .map(|item| scores[item])
                        .sum::<f64>();
                }
            }
            Dealer::Approximate(largest, deviation) => {
                for &(score, chance) in largest {
                    sum += score * (f64::from(random.random_bool(chance)) - chance);
                }
                sum += deviation * Normal::standard().inverse_cdf(random.random_range(1e-12..1.0));
            }
        }
        sum
    }

    /// Whether cohorts that behave alike would be this far apart with a chance of `level` or less.
    pub(super) fn rejects(&self, level: f64) -> bool {
        let mut random = SmallRng::seed_from_u64(0);
        // The real cohorts count as one of the deals, which makes the level exact.
        let deals = (1..(AS_LOPSIDED / level).ceil() as usize).map(|_| self.deal(&mut random));
        let lopsided = deals.filter(|sum| sum.abs() >= self.observed.abs() * (1.0 - 1e-9) - 1e-6);
        lopsided.take(AS_LOPSIDED as usize).count() < AS_LOPSIDED as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rejects(sides: [Vec<f64>; 2], level: f64) -> bool {
        let member = |side| Member {
            side,
            groups: [None; 2],
            weight: 1.0,
            draw: None,
        };
        let members: Vec<_> = (0..2)
            .flat_map(|side| sides[side].iter().map(move |_| member(side)))
            .collect();
        let column: Vec<_> = sides
            .concat()
            .into_iter()
            .map(|value| Some(value as f32))
            .collect();
        Design::new(&members)
            .test(&column)
            .is_some_and(|test| test.rejects(level))
    }

    #[test]
    fn it_agrees_with_counting_every_split() {
        // Two of the 252 ways to split ten runs in half are this lopsided: a chance of 0.0079.
        let apart = || {
            [
                vec![1.0, 2.0, 3.0, 4.0, 5.0],
                vec![6.0, 7.0, 8.0, 9.0, 10.0],
            ]
        };
        assert!(rejects(apart(), 0.016) && !rejects(apart(), 0.004));
    }

    #[test]
    fn sparse_skewed_and_unequal_cohorts_that_behave_alike_are_rejected_at_the_level() {
        let mut random = SmallRng::seed_from_u64(1);
        for (sizes, share) in [([10, 300], 0.05), ([25, 25], 0.4), ([500, 900], 0.9)] {
            let mut draw = |runs, scale: f64| -> Vec<f64> {
                let value = |_| {
                    f64::from(random.random_bool(share))
                        * (scale / random.random_range(0.01..1.0)).floor()
                };
                (0..runs).map(value).collect()
            };
            let wrong = (0..400)
                .filter(|_| rejects(sizes.map(|runs| draw(runs, 1.0)), 0.05))
                .count();
            assert!((6..=32).contains(&wrong), "{sizes:?}: {wrong} of 400");
        }
    }
}
