//! Runs the search on a sample, and puts the result into an [`Explanation`].

mod line;
mod sentences;

use std::collections::BTreeSet;

use untaken_reports::explanation::{ExplainedGroup, Explanation, ExplanationConclusion};

use crate::bits::Bits;
use crate::columns::{Columns, FactRows, Scope};
use crate::commitment;
use crate::design::Design;
use crate::factor::{Fact, Factor};
use crate::sample::Sample;
use crate::search::{ERROR_RATE, Search};
use crate::table::Table;

/// A search, with the sample that it is made on.
struct Reporter<'a> {
    sample: &'a Sample<'a>,
    table: &'a Table,
    design: &'a Design,
    columns: &'a Columns<'a>,
}

impl Sample<'_> {
    pub fn explain(mut self) -> Explanation {
        let mut table = Table::new(std::mem::take(&mut self.records), self.plan.is_whole);
        let callers = self.callers_of_findings_tool(&table);
        let guessed_commitments = self.guess_commitments(&mut table, callers.as_ref());
        let design = Design::new(&table, callers.as_ref());
        let reporter = Reporter {
            sample: &self,
            table: &table,
            design: &design,
            columns: &Columns::new(&self, &table, &design),
        };
        reporter.report(guessed_commitments)
    }

    fn guess_commitments(&mut self, table: &mut Table, callers: Option<&Bits>) -> Vec<String> {
        let mut facts = self.facts.values.iter();
        if !facts.any(|fact| matches!(fact, Fact::MayCommit(_))) {
            return Vec::new();
        }
        let design = Design::new(table, callers);
        let search = Search {
            table,
            design: &design,
            columns: &Columns::new(self, table, &design),
        };
        let tools = commitment::choose_tools(self, &search);
        commitment::move_to(&tools, self, table)
    }

    fn callers_of_findings_tool(&self, table: &Table) -> Option<Bits> {
        let tool = self.plan.question.finding_subjects.first()?.clone();
        let fact = self.facts.find(&Fact::Factor(Factor::Call { tool }))?;
        let rows = FactRows::new(table, &[fact], Scope::OwnTurn);
        Some(rows.of(Some(fact)).clone())
    }
}

impl Reporter<'_> {
    fn report(&self, guessed_commitments: Vec<String>) -> Explanation {
        let search = Search {
            table: self.table,
            design: self.design,
            columns: self.columns,
        };
        let (ranking, searched) = search.run();

        let plan = self.sample.plan;
        let compared = &self.design.compared;
        let mut selected = self.count(&compared.and(&self.table.selected));
        let others = self.count(&compared.without(&self.table.selected));
        let conclusion = if plan.selected == 0 {
            ExplanationConclusion::NoneSelected
        } else if others.runs == 0 {
            selected.runs = plan.selected;
            ExplanationConclusion::NothingToCompare
        } else if ranking.lines.is_empty() {
            ExplanationConclusion::NothingBeyondNoise
        } else {
            ExplanationConclusion::Found
        };

        let mut explanation = Explanation {
            selector: plan.question.text.into(),
            conclusion,
            headline: String::new(),
            selected,
            others,
            compared_with: self.describe_others(),
            counts_sessions: self.table.rows_are_sessions,
            tested: searched as u64,
            error_rate: ERROR_RATE,
            limits: Vec::new(),
            guessed_commitments,
            factors: ranking.lines.iter().map(|line| self.line(line)).collect(),
        };
        explanation.headline = sentences::headline(&explanation);
        explanation.limits = self.limits(&explanation, &ranking);
        explanation
    }

    fn count(&self, rows: &Bits) -> ExplainedGroup {
        let mut runs = 0;
        let mut units = BTreeSet::new();
        for row in rows.iter().map(|row| &self.table.rows[row]) {
            runs += if self.table.rows_are_sessions {
                row.records.len() as u64
            } else {
                1
            };
            units.insert(row.unit);
        }
        ExplainedGroup {
            runs,
            sessions: units.len() as u64,
        }
    }
}
