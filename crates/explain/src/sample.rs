//! The second pass: keeps a few numbers and the facts of each run that the plan wants.

use std::hash::Hash;

use foldhash::HashMap;
use untaken_model::{Run, RunId, Sampled, Status, Text, Time};
use untaken_reports::explanation::FactorTiming;

use crate::census::Plan;
use crate::factor::{Fact, Factor};
use crate::facts::{self, Moment};
use crate::question::{Standing, mix};

/// Sessions may be long, so the plan alone does not bound the sample. Past either limit, half of the
/// units are dropped.
const MAX_RECORDS: usize = 200_000;
const MAX_OCCURRENCES: usize = 8_000_000;
const MAX_FACTS: usize = 200_000;
/// A field of a result that has more values than this is no category.
const MAX_FIELD_VALUES: u32 = 12;
/// The same for the texts of one document or observation, and for the masked values of a field.
const MAX_EDITIONS: u32 = 50;

pub struct Sample<'p> {
    pub(crate) plan: &'p Plan<'p>,
    pub(crate) records: Vec<Record>,
    pub(crate) facts: Numbering<Fact>,
    /// The names of workflows and tools.
    pub(crate) names: Numbering<Text>,
    /// How often half of the units have been dropped.
    pub(crate) halvings: u32,
    /// True if some factor was left out because there were too many.
    pub(crate) is_overflowing: bool,
    values_by_family: HashMap<Family, u32>,
    occurrence_count: usize,
}

/// What is kept of one run.
pub(crate) struct Record {
    pub(crate) run_id: RunId,
    pub(crate) unit: u64,
    pub(crate) session: u64,
    pub(crate) started_at: Time,
    pub(crate) standing: Standing,
    pub(crate) workflow: u32,
    pub(crate) weight: f64,
    /// False if sampling leaves a run like this to chance.
    pub(crate) is_always_kept: bool,
    pub(crate) is_interrupted: bool,
    pub(crate) has_failed: bool,
    pub(crate) has_model_calls: bool,
    pub(crate) names_its_model: bool,
    pub(crate) steps: u32,
    /// The tool of its [commitment](facts::commitment).
    pub(crate) commitment: Option<u32>,
    /// True if that is a point of commitment, and not merely the last write.
    pub(crate) has_point_of_commitment: bool,
    /// True if the commitment is not the record's own, but an earlier call that may have written.
    pub(crate) has_guessed_commitment: bool,
    pub(crate) last_tool: Option<u32>,
    /// In the order of the facts' numbers.
    pub(crate) occurrences: Box<[Occurrence]>,
}

/// A fact of a run, with its earliest moment there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Occurrence {
    pub(crate) fact: u32,
    pub(crate) moment: Moment,
}

/// The factors that are the values of one thing.
#[derive(PartialEq, Eq, Hash)]
enum Family {
    Field { source: Text, field: Text },
    Masks { source: Text, field: Text },
    Editions(Text),
}

impl Family {
    fn of(factor: &Factor) -> Option<Self> {
        match factor {
            // An empty result is telling however many other results there are.
            Factor::Result { value, .. } if value == facts::EMPTY_RESULT => None,
            Factor::Result { source, field, .. } => Some(Self::Field {
                source: source.clone(),
                field: field.clone(),
            }),
            Factor::MaskedResult { source, field, .. } => Some(Self::Masks {
                source: source.clone(),
                field: field.clone(),
            }),
            Factor::Edition { name, .. } => Some(Self::Editions(name.clone())),
            _ => None,
        }
    }

    fn max_values(&self) -> u32 {
        match self {
            Self::Field { .. } => MAX_FIELD_VALUES,
            Self::Masks { .. } | Self::Editions(_) => MAX_EDITIONS,
        }
    }
}

/// Gives each distinct value a number, in the order in which they are first seen.
pub(crate) struct Numbering<T> {
    pub(crate) values: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    pub(crate) fn new() -> Self {
        Self {
            values: Vec::new(),
            numbers: HashMap::default(),
        }
    }

    pub(crate) fn find(&self, value: &T) -> Option<u32> {
        self.numbers.get(value).copied()
    }

    pub(crate) fn number(&mut self, value: &T) -> u32 {
        if let Some(number) = self.find(value) {
            return number;
        }
        let number = self.values.len() as u32;
        self.values.push(value.clone());
        self.numbers.insert(value.clone(), number);
        number
    }
}

impl Record {
    pub(crate) fn moment_of(&self, fact: u32) -> Option<Moment> {
        let occurrences = &self.occurrences;
        let index = occurrences.binary_search_by_key(&fact, |occurrence| occurrence.fact);
        Some(occurrences[index.ok()?].moment)
    }

    pub(crate) fn timing_of(&self, fact: u32) -> Option<FactorTiming> {
        Some(self.moment_of(fact)?.timing)
    }
}

impl<'p> Sample<'p> {
    pub fn new(plan: &'p Plan<'p>) -> Self {
        Self {
            plan,
            records: Vec::new(),
            facts: Numbering::new(),
            names: Numbering::new(),
            halvings: 0,
            is_overflowing: false,
            values_by_family: HashMap::default(),
            occurrence_count: 0,
        }
    }

    /// Takes a run that the plan [wants](Plan::wants).
    pub fn add(&mut self, run: &Run, arrived_at: Time, standing: Standing) {
        let overview = &run.overview;
        let question = self.plan.question;
        let unit = question.unit_of(run);
        let standing = self.plan.standing_in_sample(run, unit, standing);
        let is_of_no_use = standing == Standing::Outside && overview.thread().is_none();
        if is_of_no_use || !survives(unit, self.halvings) {
            return;
        }

        let commitment = facts::commitment(run);
        let record = Record {
            run_id: run.run_id,
            unit,
            session: question.session_of(run),
            started_at: overview.started_at.unwrap_or(arrived_at),
            standing,
            workflow: self
                .names
                .number(&overview.workflow.clone().unwrap_or_default()),
            weight: overview
                .weight
                .filter(|&weight| weight > 0.0)
                .unwrap_or(1.0),
            is_always_kept: overview.sampling.is_none_or(is_kept_for_its_steps),
            is_interrupted: overview.interrupted,
            has_failed: overview.status == Status::Failed,
            has_model_calls: overview.model_calls > 0,
            names_its_model: overview.model.is_some(),
            steps: overview.actions as u32,
            commitment: commitment.map(|action| self.names.number(&action.name)),
            has_point_of_commitment: overview.commitment_span_id.is_some(),
            has_guessed_commitment: false,
            last_tool: run.actions.last().map(|last| self.names.number(&last.name)),
            occurrences: self.read_occurrences(run),
        };
        self.occurrence_count += record.occurrences.len();
        self.records.push(record);
        while self.records.len() > MAX_RECORDS || self.occurrence_count > MAX_OCCURRENCES {
            self.halve();
        }
    }

    fn read_occurrences(&mut self, run: &Run) -> Box<[Occurrence]> {
        let mut occurrences = Vec::new();
        facts::read(run, |fact, moment| {
            if let Some(fact) = self.number_fact(&fact) {
                occurrences.push(Occurrence { fact, moment });
            }
        });
        occurrences.sort_unstable();
        occurrences.dedup_by_key(|occurrence| occurrence.fact);
        occurrences.into()
    }

    /// Returns `None` for a new fact that there is no room for.
    fn number_fact(&mut self, fact: &Fact) -> Option<u32> {
        if let Some(number) = self.facts.find(fact) {
            return Some(number);
        }
        let is_about_gaps = matches!(fact, Fact::StepsHidden | Fact::ContentHidden);
        if self.facts.values.len() >= MAX_FACTS && !is_about_gaps {
            self.is_overflowing = true;
            return None;
        }
        if let Fact::Factor(factor) = fact
            && let Some(family) = Family::of(factor)
        {
            let max_values = family.max_values();
            let values = self.values_by_family.entry(family).or_default();
            *values = values.saturating_add(1);
            if *values > max_values {
                return None;
            }
        }
        Some(self.facts.number(fact))
    }

    fn halve(&mut self) {
        self.halvings += 1;
        let halvings = self.halvings;
        self.records
            .retain(|record| survives(record.unit, halvings));
        let lengths = self.records.iter().map(|record| record.occurrences.len());
        self.occurrence_count = lengths.sum();
    }

    /// False for the selector's own condition, a value of a field that has many, and the only
    /// edition of a document.
    pub(crate) fn is_worth_testing(&self, factor: &Factor) -> bool {
        if self.plan.question.is_own_condition(factor) {
            return false;
        }
        if let Factor::UnusualResult { source, field } = factor {
            return self.tells_only_kept_values(source, field);
        }
        let Some(family) = Family::of(factor) else {
            return true;
        };
        let values = self.count_values(&family);
        let is_only_edition = matches!(family, Family::Editions(_)) && values == 1;
        values <= family.max_values() && !is_only_edition
    }

    /// True if the field is a category by its kept values, and its masked ones are not just one.
    fn tells_only_kept_values(&self, source: &Text, field: &Text) -> bool {
        let kept = self.count_values(&Family::Field {
            source: source.clone(),
            field: field.clone(),
        });
        let masked = self.count_values(&Family::Masks {
            source: source.clone(),
            field: field.clone(),
        });
        (1..=MAX_FIELD_VALUES).contains(&kept) && masked != 1
    }

    fn count_values(&self, family: &Family) -> u32 {
        self.values_by_family.get(family).copied().unwrap_or(0)
    }
}

fn survives(unit: u64, halvings: u32) -> bool {
    mix(unit).trailing_zeros() >= halvings
}

/// True if any run with the same steps is kept, whether or not anyone has looked at it.
fn is_kept_for_its_steps(verdict: Sampled) -> bool {
    matches!(
        verdict,
        Sampled::Failure
            | Sampled::Recovery
            | Sampled::Write
            | Sampled::Governed
            | Sampled::UndeclaredEffect
            | Sampled::Incomplete
            | Sampled::Exempt
    )
}
