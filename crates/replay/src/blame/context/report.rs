//! The result of a search of a context, as `--json` prints it. It quotes the run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use untaken_conversation::TextPlace;
use untaken_model::PartKind;
use untaken_stats::{Estimate, Pairs, Tally};

use super::oracle::{Action, Reply};
use super::search::{SearchResult, Test, Verdict};
use super::subject::Subject;
use crate::recording::Recording;

#[derive(Serialize)]
pub struct ContextReport {
    /// The model call whose prompt was searched. It is null if the observations were.
    pub site: Option<String>,
    /// The later calls that only carried out what this call had said, the latest first.
    pub followed_from: Vec<String>,
    pub conclusion: ContextConclusion,
    /// Set if a call counts as bad just if it leads straight to the bad call, which is of this tool.
    pub tool: Option<String>,
    /// How many parts there were before any was split further.
    pub parts: usize,
    /// The first calls with the whole context.
    pub baseline: Tally,
    /// The strongest comes first. Each entry is one part, or several of which any one suffices. The
    /// bad choice depends on every entry.
    pub causes: Vec<Vec<PartMeasurement>>,
    /// What the call could not have been made without.
    pub needed: Vec<PartMeasurement>,
    /// The parts whose test ran out of calls, or was mostly undecided. Of the first kind, it has
    /// only those that the calls so far favour.
    pub unconfirmed: Vec<PartMeasurement>,
    /// What removing all the other parts does, if the choice is the model's habit.
    pub habit: Option<Contrast>,
    /// What another model does with the whole context.
    pub other_model: Option<Contrast>,
    /// True if the search went on until no further part seemed to matter.
    pub is_exhaustive: bool,
    /// False if the recorded reply called no tool, so that the code may have acted whatever it said.
    #[serde(skip)]
    pub is_models_choice: bool,
    /// The index of `site` in the recording.
    #[serde(skip)]
    pub index: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ContextConclusion {
    /// At least one part tipped the choice.
    Parts,
    /// The model makes the choice with nothing but what the call needs.
    Habit,
    /// The unchanged request seldom gives the bad choice.
    Rare,
    Unsettled,
    /// The SDK is too old to edit a request.
    CannotEdit,
}

/// Fresh calls with something and without it.
#[derive(Clone, Serialize)]
pub struct Contrast {
    pub with: Tally,
    pub without: Tally,
    /// How much more likely the bad choice is with it.
    pub effect: Estimate,
}

#[derive(Clone, Serialize)]
pub struct PartMeasurement {
    /// What the part is, such as "the document faq.md".
    pub part: String,
    pub kind: PartKind,
    /// The name of the document, the observation or the tool.
    pub name: Option<String>,
    pub text: String,
    /// The arguments of the bad call whose values it holds.
    pub supplies: Vec<String>,
    #[serde(flatten)]
    pub contrast: Contrast,
    /// What was done without it, when that was not bad. The commonest comes first.
    pub instead: Vec<ActionCount>,
    /// The name, unless it was guessed from an observed value, which may be about a person.
    #[serde(skip)]
    pub stored_name: Option<String>,
    /// The index of the model call or the observation in the recording.
    #[serde(skip)]
    pub site_index: usize,
    /// Where the part is in the recorded prompt.
    #[serde(skip)]
    pub place: Option<TextPlace>,
}

#[derive(Clone, Serialize)]
pub struct ActionCount {
    #[serde(flatten)]
    pub action: Action,
    pub count: u32,
}

/// One entry of `context` in the JSON.
#[derive(Serialize)]
pub struct BlamedPart {
    pub part: String,
    pub text: String,
    pub effect: f64,
    /// The bounds of the effect's 95% interval.
    pub low: f64,
    pub high: f64,
    pub confirmed: bool,
}

impl From<Pairs> for Contrast {
    fn from(pairs: Pairs) -> Self {
        Self {
            with: pairs.first,
            without: pairs.second,
            effect: pairs.difference(),
        }
    }
}

impl Contrast {
    /// Whether the decided calls favour an effect, at a one-sided 95%. That is enough to name a
    /// suspect and no more, since it does not allow for when the test stopped.
    pub fn suggests_effect(&self) -> bool {
        const Z_ONE_SIDED_95: f64 = 1.645;

        let risk = |tally| {
            Tally {
                undecided: 0,
                ..tally
            }
            .risk(Z_ONE_SIDED_95)
        };
        risk(self.with).minus(risk(self.without)).low > 0.0
    }
}

impl ContextReport {
    pub(super) fn new(
        result: &SearchResult<Reply>,
        subject: &Subject,
        recording: &Recording,
    ) -> Self {
        let measure = |test| measure_parts(test, subject, recording);
        let mut causes: Vec<Vec<PartMeasurement>> = result.causes.iter().map(measure).collect();
        for group in &mut causes {
            group.sort_by(stronger_first);
        }
        causes.sort_by(|left, right| stronger_first(&left[0], &right[0]));

        let mut unconfirmed: Vec<_> = result.unconfirmed.iter().flat_map(measure).collect();
        let left_open = unconfirmed.len();
        unconfirmed.retain(|part| part.is_untestable() || part.contrast.suggests_effect());
        // A part that is not worth naming has not been ruled out either.
        let is_exhaustive = result.is_exhaustive && unconfirmed.len() == left_open;

        let index = subject.target().map(|target| target.site);
        Self {
            site: index.map(|site| recording.sites[site].key.clone()),
            followed_from: Vec::new(),
            conclusion: match result.verdict {
                Verdict::Parts => ContextConclusion::Parts,
                Verdict::Habit => ContextConclusion::Habit,
                Verdict::Rare => ContextConclusion::Rare,
                Verdict::Unsettled => ContextConclusion::Unsettled,
            },
            tool: None,
            parts: 0,
            baseline: result.baseline,
            causes,
            needed: result.needed.iter().flat_map(measure).collect(),
            unconfirmed,
            habit: result.habit.map(Contrast::from),
            other_model: None,
            is_exhaustive,
            is_models_choice: index.is_some_and(|site| {
                let reply = recording.sites[site].recorded_result();
                !recording.has_code || reply.tool_calls().next().is_some()
            }),
            index,
        }
    }

    /// The confirmed causes, the strongest first, and then the suspects that were left open.
    pub(crate) fn blamed_parts(&self) -> Vec<BlamedPart> {
        let mut confirmed: Vec<&PartMeasurement> = self.causes.iter().flatten().collect();
        confirmed.sort_by(|left, right| stronger_first(left, right));
        let mut suspects: Vec<&PartMeasurement> = self.unconfirmed.iter().collect();
        suspects.retain(|part| !part.is_untestable());
        suspects.sort_by(|left, right| stronger_first(left, right));

        let confirmed = confirmed.into_iter().map(|part| part.as_blamed(true));
        let suspects = suspects.into_iter().map(|part| part.as_blamed(false));
        confirmed.chain(suspects).collect()
    }
}

impl PartMeasurement {
    /// True if most calls without the part could not be judged, for example because they failed.
    pub fn is_untestable(&self) -> bool {
        2 * self.contrast.without.undecided > self.contrast.without.total()
    }

    fn as_blamed(&self, confirmed: bool) -> BlamedPart {
        let effect = self.contrast.effect;
        BlamedPart {
            part: self.part.clone(),
            text: self.text.clone(),
            effect: effect.value,
            low: effect.low,
            high: effect.high,
            confirmed,
        }
    }
}

fn stronger_first(left: &PartMeasurement, right: &PartMeasurement) -> std::cmp::Ordering {
    let effect = |part: &PartMeasurement| part.contrast.effect.measured_value().unwrap_or(0.0);
    effect(right).total_cmp(&effect(left))
}

fn measure_parts(
    test: &Test<Reply>,
    subject: &Subject,
    recording: &Recording,
) -> Vec<PartMeasurement> {
    let mut measurements = Vec::new();
    for (&index, &pairs) in test.parts.iter().zip(&test.pairs) {
        let part = subject.part(index);
        let site_index = subject.site_of(index);
        let mut place = None;
        if let Subject::Prompt { parts, .. } = subject
            && let Some(exchange) = recording.exchange(site_index)
        {
            place = parts.place_in(index, &exchange.prompt);
        }
        let label = match (&part.field, &part.name) {
            _ if part.is_request => "the user's request".into(),
            (Some(field), Some(tool)) => format!("the field {field} of the result of {tool}"),
            (_, name) => part.kind.describe(name.as_deref()),
        };
        measurements.push(PartMeasurement {
            part: label,
            kind: part.kind,
            name: part.name.clone(),
            text: part.text.clone(),
            supplies: part.supplies.clone(),
            contrast: pairs.into(),
            instead: count_actions(&test.replies_without),
            stored_name: part
                .name
                .clone()
                .filter(|name| part.kind != PartKind::Document || is_retrieved(name, recording)),
            site_index,
            place,
        });
    }
    measurements
}

fn is_retrieved(name: &str, recording: &Recording) -> bool {
    let runs = recording.turns.iter().filter_map(|turn| turn.rows.as_ref());
    let mut candidates = runs.flat_map(|run| &run.candidates);
    candidates.any(|candidate| candidate.name == name)
}

fn count_actions(replies: &[Reply]) -> Vec<ActionCount> {
    let mut counts: BTreeMap<Action, u32> = BTreeMap::new();
    for reply in replies.iter().filter(|reply| reply.is_bad == Some(false)) {
        if let Some(action) = &reply.action {
            *counts.entry(action.clone()).or_default() += 1;
        }
    }
    let as_count = |(action, count)| ActionCount { action, count };
    let mut actions: Vec<ActionCount> = counts.into_iter().map(as_count).collect();
    actions.sort_by_key(|action| Reverse(action.count));
    actions
}
