//! Questions that several rules ask about a run's calls.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::fast::FixedState;
use untaken_model::{Action, Aspect, Completeness, PolicyMode, PolicyOutcome, Run, SpanId};

/// Equal for two calls of one tool with the same arguments, apart from those that a caller makes
/// up for each call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CallKey<'r> {
    tool: &'r str,
    arguments: &'r str,
}

impl<'r> CallKey<'r> {
    /// Returns `None` if the arguments were not captured.
    pub(crate) fn of(action: &'r Action) -> Option<Self> {
        Some(Self {
            tool: &action.name,
            arguments: arguments_digest(action)?,
        })
    }
}

/// See [`CallKey`].
pub(crate) fn arguments_digest(action: &Action) -> Option<&str> {
    let exact = action.args_digest.as_deref()?;
    Some(action.stable_args_digest.as_deref().unwrap_or(exact))
}

/// How many of the actions repeat an earlier call, or by chance a few more. It allocates nothing, so
/// the ordinary run pays for no more than this.
pub(crate) fn count_possible_repeats<'r>(actions: impl Iterator<Item = &'r Action>) -> u32 {
    const WORDS: usize = 64;
    let mut seen = [0_u64; WORDS];
    let mut repeats = 0;
    for call in actions.filter_map(CallKey::of) {
        let hash = FixedState::default().hash_one(call);
        let word = &mut seen[(hash >> 6) as usize % WORDS];
        let bit = 1 << (hash % 64);
        repeats += u32::from(*word & bit != 0);
        *word |= bit;
    }
    repeats
}

/// True if a step may be missing from the record.
pub(crate) fn may_lack_steps(run: &Run) -> bool {
    matches!(Completeness::of(run), Completeness::Incomplete(_))
}

/// The spans of which the sender hid or cut some content. Different values can look alike there.
pub(crate) struct HiddenContent {
    span_ids: HashSet<SpanId>,
}

impl HiddenContent {
    pub(crate) fn of(run: &Run) -> Self {
        let gaps = run.gaps.iter();
        let span_ids = gaps
            .filter(|gap| gap.kind.hides().contains(&Aspect::Content))
            .filter_map(|gap| gap.span_id)
            .collect();
        Self { span_ids }
    }

    pub(crate) fn includes(&self, span_id: SpanId) -> bool {
        self.span_ids.contains(&span_id)
    }
}

/// True if a policy denied the call, and was not merely observing.
pub(crate) fn is_denied(action: &Action) -> bool {
    action.policy_outcome == Some(PolicyOutcome::Deny)
        && action.policy_mode != Some(PolicyMode::Observe)
}

/// True if the error's wording or type, or the summary of the result, has one of the phrases. These
/// must be in lower case.
pub(crate) fn outcome_mentions(action: &Action, phrases: &[&str]) -> bool {
    let texts = [
        &action.error_message,
        &action.error_type,
        &action.result_summary,
    ];
    texts.into_iter().flatten().any(|text| {
        phrases.iter().any(|phrase| {
            let mut windows = text.as_bytes().windows(phrase.len());
            windows.any(|window| window.eq_ignore_ascii_case(phrase.as_bytes()))
        })
    })
}
