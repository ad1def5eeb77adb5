//! The first pass: counts the runs, and plans which of them to read in full.
//!
//! A large store is sampled by unit, at one rate for the selected runs and at another for each
//! workflow's other runs. Rates are compared only within a workflow, so the sample needs no weights.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use untaken_gate::NearMisses;
use untaken_model::{Run, Status, Text};

use crate::question::{Question, Standing, is_usable};

/// Up to this many runs, all are read.
pub(crate) const MAX_WHOLE_RUNS: u64 = 120_000;
const MAX_SELECTED_UNITS: usize = 20_000;
/// About this many other runs are sampled, and up to twice as many over several workflows.
const SAMPLED_OTHERS: f64 = 60_000.0;
/// With fewer judged runs than this to compare with, the unjudged ones are used too.
const MIN_JUDGED_OTHERS: u64 = 10;

pub struct Census<'q> {
    question: &'q Question<'q>,
    runs: u64,
    open_selected: u64,
    workflows: HashMap<Option<Text>, WorkflowCounts>,
    /// The lowest of the units that have a selected run.
    selected_units: BTreeSet<u64>,
    /// The names of the notes by which runs were selected.
    judges: BTreeSet<Text>,
    near_misses: NearMisses<'q>,
}

#[derive(Default)]
struct WorkflowCounts {
    selected: u64,
    others: u64,
    others_by_note: HashMap<Text, u64>,
}

pub struct Plan<'q> {
    pub(crate) question: &'q Question<'q>,
    /// True if every run is read.
    pub(crate) is_whole: bool,
    pub(crate) selected: u64,
    /// The number of other runs in the selected runs' workflows, judged or not.
    pub(crate) others: u64,
    pub(crate) open_selected: u64,
    /// A sentence for each condition of the selector that no run meets.
    pub(crate) near_misses: Vec<String>,
    pub(crate) judges: BTreeSet<Text>,
    /// True if a run is compared only if it has a note from one of `judges`.
    pub(crate) needs_judgement: bool,
    selected_units: HashSet<u64>,
    /// For each workflow that has a selected run, the highest unit whose other runs are compared.
    last_other_units: HashMap<Option<Text>, u64>,
}

impl<'q> Census<'q> {
    pub fn new(question: &'q Question<'q>) -> Self {
        Self {
            question,
            runs: 0,
            open_selected: 0,
            workflows: HashMap::default(),
            selected_units: BTreeSet::new(),
            judges: BTreeSet::new(),
            near_misses: NearMisses::new(question.selector),
        }
    }

    pub fn add(&mut self, run: &Run, standing: Standing) {
        self.near_misses.add(run);
        if !is_usable(run) {
            let is_open = run.overview.is_agent && run.overview.status == Status::Open;
            self.open_selected += u64::from(is_open && standing == Standing::Selected);
            return;
        }
        self.runs += 1;
        match standing {
            Standing::Outside => {}
            Standing::Other => self.add_other(run),
            Standing::Selected => self.add_selected(run),
        }
    }

    fn counts_of(&mut self, run: &Run) -> &mut WorkflowCounts {
        let workflow = run.overview.workflow.clone();
        self.workflows.entry(workflow).or_default()
    }

    fn add_other(&mut self, run: &Run) {
        let counts = self.counts_of(run);
        counts.others += 1;
        let names: BTreeSet<_> = run.notes.iter().map(|note| &note.name).collect();
        for name in names {
            *counts.others_by_note.entry(name.clone()).or_default() += 1;
        }
    }

    fn add_selected(&mut self, run: &Run) {
        self.counts_of(run).selected += 1;
        self.selected_units.insert(self.question.unit_of(run));
        if self.selected_units.len() > MAX_WHOLE_RUNS as usize {
            self.selected_units.pop_last();
        }
        for note in &run.notes {
            if self.question.is_judged_by(note) {
                self.judges.insert(note.name.clone());
            }
        }
    }

    pub fn finish(mut self) -> Plan<'q> {
        self.workflows.retain(|_, counts| counts.selected > 0);
        let workflows = self.workflows.values();
        let selected = workflows.clone().map(|counts| counts.selected).sum();
        let others = workflows.clone().map(|counts| counts.others).sum();
        let judged: u64 = workflows.map(|counts| counts.judged(&self.judges)).sum();
        let needs_judgement = judged > 0 && judged >= MIN_JUDGED_OTHERS.min(selected);

        let is_whole = self.runs <= MAX_WHOLE_RUNS;
        let mut last_other_units = HashMap::default();
        for (workflow, counts) in &self.workflows {
            let equal_part = 1.0 / self.workflows.len() as f64;
            let part = equal_part.max(counts.selected as f64 / selected as f64);
            let available = if needs_judgement {
                counts.judged(&self.judges)
            } else {
                counts.others
            };
            let rate = SAMPLED_OTHERS * part / available as f64;
            // The conversion saturates, so a rate above 1 takes every unit.
            let last_unit = (rate * u64::MAX as f64) as u64;
            last_other_units.insert(workflow.clone(), last_unit);
        }

        let mut selected_units = self.selected_units;
        while !is_whole && selected_units.len() > MAX_SELECTED_UNITS {
            selected_units.pop_last();
        }
        Plan {
            question: self.question,
            is_whole,
            selected,
            others,
            open_selected: self.open_selected,
            near_misses: self.near_misses.sentences(),
            judges: self.judges,
            needs_judgement,
            selected_units: selected_units.into_iter().collect(),
            last_other_units,
        }
    }
}

impl WorkflowCounts {
    /// At least this many other runs have a note from one of the judges.
    fn judged(&self, judges: &BTreeSet<Text>) -> u64 {
        let counts = judges
            .iter()
            .filter_map(|name| self.others_by_note.get(name));
        counts.copied().max().unwrap_or(0)
    }
}

impl Plan<'_> {
    /// False if the second pass can be skipped.
    pub fn has_both_sides(&self) -> bool {
        self.selected > 0 && self.others > 0
    }

    /// True if the run is to be given to the sample. It reads only the columns that the census does.
    pub fn wants(&self, run: &Run) -> bool {
        if !is_usable(run) {
            return false;
        }
        if self.is_whole {
            return true;
        }
        let Some(&last_other_unit) = self.last_other_units.get(&run.overview.workflow) else {
            return false;
        };
        let unit = self.question.unit_of(run);
        unit <= last_other_unit || self.selected_units.contains(&unit)
    }

    /// The standing of a run in the sample. One that is not drawn for its own side is outside.
    pub(crate) fn standing_in_sample(&self, run: &Run, unit: u64, standing: Standing) -> Standing {
        let Some(&last_other_unit) = self.last_other_units.get(&run.overview.workflow) else {
            return Standing::Outside;
        };
        let is_drawn = match standing {
            Standing::Outside => false,
            Standing::Other => (self.is_whole || unit <= last_other_unit) && self.is_judged(run),
            Standing::Selected => self.selected_units.contains(&unit),
        };
        if is_drawn {
            standing
        } else {
            Standing::Outside
        }
    }

    fn is_judged(&self, run: &Run) -> bool {
        let mut names = run.notes.iter().map(|note| &note.name);
        !self.needs_judgement || names.any(|name| self.judges.contains(name))
    }

    /// The names of the selected runs' workflows, in order.
    pub(crate) fn workflows(&self) -> Vec<&str> {
        let workflows = self.last_other_units.keys().flatten();
        let mut names: Vec<_> = workflows.map(Text::as_str).collect();
        names.sort_unstable();
        names
    }
}
