//! Fisher's exact test, for two small sets of trials.

use statrs::distribution::{DiscreteCDF, Hypergeometric};

use crate::tally::Tally;

/// The chance that `higher` would lead `lower` in bad trials by this much or more, if both had the
/// same rate. Each undecided trial counts against the lead.
pub fn chance_of_lead(higher: Tally, lower: Tally) -> f64 {
    let trials = higher.total() + lower.total();
    let bad_trials = higher.bad + lower.bad + lower.undecided;
    let distribution = Hypergeometric::new(trials.into(), bad_trials.into(), higher.total().into());
    match distribution {
        Ok(distribution) if higher.bad > 0 => distribution.sf(u64::from(higher.bad) - 1),
        _ => 1.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_against_none_has_one_chance_in_252() {
        let five = |outcome| Tally::from_iter([outcome; 5]);
        let chance = chance_of_lead(five(Some(true)), five(Some(false)));
        assert!((chance * 252.0 - 1.0).abs() < 1e-6);
        assert_eq!(chance_of_lead(five(Some(true)), five(None)), 1.0);
        assert_eq!(chance_of_lead(five(Some(false)), five(Some(true))), 1.0);
    }
}
