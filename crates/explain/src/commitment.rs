//! Moves each run's commitment back to the first call that may have written and that sets the
//! selected runs apart. Where no effects are declared, the record's own is often a consequence.

use std::collections::BTreeMap;

use foldhash::HashMap;
use untaken_model::Text;
use untaken_reports::explanation::FactorTiming;

use crate::columns::MIN_COUNT;
use crate::factor::{Fact, Factor};
use crate::question::Standing;
use crate::sample::{Record, Sample};
use crate::search::Search;
use crate::table::Table;

/// The tools that a run's commitment may be moved to.
pub(crate) fn choose_tools(sample: &Sample<'_>, search: &Search<'_>) -> Vec<Text> {
    let mut possible_writes = Vec::new();
    for fact in &sample.facts.values {
        if let Fact::MayCommit(tool) = fact {
            possible_writes.push(tool);
        }
    }

    // If the runs are selected for a call, that call is the one to explain.
    let question = sample.plan.question;
    let tools = possible_writes.iter().map(|&tool| tool.clone());
    let named: Vec<Text> = tools
        .filter(|tool| question.is_own_condition(&Factor::Call { tool: tool.clone() }))
        .collect();
    if named.is_empty() {
        search.telling_writes(&possible_writes)
    } else {
        named
    }
}

/// Returns the tools to which the commitments of several selected runs were moved, in order.
pub(crate) fn move_to(tools: &[Text], sample: &mut Sample<'_>, table: &mut Table) -> Vec<String> {
    let mut tools_by_fact = HashMap::default();
    for tool in tools {
        if let Some(fact) = sample.facts.find(&Fact::MayCommit(tool.clone())) {
            tools_by_fact.insert(fact, tool);
        }
    }

    let mut moves: BTreeMap<&Text, usize> = BTreeMap::new();
    for record in &mut table.records {
        let calls = record.occurrences.iter().filter_map(|occurrence| {
            Some((occurrence.moment, *tools_by_fact.get(&occurrence.fact)?))
        });
        let Some((moment, tool)) = calls.min_by_key(|(moment, _)| moment.tick) else {
            continue;
        };
        let number = sample.names.number(tool);
        if moment.timing == FactorTiming::After || record.commitment == Some(number) {
            continue;
        }
        record.commitment = Some(number);
        record.has_point_of_commitment = false;
        record.has_guessed_commitment = true;
        place_around(record, tool, moment.tick, &sample.facts.values);
        *moves.entry(tool).or_default() += usize::from(record.standing == Standing::Selected);
    }
    table.refresh_commitments();

    let enough = MIN_COUNT.min(table.selected.count()).max(1);
    moves.retain(|_, count| *count >= enough);
    moves.into_keys().map(ToString::to_string).collect()
}

/// Places the record's facts around a call of `tool` that starts at `tick`.
fn place_around(record: &mut Record, tool: &Text, tick: u16, facts: &[Fact]) {
    for occurrence in &mut record.occurrences {
        let is_the_call = matches!(
            &facts[occurrence.fact as usize],
            Fact::Factor(Factor::Call { tool: name } | Factor::Choice { candidate: name, .. })
                if name == tool
        );
        let moment = &mut occurrence.moment;
        moment.timing = if moment.tick > tick {
            FactorTiming::After
        } else if is_the_call || moment.timing == FactorTiming::At {
            FactorTiming::At
        } else {
            FactorTiming::Before
        };
    }
}
