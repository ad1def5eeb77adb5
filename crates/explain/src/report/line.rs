//! The figures, the examples and the command of one line.

use std::cmp::Reverse;

use untaken_model::RunId;
use untaken_reports::explanation::{ExplainedFactor, FactorKind, FactorRate};
use untaken_stats::Clusters;

use super::Reporter;
use crate::columns::Cells;
use crate::command::{Endpoint, TestChooser, shell_command};
use crate::search::Line;
use crate::table::Row;

const MAX_EXAMPLES: usize = 3;
const MAX_FOLDED: usize = 8;
/// The command is chosen by this many of the latest rows.
const MAX_ROWS_FOR_COMMAND: usize = 100;

/// One side's rate, as it is added up.
#[derive(Default)]
struct SideRate {
    count: u64,
    of: u64,
    clusters: Clusters,
}

impl SideRate {
    fn rate(&self) -> FactorRate {
        FactorRate {
            count: self.count,
            of: self.of,
            share: self.clusters.mean().unwrap_or(0.0),
        }
    }
}

impl Reporter<'_> {
    pub(super) fn line(&self, line: &Line<'_>) -> ExplainedFactor {
        let table = self.table;
        let lead = &line.lead;
        let with_factor = lead.cells.has.and(&table.selected);
        let mut rows: Vec<&Row> = with_factor.iter().map(|row| &table.rows[row]).collect();
        rows.sort_by_key(|row| Reverse(table.records[row.records.start].started_at));
        rows.truncate(MAX_ROWS_FOR_COMMAND);

        let chooser = TestChooser {
            sample: self.sample,
            table,
        };
        let test = chooser.choose(line, &rows);
        let [others, selected] = self.rates(&lead.cells);
        let examples = rows.iter().filter_map(|row| self.example(row));
        ExplainedFactor {
            title: lead.title(),
            kind: match lead.claims.as_slice() {
                [claim] => claim.factor.kind(),
                _ => FactorKind::Pair,
            },
            selected: selected.rate(),
            others: others.rate(),
            difference: selected.clusters.share().minus(others.clusters.share()),
            timing: line.timing,
            examples: examples.take(MAX_EXAMPLES).collect(),
            folded: folded_titles(line),
            unknown: self.design.compared.without(&lead.cells.known).count() as u64,
            command: test
                .as_ref()
                .map(|test| shell_command(test, "", &Endpoint::default())),
            test,
        }
    }

    /// A selected run of the row: the one with the commitment, if that is selected.
    fn example(&self, row: &Row) -> Option<RunId> {
        let records = &self.table.records;
        let indexes = row.records.clone();
        let rank = |&index: &usize| {
            (
                records[index].standing,
                Some(index) == row.committing_record,
            )
        };
        Some(records[indexes.max_by_key(rank)?].run_id)
    }

    /// The others' rate, and then the selected rows'. The others are weighted so that each stratum
    /// has the same part in both.
    fn rates(&self, cells: &Cells) -> [SideRate; 2] {
        let rows = &self.table.rows;
        let strata = &self.design.strata;
        let mut weights = vec![[0.0; 2]; strata.count];
        for index in cells.known.iter() {
            let row = &rows[index];
            weights[strata.of_row[index] as usize][usize::from(row.is_selected)] += row.weight;
        }

        let known: Vec<usize> = cells.known.iter().collect();
        let mut sides: [SideRate; 2] = Default::default();
        for unit in known.chunk_by(|&left, &right| rows[left].unit == rows[right].unit) {
            for (side_index, side) in sides.iter_mut().enumerate() {
                let mut count = 0;
                let mut total = 0.0;
                let mut with_factor = 0.0;
                for &index in unit {
                    let stratum = weights[strata.of_row[index] as usize];
                    let row = &rows[index];
                    if usize::from(row.is_selected) != side_index || stratum.contains(&0.0) {
                        continue;
                    }
                    let weight = row.weight * stratum[1] / stratum[side_index];
                    count += 1;
                    total += weight;
                    if cells.has.contains(index) {
                        side.count += 1;
                        with_factor += weight;
                    }
                }
                if count > 0 {
                    side.of += u64::from(count);
                    side.clusters.add(count, total, with_factor);
                }
            }
        }
        sides
    }
}

/// Leaves out what only restates the line or an earlier title, in another scope or as a pair.
fn folded_titles(line: &Line<'_>) -> Vec<String> {
    let mut facts: Vec<u32> = line.lead.claims.iter().map(|claim| claim.fact).collect();
    let mut titles = Vec::new();
    for lead in &line.folded {
        if let [claim] = lead.claims.as_slice()
            && !facts.contains(&claim.fact)
        {
            facts.push(claim.fact);
            titles.push(lead.title());
        }
    }
    titles.truncate(MAX_FOLDED);
    titles
}
