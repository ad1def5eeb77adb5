//! How two runs behaved differently. It reads summaries and digests only, and never a rationale or a reply.

mod changes;
mod writes;

use std::ops::Range;
use std::time::{Duration, Instant};

use serde::Serialize;
use similar::{Algorithm, DiffTag};
use untaken_model::{
    Action, Approval, Completeness, Decision, Index, Observation, Picker, Run, RunId, SpanId, Text,
};

pub use self::changes::{Change, Kind};
pub use self::writes::{Write, Writes};

/// After this long the alignment of two huge and unlike runs is finished roughly. They are told apart all the same.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Diff {
    /// Null if no difference was seen, but the records are too poor to rule one out.
    pub same: Option<bool>,
    pub first_divergence: Option<Divergence>,
    pub steps: Vec<Pair>,
    /// What could not be compared.
    pub unknown: Vec<String>,
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Divergence {
    /// Its place in `steps`.
    pub index: usize,
    pub name: Text,
    #[serde(flatten)]
    pub change: Change,
}

/// A step of either run, beside its like in the other.
#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Pair {
    pub a: Option<Place>,
    pub b: Option<Place>,
    pub changes: Vec<Change>,
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Place {
    /// `action`, `decision`, `observation` or `outcome`.
    pub kind: &'static str,
    pub name: Text,
    pub run_id: RunId,
    pub span_id: Option<SpanId>,
    /// An action's place in its run.
    pub position: Option<i64>,
}

#[derive(Clone, Copy)]
enum What<'r> {
    Observation(&'r Observation),
    Decision(&'r Decision),
    Action(&'r Action),
    /// A call that was held for approval, and never made.
    Request(&'r Approval),
    Outcome,
}

#[derive(Clone, Copy)]
struct Step<'r> {
    what: What<'r>,
    run: &'r Run,
    index: &'r Index<'r>,
}

impl<'r> Step<'r> {
    fn identity(&self) -> (&'static str, &'r str) {
        match self.what {
            What::Observation(it) => ("observation", &it.source),
            What::Decision(it) => ("decision", &it.name),
            What::Action(it) => ("action", &it.name),
            What::Request(it) => (
                "action",
                it.action.as_deref().unwrap_or("a request for approval"),
            ),
            What::Outcome => ("outcome", "the end"),
        }
    }

    fn action(&self) -> Option<&'r Action> {
        if let What::Action(action) = self.what {
            Some(action)
        } else {
            None
        }
    }

    fn place(&self) -> Place {
        let span_id = match self.what {
            What::Observation(it) => Some(it.span_id),
            What::Decision(it) => Some(it.decision_id),
            What::Action(it) => Some(it.span_id),
            What::Request(it) => Some(it.span_id),
            What::Outcome => None,
        };
        let ((kind, name), position) = (self.identity(), self.action().map(|it| it.position));
        Place {
            kind,
            name: name.into(),
            run_id: self.run.run_id,
            span_id,
            position,
        }
    }
}

/// A model's choice is told with the action that it led to: the turns in which it only talks are prose.
fn steps<'r>(run: &'r Run, index: &'r Index<'r>) -> impl Iterator<Item = Step<'r>> {
    let observations = run
        .observations
        .iter()
        .map(|it| (it.after_position, What::Observation(it)));
    let decisions = run
        .decisions
        .iter()
        .filter(|it| it.picker != Some(Picker::Model));
    let decisions = decisions.map(|it| (it.after_position, What::Decision(it)));
    let actions = run
        .actions
        .iter()
        .map(|it| (it.position - 1, What::Action(it)));
    let requests = run
        .approvals
        .iter()
        .filter(|it| it.action_span_id.is_none());
    let requests = requests.map(|it| (it.after_position, What::Request(it)));
    let mut all: Vec<_> = observations
        .chain(decisions)
        .chain(requests)
        .chain(actions)
        .collect();
    all.sort_by_key(|(actions_before, _)| *actions_before);
    all.into_iter()
        .map(|(_, what)| what)
        .chain([What::Outcome])
        .map(move |what| Step { what, run, index })
}

type Aligned<'r> = Vec<(Option<Step<'r>>, Option<Step<'r>>)>;

/// Pairs the steps that have equal keys, and hands each stretch between them to `rest`.
fn align<'r, K: Ord + std::hash::Hash>(
    [a, b]: [&[Step<'r>]; 2],
    key: impl Fn(&Step<'r>) -> K,
    deadline: Instant,
    rest: impl Fn([&[Step<'r>]; 2]) -> Aligned<'r>,
) -> Aligned<'r> {
    let [old, new] = [a, b].map(|steps| steps.iter().map(&key).collect::<Vec<_>>());
    let stretch = |(tag, old, new): (DiffTag, Range<usize>, Range<usize>)| match tag {
        DiffTag::Equal => a[old]
            .iter()
            .zip(&b[new])
            .map(|(a, b)| (Some(*a), Some(*b)))
            .collect(),
        _ => rest([
            a.get(old).unwrap_or_default(),
            b.get(new).unwrap_or_default(),
        ]),
    };
    let operations =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    operations
        .iter()
        .map(|it| it.as_tag_tuple())
        .flat_map(stretch)
        .collect()
}

/// Where both runs did something that the other did not, one step took the place of another.
fn unmatched<'r>([a, b]: [&[Step<'r>]; 2]) -> Aligned<'r> {
    let swapped = a
        .iter()
        .zip(b)
        .take_while(|(a, b)| [a, b].iter().all(|it| it.identity().0 == "action"))
        .count();
    let both = a
        .iter()
        .zip(b)
        .take(swapped)
        .map(|(a, b)| (Some(*a), Some(*b)));
    let (only_a, only_b) = (a[swapped..].iter(), b[swapped..].iter());
    both.chain(only_a.map(|it| (Some(*it), None)))
        .chain(only_b.map(|it| (None, Some(*it))))
        .collect()
}

fn doubts(sides: [&[Run]; 2]) -> Vec<String> {
    let doubt = |run: &Run| match Completeness::of(run) {
        Completeness::Holed(why) => Some(format!("run {} is incomplete: {why}", run.run_id)),
        _ => None,
    };
    sides.into_iter().flatten().filter_map(doubt).collect()
}

impl Diff {
    /// Each side is a run, or the turns of a conversation.
    pub fn new(sides: [&[Run]; 2]) -> Self {
        let indexes = sides.map(|runs| runs.iter().map(Index::new).collect::<Vec<_>>());
        let [a, b] = [0, 1].map(|side| {
            sides[side]
                .iter()
                .zip(&indexes[side])
                .flat_map(|(run, index)| steps(run, index))
                .collect::<Vec<_>>()
        });
        let deadline = Instant::now() + PATIENCE;
        // Equal calls are matched first, so that a call inserted among others of its name is seen as that.
        let exactly = |step: &Step<'_>| {
            let (kind, name) = step.identity();
            (
                kind,
                Text::from(name),
                step.action().and_then(|it| it.args_digest.clone()),
            )
        };
        let aligned = align([&a, &b], exactly, deadline, |rest| {
            align(rest, Step::identity, deadline, unmatched)
        });

        let is_blind = |step: &Option<Step<'_>>| {
            step.and_then(|it| it.action())
                .is_some_and(writes::lacks_arguments)
        };
        let blind = aligned
            .iter()
            .filter(|(a, b)| is_blind(a) || is_blind(b))
            .count();
        let mut unknown = doubts(sides);
        unknown.extend(
            (blind > 0)
                .then(|| format!("the arguments of {blind} of the actions were not recorded")),
        );
        let pair = |(a, b): (Option<Step<'_>>, Option<Step<'_>>)| Pair {
            a: a.map(|it| it.place()),
            b: b.map(|it| it.place()),
            changes: changes::between(a, b),
        };
        let steps: Vec<_> = aligned.into_iter().map(pair).collect();
        let first_divergence = steps.iter().enumerate().find_map(|(index, pair)| {
            let name = pair.a.as_ref().or(pair.b.as_ref())?.name.clone();
            Some(Divergence {
                index,
                name,
                change: pair.changes.first()?.clone(),
            })
        });
        let same = (first_divergence.is_some() || unknown.is_empty())
            .then_some(first_divergence.is_none());
        Self {
            same,
            first_divergence,
            steps,
            unknown,
        }
    }
}
