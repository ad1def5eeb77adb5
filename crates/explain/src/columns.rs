//! Turns the facts into columns: for each factor, the rows that have it and the rows that can tell.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::bits::Bits;
use crate::design::Design;
use crate::factor::{Fact, Factor};
use crate::sample::Sample;
use crate::table::Table;

/// A factor in fewer rows than this is not tested, and is not listed unless this many selected units
/// have it.
pub(crate) const MIN_COUNT: usize = 3;
/// Of more factors than these together, only the commonest and the most uneven get columns. The error
/// rate is still shared among all.
const COMMONEST_FACTORS: usize = 300;
const MOST_UNEVEN_FACTORS: usize = 400;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scope {
    OwnTurn,
    /// The row's own turn, or an earlier one of its session.
    SoFar,
}

/// What a column is about. Of two with equal evidence, the one that sorts first is more useful.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Claim<'s> {
    pub(crate) is_missed: bool,
    pub(crate) precedence: u8,
    /// How many of all the sampled runs have the factor, whether or not they are compared.
    pub(crate) runs: usize,
    pub(crate) factor: &'s Factor,
    pub(crate) scope: Scope,
    pub(crate) fact: u32,
}

impl Claim<'_> {
    /// True if this is the better title for two claims that the compared rows cannot tell apart. A
    /// factor that is also in many runs elsewhere, where nothing went wrong, is the less likely cause.
    pub(crate) fn is_more_useful_than(&self, other: &Self) -> bool {
        let own_sort = (self.is_missed, self.precedence);
        let other_sort = (other.is_missed, other.precedence);
        if own_sort != other_sort {
            return own_sort < other_sort;
        }
        if self.fact == other.fact {
            return self.scope < other.scope;
        }
        !self.is_missed && 2 * self.runs < other.runs
    }

    pub(crate) fn title(&self) -> String {
        let title = self.factor.title(self.is_missed);
        match self.scope {
            Scope::OwnTurn => title,
            Scope::SoFar => format!("{title}, in this turn or an earlier one"),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Cells {
    /// A part of `known`.
    pub(crate) has: Bits,
    /// The compared rows whose record can tell.
    pub(crate) known: Arc<Bits>,
}

impl Cells {
    /// The same, among the rows of `subset`.
    pub(crate) fn within(&self, subset: &Bits) -> Self {
        Self {
            has: self.has.and(subset),
            known: Arc::new(self.known.and(subset)),
        }
    }
}

pub(crate) struct Column<'s> {
    pub(crate) claim: Claim<'s>,
    pub(crate) cells: Cells,
    /// True if it is among the commonest, which are chosen without regard to the selection.
    pub(crate) is_common: bool,
}

pub(crate) struct Columns<'s> {
    /// In the order of their claims.
    pub(crate) columns: Vec<Column<'s>>,
    /// The number of claims that share the error rate, with a column or without.
    pub(crate) family_size: usize,
    /// True if most selected rows have gaps, so that columns say only what was recorded.
    pub(crate) counts_incomplete_rows: bool,
}

/// The rows that have each of some facts.
pub(crate) struct FactRows {
    rows_by_fact: HashMap<u32, Bits>,
    none: Bits,
}

impl FactRows {
    pub(crate) fn new(table: &Table, facts: &[u32], scope: Scope) -> Self {
        let none = Bits::none(table.rows.len());
        let mut rows_by_fact: HashMap<_, _> =
            facts.iter().map(|&fact| (fact, none.clone())).collect();
        if scope == Scope::SoFar {
            // The onward rows of one session all end together, so each row is set once.
            for (record, reach) in table.reaches() {
                for occurrence in &record.occurrences {
                    if let Some(rows) = rows_by_fact.get_mut(&occurrence.fact) {
                        rows.extend_back(reach.rows_onward.clone());
                    }
                }
            }
        }
        for (record, reach) in table.reaches() {
            let Some(row) = reach.own_row else {
                continue;
            };
            for occurrence in &record.occurrences {
                if let Some(rows) = rows_by_fact.get_mut(&occurrence.fact) {
                    rows.insert(row);
                }
            }
        }
        Self { rows_by_fact, none }
    }

    pub(crate) fn of(&self, fact: Option<u32>) -> &Bits {
        let rows = fact.and_then(|fact| self.rows_by_fact.get(&fact));
        rows.unwrap_or(&self.none)
    }
}

/// A factor that may get columns.
struct Contender<'s> {
    factor: &'s Factor,
    fact: u32,
    count: usize,
    /// How unevenly it falls between the two sides, in standard deviations.
    unevenness: f64,
    is_common: bool,
}

impl<'s> Columns<'s> {
    pub(crate) fn new(sample: &'s Sample<'_>, table: &Table, design: &Design) -> Self {
        let mut contenders = list_contenders(sample, table);
        let question = sample.plan.question;
        contenders.retain(|each| !question.restates_call(each.factor, design.matches_tool));
        let scopes: &[Scope] = if design.matches_turns {
            &[Scope::OwnTurn, Scope::SoFar]
        } else {
            &[Scope::OwnTurn]
        };
        let left_out = cut_to_size(&mut contenders);
        let claims_of = |left: &Contender<'_>| 1 + usize::from(left.factor.can_be_missed());
        let mut all = Self {
            columns: Vec::new(),
            family_size: scopes.len() * left_out.iter().map(claims_of).sum::<usize>(),
            counts_incomplete_rows: false,
        };

        let mut facts: BTreeSet<u32> = contenders.iter().map(|each| each.fact).collect();
        for contender in &contenders {
            let markers = markers_of(contender.factor);
            facts.extend(markers.iter().filter_map(|fact| sample.facts.find(fact)));
        }
        let facts: Vec<u32> = facts.into_iter().collect();
        for &scope in scopes {
            let knowledge = Knowledge::new(sample, table, design, &facts, scope);
            all.counts_incomplete_rows |=
                scope == Scope::OwnTurn && knowledge.with_content.is_mostly_hidden;
            for contender in &contenders {
                all.add(contender, scope, &knowledge);
            }
        }

        all.columns.sort_by_key(|column| column.claim);
        all.columns.dedup_by(|later, earlier| {
            later.claim.fact == earlier.claim.fact && later.cells.has == earlier.cells.has
        });
        all.family_size += all.columns.len();
        all
    }

    fn add(&mut self, contender: &Contender<'s>, scope: Scope, knowledge: &Knowledge<'_>) {
        let factor = contender.factor;
        if scope == Scope::SoFar && matches!(factor, Factor::Version { .. }) {
            return;
        }
        let present = knowledge.rows.of(Some(contender.fact));
        let mut add_column = |is_missed, has: Bits, known: Arc<Bits>| {
            if (MIN_COUNT..known.count()).contains(&has.count()) {
                self.columns.push(Column {
                    claim: Claim {
                        is_missed,
                        precedence: factor.precedence(),
                        runs: contender.count,
                        factor,
                        scope,
                        fact: contender.fact,
                    },
                    cells: Cells { has, known },
                    is_common: contender.is_common,
                });
            }
        };

        let known = knowledge.can_show(factor);
        add_column(false, present.and(&known), known);
        if factor.can_be_missed() {
            let known = knowledge.visibility(factor).complete.clone();
            add_column(true, known.without(present), known);
        }
    }
}

fn list_contenders<'s>(sample: &'s Sample<'_>, table: &Table) -> Vec<Contender<'s>> {
    // A record counts as near the selection if it is a selected row, or an earlier turn of one.
    let mut last_selected_record = HashMap::default();
    for row in table.selected.iter().map(|row| &table.rows[row]) {
        last_selected_record.insert(table.records[row.session_start].session, row.records.end);
    }
    let mut counts = vec![[0_usize; 3]; sample.facts.values.len()];
    let mut totals = [0_usize; 3];
    for (index, (record, reach)) in table.reaches().enumerate() {
        let is_selected = reach.own_row.is_some_and(|row| table.rows[row].is_selected);
        let end = last_selected_record.get(&record.session);
        let is_near = end.is_some_and(|&end| index < end);
        let increments = [1, usize::from(is_selected), usize::from(is_near)];
        add_to(&mut totals, increments);
        for occurrence in &record.occurrences {
            add_to(&mut counts[occurrence.fact as usize], increments);
        }
    }

    let mut contenders = Vec::new();
    for (number, (fact, count)) in sample.facts.values.iter().zip(counts).enumerate() {
        if let Fact::Factor(factor) = fact
            && count[0] >= MIN_COUNT
            && sample.is_worth_testing(factor)
        {
            let deviation = |side: usize| {
                let expected = (count[0] * totals[side]) as f64 / totals[0] as f64;
                (count[side] as f64 - expected).abs() / (expected + 1.0).sqrt()
            };
            contenders.push(Contender {
                factor,
                fact: number as u32,
                count: count[0],
                unevenness: deviation(1).max(deviation(2)),
                is_common: false,
            });
        }
    }
    contenders
}

fn add_to(counts: &mut [usize; 3], increments: [usize; 3]) {
    for (count, increment) in counts.iter_mut().zip(increments) {
        *count += increment;
    }
}

/// Returns the contenders that there is no room for.
fn cut_to_size<'s>(contenders: &mut Vec<Contender<'s>>) -> Vec<Contender<'s>> {
    contenders.sort_by_key(|contender| (std::cmp::Reverse(contender.count), contender.factor));
    let common = contenders.len().min(COMMONEST_FACTORS);
    for contender in &mut contenders[..common] {
        contender.is_common = true;
    }
    contenders[common..].sort_by(|left, right| right.unevenness.total_cmp(&left.unevenness));
    contenders.split_off(contenders.len().min(common + MOST_UNEVEN_FACTORS))
}

/// The facts that decide whether a record can show the factor.
fn markers_of(factor: &Factor) -> Vec<Fact> {
    let mut markers = vec![Fact::StepsHidden, Fact::ContentHidden];
    match factor {
        Factor::Version { of, .. } => markers.push(Fact::HasVersion(*of)),
        _ => {
            if let Some(field) = factor.field() {
                markers.extend(result_markers(factor.subject(), field));
            }
        }
    }
    markers
}

fn result_markers(source: &str, field: &str) -> [Fact; 2] {
    let kept = Fact::FieldKept {
        source: source.into(),
        field: field.into(),
    };
    [Fact::ResultCut(source.into()), kept]
}

/// Which rows can tell what, in one scope.
struct Knowledge<'a> {
    sample: &'a Sample<'a>,
    compared: &'a Bits,
    rows: FactRows,
    with_steps: Visibility,
    with_content: Visibility,
}

struct Visibility {
    /// The rows with no gap, which alone can show that something did not happen.
    complete: Arc<Bits>,
    /// The rows among which it is fair to count what did.
    counted: Arc<Bits>,
    is_mostly_hidden: bool,
}

impl Visibility {
    /// A row with a gap is left out, even if it shows the factor: to count it only then would raise
    /// the rate of the side with more gaps. But if that leaves out most of the selection, such rows
    /// are compared with each other, or else with complete rows, which can only understate a lead.
    fn new(hidden: &Bits, compared: &Bits, selected: &Bits) -> Self {
        let hidden = hidden.and(compared);
        let complete = Arc::new(compared.without(&hidden));
        let is_most_of = |side: &Bits| 2 * hidden.count_shared(side) > side.count();
        let selected = selected.and(compared);
        let is_mostly_hidden = is_most_of(&selected);
        let counted = if !is_mostly_hidden {
            complete.clone()
        } else if is_most_of(&compared.without(&selected)) {
            Arc::new(hidden)
        } else {
            Arc::new(complete.or(&selected))
        };
        Self {
            complete,
            counted,
            is_mostly_hidden,
        }
    }
}

impl<'a> Knowledge<'a> {
    fn new(
        sample: &'a Sample<'a>,
        table: &Table,
        design: &'a Design,
        facts: &[u32],
        scope: Scope,
    ) -> Self {
        let rows = FactRows::new(table, facts, scope);
        let hides_steps = rows.of(sample.facts.find(&Fact::StepsHidden));
        let hides_content = rows.of(sample.facts.find(&Fact::ContentHidden));
        let visibility = |hidden| Visibility::new(hidden, &design.compared, &table.selected);
        let hides_either = hides_steps.or(hides_content);
        Self {
            sample,
            compared: &design.compared,
            with_steps: visibility(hides_steps),
            with_content: visibility(&hides_either),
            rows,
        }
    }

    fn rows_with(&self, fact: &Fact) -> &Bits {
        self.rows.of(self.sample.facts.find(fact))
    }

    fn visibility(&self, factor: &Factor) -> &Visibility {
        if factor.needs_content() {
            &self.with_content
        } else {
            &self.with_steps
        }
    }

    fn can_show(&self, factor: &Factor) -> Arc<Bits> {
        let counted = &self.visibility(factor).counted;
        match factor {
            Factor::Version { of, .. } => {
                Arc::new(self.rows_with(&Fact::HasVersion(*of)).and(self.compared))
            }
            Factor::Result { source, field, .. }
            | Factor::MaskedResult { source, field, .. }
            | Factor::UnusualResult { source, field }
                if !field.is_empty() =>
            {
                let [cut, kept] = result_markers(source, field);
                let cut_off = self.rows_with(&cut).without(self.rows_with(&kept));
                Arc::new(counted.without(&cut_off))
            }
            _ => counted.clone(),
        }
    }
}
