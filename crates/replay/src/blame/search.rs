//! A posterior over where V jumps, and where the next rollout tells most about that.

use std::ops::Range;

/// The levels that V is taken to have on either side of its jump.
const LEVELS: [f64; 12] = [
    0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.995,
];

pub(super) struct Posterior {
    sites: Range<usize>,
    ends_at_record: bool,
    /// V before and after the jump.
    shapes: Vec<(f64, f64)>,
    /// For each site, the probability of each shape there.
    weights: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct Suspect {
    pub(super) site: usize,
    pub(super) certainty: f64,
    pub(super) before: f64,
    pub(super) after: f64,
}

fn entropy(chance: f64) -> f64 {
    let chance = chance.clamp(1e-9, 1.0 - 1e-9);
    -chance * chance.ln() - (1.0 - chance) * (1.0 - chance).ln()
}

impl Posterior {
    /// Where the sites run up to the end of the record, V is likely to be near 1 after the jump.
    pub(super) fn new(sites: Range<usize>, ends_at_record: bool) -> Self {
        let shapes: Vec<_> = LEVELS
            .iter()
            .enumerate()
            .flat_map(|(at, &after)| LEVELS[..at].iter().map(move |&before| (before, after)))
            .collect();
        let prior = |&(_, after): &(f64, f64)| match after {
            0.99.. if ends_at_record => 12.0,
            0.9.. if ends_at_record => 3.0,
            _ => 1.0,
        };
        let weights = sites
            .clone()
            .flat_map(|_| shapes.iter().map(prior))
            .collect();
        let mut posterior = Self {
            sites,
            ends_at_record,
            shapes,
            weights,
        };
        posterior.normalise();
        posterior
    }

    fn normalise(&mut self) {
        let total: f64 = self.weights.iter().sum();
        self.weights.iter_mut().for_each(|weight| *weight /= total);
    }

    pub(super) fn learn(&mut self, position: usize, is_bad: Option<bool>) {
        let Some(is_bad) =
            is_bad.filter(|_| (self.sites.start..=self.sites.end).contains(&position))
        else {
            return;
        };
        for (site, weights) in self
            .sites
            .clone()
            .zip(self.weights.chunks_mut(self.shapes.len()))
        {
            for (weight, &(before, after)) in weights.iter_mut().zip(&self.shapes) {
                let risk = if position > site { after } else { before };
                *weight *= if is_bad { risk } else { 1.0 - risk };
            }
        }
        self.normalise();
    }

    fn suspects(&self) -> impl Iterator<Item = Suspect> {
        self.sites
            .clone()
            .zip(self.weights.chunks(self.shapes.len()))
            .map(|(site, weights)| {
                let certainty = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
                let mean = |side: fn(&(f64, f64)) -> f64| {
                    weights
                        .iter()
                        .zip(&self.shapes)
                        .map(|(w, it)| w * side(it))
                        .sum::<f64>()
                        / certainty
                };
                Suspect {
                    site,
                    certainty,
                    before: mean(|it| it.0),
                    after: mean(|it| it.1),
                }
            })
    }

    pub(super) fn best(&self) -> Suspect {
        let none = Suspect {
            site: self.sites.start,
            certainty: 0.0,
            before: 0.0,
            after: 1.0,
        };
        self.suspects().fold(none, |best, it| {
            if it.certainty > best.certainty {
                it
            } else {
                best
            }
        })
    }

    /// The positions at which an outcome has the most mutual information with the site of the jump.
    pub(super) fn most_telling(&self, count: usize) -> Vec<usize> {
        let suspects: Vec<_> = self.suspects().collect();
        // The expected risk, and the expected entropy given the site, at the first position.
        let mut risk: f64 = suspects.iter().map(|it| it.certainty * it.before).sum();
        let mut noise: f64 = suspects
            .iter()
            .map(|it| it.certainty * entropy(it.before))
            .sum();
        let mut gains = vec![(self.sites.start, entropy(risk) - noise)];
        for it in suspects
            .iter()
            .take(suspects.len() - usize::from(self.ends_at_record))
        {
            risk += it.certainty * (it.after - it.before);
            noise += it.certainty * (entropy(it.after) - entropy(it.before));
            gains.push((it.site + 1, entropy(risk) - noise));
        }
        gains.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        gains
            .into_iter()
            .take(count)
            .map(|(position, _)| position)
            .collect()
    }
}
