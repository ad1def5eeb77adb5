//! Lines up the steps of two runs, so that one extra step does not make all later steps differ.
//!
//! There are three passes. Each works on the stretches that the previous pass left unmatched.
//!
//! 1. Steps with the same kind, name and arguments are paired. This comes first so that a call
//!    inserted among other calls of the same tool is recognised as the new one.
//! 2. Steps with the same kind and name are paired.
//! 3. Where both runs made calls that the other did not, those calls are paired in order, since one
//!    took the place of the other.

use std::hash::Hash;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};
use untaken_model::Action;

use super::steps::AlignedStep;

/// Aligning two huge and dissimilar runs is slow. After this long, the rest is aligned roughly. The
/// runs are still found to differ.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(super) enum AlignedPair<'r> {
    Both(AlignedStep<'r>, AlignedStep<'r>),
    OnlyA(AlignedStep<'r>),
    OnlyB(AlignedStep<'r>),
}

impl<'r> AlignedPair<'r> {
    pub(super) fn a(self) -> Option<AlignedStep<'r>> {
        match self {
            Self::Both(a, _) | Self::OnlyA(a) => Some(a),
            Self::OnlyB(_) => None,
        }
    }

    pub(super) fn b(self) -> Option<AlignedStep<'r>> {
        match self {
            Self::Both(_, b) | Self::OnlyB(b) => Some(b),
            Self::OnlyA(_) => None,
        }
    }

    /// Returns the actions among the pair's steps.
    pub(super) fn actions(self) -> impl Iterator<Item = &'r Action> {
        let steps = self.a().into_iter().chain(self.b());
        steps.filter_map(|step| step.action())
    }
}

pub(super) fn align<'r>(a: &[AlignedStep<'r>], b: &[AlignedStep<'r>]) -> Vec<AlignedPair<'r>> {
    let deadline = Instant::now() + TIMEOUT;
    align_by_key(a, b, key_with_arguments, deadline, |rest_a, rest_b| {
        align_by_key(rest_a, rest_b, key_by_name, deadline, align_leftovers)
    })
}

fn key_with_arguments<'r>(step: &AlignedStep<'r>) -> (&'static str, &'r str, Option<&'r str>) {
    let args_digest = step
        .action()
        .and_then(|action| action.args_digest.as_deref());
    (step.kind(), step.name(), args_digest)
}

fn key_by_name<'r>(step: &AlignedStep<'r>) -> (&'static str, &'r str) {
    (step.kind(), step.name())
}

/// Pairs the steps that have equal keys, and passes each stretch between them to `align_rest`.
fn align_by_key<'r, K: Ord + Hash>(
    a: &[AlignedStep<'r>],
    b: &[AlignedStep<'r>],
    key: impl Fn(&AlignedStep<'r>) -> K,
    deadline: Instant,
    align_rest: impl Fn(&[AlignedStep<'r>], &[AlignedStep<'r>]) -> Vec<AlignedPair<'r>>,
) -> Vec<AlignedPair<'r>> {
    let keys_a: Vec<K> = a.iter().map(&key).collect();
    let keys_b: Vec<K> = b.iter().map(&key).collect();
    let operations =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &keys_a, &keys_b, Some(deadline));

    let mut pairs = Vec::new();
    for operation in operations {
        let (tag, range_a, range_b) = operation.as_tag_tuple();
        if tag == DiffTag::Equal {
            pairs.extend(pair_in_order(&a[range_a], &b[range_b]));
        } else {
            let rest_a = a.get(range_a).unwrap_or_default();
            let rest_b = b.get(range_b).unwrap_or_default();
            pairs.extend(align_rest(rest_a, rest_b));
        }
    }
    pairs
}

/// Pairs the calls at the start of both stretches, and leaves the other steps unpaired.
fn align_leftovers<'r>(a: &[AlignedStep<'r>], b: &[AlignedStep<'r>]) -> Vec<AlignedPair<'r>> {
    let replaced_calls = a
        .iter()
        .zip(b)
        .take_while(|(step_a, step_b)| step_a.is_call() && step_b.is_call())
        .count();
    let (calls_a, only_a) = a.split_at(replaced_calls);
    let (calls_b, only_b) = b.split_at(replaced_calls);

    let mut pairs: Vec<_> = pair_in_order(calls_a, calls_b).collect();
    pairs.extend(only_a.iter().copied().map(AlignedPair::OnlyA));
    pairs.extend(only_b.iter().copied().map(AlignedPair::OnlyB));
    pairs
}

fn pair_in_order<'r>(
    a: &[AlignedStep<'r>],
    b: &[AlignedStep<'r>],
) -> impl Iterator<Item = AlignedPair<'r>> {
    a.iter()
        .zip(b)
        .map(|(&step_a, &step_b)| AlignedPair::Both(step_a, step_b))
}
